//! The result of a load: many tensors in one allocation.

use std::sync::Arc;

use super::placement::{Placement, Run, slot_len};
use crate::engine::{Engine, Target};
use crate::fault::Fault;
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
        let Placement { starts, runs, len } = Placement::new(&catalog, &positions);
        let mut arena = Arena::new(len, engine.options.huge_pages)
            .map_err(|error| Fault::from(error).in_file(&file))?;

        let (mut free, mut used) = (&mut arena[..], 0);
        let mut targets = Vec::with_capacity(runs.len());
        for Run { first, start, len } in runs {
            let (out, rest) = free[(start - used) as usize..].split_at_mut(len as usize);
            targets.push(Target {
                part: first,
                start: 0,
                out,
            });
            (free, used) = (rest, start + len);
        }
        engine.fill(&mut targets)?;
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
    file: &'a str,
    name: &'a str,
    object: &'a Object,
    /// The arena, from the first component on.
    memory: &'a [u8],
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
        &self.memory[..self.object.main().size as usize]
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
        Ok(values.expect("the arena aligns every tensor"))
    }

    /// The bytes of the component with this role.
    pub fn component(&self, role: &str) -> Option<&'a [u8]> {
        let mut start = 0;
        for (other, component) in self.object.components.iter() {
            if other == role {
                return Some(&self.memory[start..][..component.size as usize]);
            }
            start += slot_len(component.size) as usize;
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
