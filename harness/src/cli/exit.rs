//! Exit statuses.

use std::process::ExitCode;
use std::{error, fmt};

use crate::runner::Miss;

/// How a command ended. An error is [`Exit::Usage`] unless [`Exit::because`] says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine = 0,
    /// A failed row, a regression or an unreadable tensor file.
    Failed = 1,
    /// Bad usage, or a bad scenario or results file.
    Usage = 2,
    Inconclusive = 3,
    Interrupted = 130,
}

impl Exit {
    /// Makes `error` end the process with this status.
    pub fn because(self, error: impl Into<anyhow::Error>) -> anyhow::Error {
        WithExit(self, error.into()).into()
    }

    /// The status that `error` ends the process with.
    pub fn of(error: &anyhow::Error) -> Self {
        if error.downcast_ref() == Some(&Miss::Interrupted) {
            return Self::Interrupted;
        }
        error
            .downcast_ref()
            .map_or(Self::Usage, |WithExit(exit, _)| *exit)
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug)]
struct WithExit(Exit, anyhow::Error);

impl fmt::Display for WithExit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.1)
    }
}

impl error::Error for WithExit {}
