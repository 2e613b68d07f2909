//! Why there is no sample.

use std::{error, fmt, io};

use crate::model::Status;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Miss {
    /// The library cannot do it.
    Unsupported(String),
    /// This machine cannot do it.
    Skipped(String),
    Failed(String),
    Interrupted,
}

impl Miss {
    /// The status of the row that records it. An interruption is not recorded.
    pub fn status(&self) -> Option<Status> {
        match self {
            Self::Unsupported(_) => Some(Status::Unsupported),
            Self::Skipped(_) => Some(Status::Skipped),
            Self::Failed(_) => Some(Status::Failed),
            Self::Interrupted => None,
        }
    }

    /// The same miss with its reason reworded.
    pub fn map(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        if let Self::Unsupported(reason) | Self::Skipped(reason) | Self::Failed(reason) = &mut self
        {
            *reason = reword(reason);
        }
        self
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unsupported(reason) | Self::Skipped(reason) | Self::Failed(reason) => reason,
            Self::Interrupted => "interrupted",
        })
    }
}

impl error::Error for Miss {}

impl From<io::Error> for Miss {
    fn from(error: io::Error) -> Self {
        Self::Failed(format!("in the scratch folder: {error}"))
    }
}
