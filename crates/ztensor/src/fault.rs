//! A failure below the public API, where the file's name is not at hand.

use std::{fmt, io};

use crate::Error;

pub(crate) type Outcome<T> = Result<T, Fault>;

/// Boxed, so that the results of hot parsing loops stay in registers.
#[derive(Debug)]
pub(crate) struct Fault(Box<Cause>);

#[derive(Debug)]
pub(crate) enum Cause {
    Malformed(String),
    Truncated(String),
    Unsupported(String),
    Limit {
        what: String,
        limit: &'static str,
        found: u64,
        allowed: u64,
    },
    Io(io::Error),
    /// Already names its file, such as a failure inside one shard.
    Located(Error),
}

impl Fault {
    #[cold]
    pub(crate) fn malformed(problem: impl fmt::Display) -> Self {
        Cause::Malformed(problem.to_string()).into()
    }

    /// The file ends before `what` does.
    #[cold]
    pub(crate) fn truncated(what: impl fmt::Display) -> Self {
        Cause::Truncated(what.to_string()).into()
    }

    #[cold]
    pub(crate) fn unsupported(feature: impl fmt::Display) -> Self {
        Cause::Unsupported(feature.to_string()).into()
    }

    /// The fault that passed through a decoder from below, or else the decoder's own error.
    pub(crate) fn carried_by(error: io::Error) -> Result<Self, io::Error> {
        error.downcast()
    }

    pub(crate) fn cause(&self) -> &Cause {
        &self.0
    }

    /// Says where in the file the fault is.
    #[cold]
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        match &mut *self.0 {
            Cause::Malformed(text) | Cause::Unsupported(text) => *text = format!("{place}: {text}"),
            Cause::Truncated(what) | Cause::Limit { what, .. } => {
                *what = format!("{what} ({place})")
            }
            Cause::Io(_) | Cause::Located(_) => {}
        }
        self
    }

    #[cold]
    pub(crate) fn in_tensor(self, name: &str) -> Self {
        self.within(format_args!("tensor {name:?}"))
    }

    #[cold]
    pub(crate) fn in_file(self, file: &str) -> Error {
        let message = format!("{file}: {self}");
        match *self.0 {
            Cause::Malformed(_) | Cause::Truncated(_) => Error::InvalidFileStructure(message),
            Cause::Unsupported(_) => Error::Unsupported(message),
            Cause::Limit {
                what,
                limit,
                found,
                allowed,
            } => Error::LimitExceeded {
                file: file.to_owned(),
                what,
                limit,
                found,
                allowed,
            },
            Cause::Io(error) => Error::Io(io::Error::new(error.kind(), message)),
            Cause::Located(error) => error,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::Malformed(text) | Cause::Unsupported(text) => f.write_str(text),
            Cause::Truncated(what) => write!(f, "the file is truncated: it ends before {what}"),
            Cause::Limit { what, limit, .. } => write!(f, "{what} is over the `{limit}` limit"),
            Cause::Io(error) => error.fmt(f),
            Cause::Located(error) => error.fmt(f),
        }
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self(Box::new(cause))
    }
}

impl std::error::Error for Fault {}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::carried_by(error).unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::truncated("the data that its header lists"),
            _ => Cause::Io(error).into(),
        })
    }
}

/// Lets a fault pass through `Read` and `Write`, and come out as it went in.
impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::other(fault)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Cause::Located(error).into()
    }
}
