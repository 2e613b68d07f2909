//! Chunks in a source that cannot list its files, such as a web server. Each takes a request to
//! find, so a read looks up those that it reaches.

use std::ops::Range;
use std::path::Path;

use super::Builder;
use crate::fault::Outcome;
use crate::limits::Limits;

/// A range of indices for each axis.
pub(crate) type Ranges = Vec<Range<u64>>;

pub(crate) trait UnlistedChunks: Send + Sync + std::fmt::Debug {
    /// The limits that the model was opened with.
    fn limits(&self) -> Limits;

    /// A folder, and the files below it that [`look_up`](Self::look_up) will ask for.
    fn files(&self, boxes: &[Ranges]) -> (&Path, Vec<String>);

    /// Adds the tensor to a catalog of one read, with the chunks that `boxes` reach.
    fn look_up(&self, name: &str, boxes: &[Ranges], builder: &mut Builder) -> Outcome<()>;
}
