//! The error that every fallible call returns.

/// What went wrong. Messages name the file and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused or failed an operation.
    #[error(transparent)]
    Io(#[from] std::io::Error),

    /// The content is not in any tensor format that this build reads.
    #[error("{file}: {looks_like}")]
    #[non_exhaustive]
    InvalidMagicNumber {
        /// The file that was opened.
        file: String,
        /// Its first bytes.
        found: Vec<u8>,
        /// What it seems to be instead, such as a Git LFS pointer.
        looks_like: String,
    },

    /// The file is damaged or truncated, or what was given to a writer would make it so.
    #[error("{0}")]
    InvalidFileStructure(String),

    /// The file is valid, but uses something that this library cannot decode.
    #[error("{0}")]
    Unsupported(String),

    /// The file goes past one of the [`Limits`](crate::Limits).
    #[error("{file}: {what} is {found}, over the `{limit}` limit of {allowed}")]
    #[non_exhaustive]
    LimitExceeded {
        /// The file that was opened.
        file: String,
        /// What was too large.
        what: String,
        /// The name of the field of `Limits`.
        limit: &'static str,
        /// What the file asks for.
        found: u64,
        /// The limit in force.
        allowed: u64,
    },

    /// No tensor has this name.
    #[error("no tensor is named {0:?}")]
    ObjectNotFound(String),

    /// The tensor's elements are not of the type that was asked for.
    #[error("{file}: tensor {name:?} holds {found}, not {expected}")]
    #[non_exhaustive]
    TypeMismatch {
        /// The file that holds the tensor.
        file: String,
        /// The tensor's name.
        name: String,
        /// The type that was asked for.
        expected: String,
        /// The type that is stored.
        found: String,
    },

    /// The stored bytes do not match their stored checksum.
    #[error(
        "{file}: checksum mismatch in {name:?}: the file says {expected}, the data gives {found}"
    )]
    #[non_exhaustive]
    ChecksumMismatch {
        /// The damaged file.
        file: String,
        /// The damaged tensor or archive member.
        name: String,
        /// The stored checksum.
        expected: String,
        /// The checksum of what was read.
        found: String,
    },

    /// The tensor cannot be viewed in place. An owned read of it works.
    #[error("{file}: tensor {name:?} cannot be viewed, because {reason}; read it instead")]
    #[non_exhaustive]
    NotViewable {
        /// The file that holds the tensor.
        file: String,
        /// The tensor's name.
        name: String,
        /// Why not.
        reason: String,
    },

    /// The call does not fit the tensor: a buffer of the wrong size, or rows that do not exist.
    #[error("{0}")]
    InvalidArgument(String),

    /// A file of the model was written to, replaced or removed after it was opened.
    #[error("{file}: the file has changed since it was opened")]
    #[non_exhaustive]
    Changed {
        /// The file that changed.
        file: String,
    },

    /// The work was stopped by [`Progress::cancel`](crate::Progress::cancel).
    #[error("the operation was cancelled")]
    Cancelled,
}

/// The result of a fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;
