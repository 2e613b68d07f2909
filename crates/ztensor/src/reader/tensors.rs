//! The result of a load: many tensors in one allocation.

use std::sync::Arc;

use crate::engine::{Engine, Wanted, padded_len};
use crate::model::cast_elements;
use crate::platform::Arena;
use crate::{Catalog, DType, Error, Object, Result, TensorElement};

/// Loaded tensors. They are independent of the file and of the reader, and are freed together.
pub struct Tensors {
    arena: Arena,
    catalog: Arc<Catalog>,
    file: String,
    /// Catalog positions, ascending.
    positions: Vec<u32>,
    /// Where each object's first component starts in the arena.
    starts: Vec<u64>,
}

impl Tensors {
    pub(super) fn load(engine: Engine, catalog: Arc<Catalog>, positions: Vec<u32>) -> Result<Self> {
        let file = engine.files.name(0);
        let (arena, starts) = engine.load(positions.iter().map(|&object| Wanted {
            object,
            region: None,
        }))?;
        Ok(Self {
            arena,
            catalog,
            file,
            positions,
            starts,
        })
    }

    /// How many tensors were loaded.
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// Whether none were.
    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// The loaded tensor with this name.
    pub fn get(&self, name: &str) -> Option<Tensor<'_>> {
        let position = self.catalog.position(name)? as u32;
        self.positions
            .binary_search(&position)
            .ok()
            .map(|index| self.at(index))
    }

    /// The loaded tensors, in stored order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Tensor<'_>> {
        (0..self.len()).map(|index| self.at(index))
    }

    #[inline]
    fn at(&self, index: usize) -> Tensor<'_> {
        let (name, object) = self.catalog.at(self.positions[index] as usize);
        Tensor {
            file: &self.file,
            name,
            object,
            len: object.main().size as usize,
            memory: &self.arena[self.starts[index] as usize..],
        }
    }
}

impl std::fmt::Debug for Tensors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// One tensor of [`Tensors`].
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    pub(super) file: &'a str,
    pub(super) name: &'a str,
    pub(super) object: &'a Object,
    /// Bytes of the first component that are there, which for a slice is not all of it.
    pub(super) len: usize,
    /// The arena, from the first component on.
    pub(super) memory: &'a [u8],
}

impl<'a> Tensor<'a> {
    /// The name.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// All that the file says about the tensor.
    pub fn object(&self) -> &'a Object {
        self.object
    }

    /// The dimensions, outermost first.
    pub fn shape(&self) -> &'a [u64] {
        &self.object.shape
    }

    /// The storage type of the values.
    pub fn dtype(&self) -> DType {
        self.object.dtype()
    }

    /// The values, row-major and little-endian. For a sparse tensor, the stored ones.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        &self.memory[..self.len]
    }

    /// [`bytes`](Self::bytes), as elements of the storage type.
    pub fn as_slice<T: TensorElement>(&self) -> Result<&'a [T]> {
        if self.dtype() != T::DTYPE {
            return Err(Error::TypeMismatch {
                file: self.file.to_owned(),
                name: self.name.to_owned(),
                expected: T::DTYPE.to_string(),
                found: self.object.type_name().to_owned(),
            });
        }
        let values = cast_elements(self.bytes())
            .map_err(|fault| fault.in_tensor(self.name).in_file(self.file))?;
        // An arena aligns every tensor, but a private view lies as it does in the file.
        values.ok_or_else(|| Error::NotViewable {
            file: self.file.to_owned(),
            name: self.name.to_owned(),
            reason: format!("it is misaligned for {}", T::DTYPE),
        })
    }

    /// The bytes of the component with this role.
    pub fn component(&self, role: &str) -> Option<&'a [u8]> {
        if role == self.object.main().role() {
            return Some(self.bytes());
        }
        let mut start = 0;
        for (other, component) in self.object.components.iter() {
            if other == role {
                let end = start + component.size as usize;
                return self
                    .memory
                    .get(start..end)
                    .filter(|_| self.len as u64 == self.object.main().size);
            }
            start += padded_len(component.size) as usize;
        }
        None
    }
}

impl std::fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:?}: {} {:?}",
            self.name,
            self.object.type_name(),
            self.shape()
        )
    }
}
