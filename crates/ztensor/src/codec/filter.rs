//! The interface of the filters that other formats apply to their data.

use crate::fault::Outcome;

/// A reversible step between stored bytes and values, such as deflate or shuffle.
pub(crate) trait Filter: Send + Sync + std::fmt::Debug {
    /// One word, as `zt info` shows it.
    fn name(&self) -> &'static str;

    /// The most output that one byte of input can give. The catalog refuses larger claims.
    fn max_expansion(&self) -> u64;

    /// Undoes the filter. `max_len` is a little over the expected size: more output is damage.
    fn undo(&self, input: &[u8], max_len: usize) -> Outcome<Vec<u8>>;
}
