//! The interface of the filters that other formats apply to their data.

use std::io::{BufRead, Read};

use crate::fault::Outcome;

/// A reversible step between stored bytes and values, such as deflate or shuffle.
pub(crate) trait Filter: Send + Sync + std::fmt::Debug {
    /// One word, as `zt info` shows it.
    fn name(&self) -> &'static str;

    /// The most output that one byte of input can give. The catalog refuses larger claims.
    fn max_expansion(&self) -> u64;

    /// Undoes the filter. `max_len` is a little over the expected size: more output is damage.
    fn undo(&self, input: &[u8], max_len: usize) -> Outcome<Vec<u8>>;

    /// The same filter, if it can be undone a little at a time.
    fn as_stream(&self) -> Option<&dyn StreamFilter> {
        None
    }
}

/// A filter that can be undone in bounded memory.
pub(crate) trait StreamFilter {
    /// The decoded bytes. Each error carries a `Fault`, and the last checks come at the end.
    fn stream<'a>(&'a self, input: Box<dyn BufRead + 'a>) -> Box<dyn Read + 'a>;
}
