//! Exit statuses.

use std::io::{self, ErrorKind};
use std::process::ExitCode;
use std::{error, fmt};

use crate::model::SampleError;
use crate::plan::UnreadableModel;

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine = 0,
    /// A failed row, a regression, an unreadable tensor file, or results that could not be written.
    Failed = 1,
    /// Bad usage, or a bad scenario or results file.
    Usage = 2,
    Inconclusive = 3,
    Interrupted = 130,
}

impl Exit {
    /// Makes `error` end the process with this status, unless it is an interruption.
    pub fn because(self, error: impl Into<anyhow::Error>) -> anyhow::Error {
        match error.into() {
            error if Self::of(&error) == Self::Interrupted => error,
            error => WithExit(self, error).into(),
        }
    }

    /// The status that `error` ends the process with. What the machine lacks is no bad usage.
    pub fn of(error: &anyhow::Error) -> Self {
        use ErrorKind::{FileTooLarge, OutOfMemory, QuotaExceeded, StorageFull, WouldBlock};
        let is_lack = |cause: &(dyn error::Error + 'static)| {
            let kind = cause.downcast_ref().map(io::Error::kind);
            matches!(
                kind,
                Some(StorageFull | QuotaExceeded | FileTooLarge | OutOfMemory | WouldBlock)
            ) || matches!(cause.downcast_ref(), Some(SampleError::Spoilt(_)))
        };
        if error.downcast_ref() == Some(&SampleError::Interrupted) {
            Self::Interrupted
        } else if let Some(WithExit(exit, _)) = error.downcast_ref() {
            *exit
        } else if error.is::<UnreadableModel>() || error.chain().any(is_lack) {
            Self::Failed
        } else {
            Self::Usage
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_a_failure_and_a_missing_file_is_bad_usage() {
        let status = |kind: ErrorKind| {
            Exit::of(&anyhow::Error::from(io::Error::from(kind)).context("cannot write"))
        };
        assert_eq!(status(ErrorKind::StorageFull), Exit::Failed);
        assert_eq!(status(ErrorKind::NotFound), Exit::Usage);
    }
}
