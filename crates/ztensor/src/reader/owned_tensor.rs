//! A tensor that is kept, changed and dropped by itself.

use std::sync::Arc;

use super::Tensor;
use super::slice::Slice;
use crate::platform::Buffer;
use crate::{Catalog, DType, Object, Result, Shape, TensorElement};

/// A loaded tensor or slice, or a private view of one. It outlives its reader.
///
/// Dropping a loaded tensor frees its memory, whatever becomes of those that were loaded with it.
/// Its bytes never move, so a pointer to them holds for as long as it lives.
pub struct OwnedTensor {
    catalog: Arc<Catalog>,
    file: Arc<str>,
    position: u32,
    shape: Shape,
    /// Bytes of values, which come before any other component in the buffer.
    len: usize,
    buffer: Buffer,
}

impl OwnedTensor {
    pub(super) fn new(
        catalog: &Arc<Catalog>,
        file: &Arc<str>,
        slice: &Slice,
        buffer: Buffer,
    ) -> Self {
        Self {
            catalog: catalog.clone(),
            file: file.clone(),
            position: slice.part.object,
            shape: slice.shape.clone(),
            len: slice.len as usize,
            buffer,
        }
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.borrowed().name()
    }

    /// All that the file says about the whole tensor.
    pub fn object(&self) -> &Object {
        self.borrowed().object()
    }

    /// The dimensions of what was asked for, outermost first.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The storage type of the values.
    pub fn dtype(&self) -> DType {
        self.object().dtype()
    }

    /// The values, row-major and little-endian. For a sparse tensor, the stored ones.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// As [`bytes`](Self::bytes), to change them. The file stays as it is.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.len]
    }

    /// [`bytes`](Self::bytes), as elements of the storage type.
    pub fn as_slice<T: TensorElement>(&self) -> Result<&[T]> {
        self.borrowed().as_slice()
    }

    /// The bytes of the component with this role. A slice has only its values.
    pub fn component(&self, role: &str) -> Option<&[u8]> {
        self.borrowed().component(role)
    }

    /// As [`component`](Self::component), to change the bytes.
    pub fn component_mut(&mut self, role: &str) -> Option<&mut [u8]> {
        let bytes = self.component(role)?;
        let (start, len) = (
            bytes.as_ptr().addr() - self.buffer.as_ptr().addr(),
            bytes.len(),
        );
        Some(&mut self.buffer[start..start + len])
    }

    fn borrowed(&self) -> Tensor<'_> {
        let (name, object) = self.catalog.at(self.position as usize);
        Tensor {
            file: &self.file,
            name,
            object,
            len: self.len,
            memory: &self.buffer,
        }
    }
}

impl std::fmt::Debug for OwnedTensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (name, type_name) = (self.name(), self.object().type_name());
        write!(f, "{name:?}: {type_name} {:?}", self.shape)
    }
}
