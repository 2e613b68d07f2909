//! joblib's addition to the pickle format: an array's values follow the object that describes it,
//! in the middle of the instructions.

use super::Machine;
use crate::fault::Outcome;
use crate::framing::pickle::{Encoding, Heap, Id, Node, Source, Text};

/// The class of the describing object.
pub(crate) const ARRAY_WRAPPER: &[u8] = b"NumpyArrayWrapper";
/// Among a `numpy.dtype`'s flags.
const HOLDS_OBJECTS: u64 = 1;

impl<S: Source> Machine<'_, S> {
    /// Steps over the values of the wrapper on top of the stack, and makes them its only argument.
    /// An array of objects is a pickle of its own, which runs next.
    pub(super) fn joblib_array(&mut self, wrapper: Id, state: Id) -> Outcome<()> {
        let [shape, dtype, alignment] = self
            .heap
            .fields(state, ["shape", "dtype", "numpy_array_alignment_bytes"]);
        if type_field(&self.heap, dtype, 7).is_some_and(|flags| flags & HOLDS_OBJECTS != 0) {
            if self.outer_memo.is_some() {
                return Err(self.damaged("a joblib array lies inside another"));
            }
            self.pop()?;
            self.outer_memo = Some(std::mem::take(&mut self.memo));
            return Ok(());
        }
        let len = byte_len(&self.heap, shape, dtype)
            .ok_or_else(|| self.damaged("a joblib array has no valid shape and type"))?;
        if alignment != Id::NONE {
            let padding = self.cursor.unsigned::<1>()?;
            self.cursor.skip(padding)?;
        }
        let values = Text::new(Encoding::Bytes, self.cursor.skip(len)?, len);
        let values = self.heap.add(Node::Text(values));
        let arguments = self.heap.add_tuple(&[values]);
        if let Some(call) = self.heap.call_mut(wrapper) {
            call.arguments = arguments;
        }
        Ok(())
    }
}

fn byte_len(heap: &Heap, shape: Id, dtype: Id) -> Option<u64> {
    /// numpy's own bound.
    const MAX_RANK: usize = 64;
    // The state gives the size only where the code, such as `f4`, does not.
    let item_size = type_field(heap, dtype, 5).or_else(|| {
        let code = heap.text(*heap.arguments(heap.call(dtype)?).first()?)?;
        str::from_utf8(code.get(1..)?).ok()?.parse().ok()
    })?;
    let sizes = heap.tuple(shape).filter(|sizes| sizes.len() <= MAX_RANK)?;
    sizes
        .iter()
        .try_fold(item_size, |len, &size| len.checked_mul(heap.count(size)?))
}

/// A count in the state of a `numpy.dtype`.
fn type_field(heap: &Heap, dtype: Id, position: usize) -> Option<u64> {
    heap.count(*heap.tuple(heap.call(dtype)?.state)?.get(position)?)
}
