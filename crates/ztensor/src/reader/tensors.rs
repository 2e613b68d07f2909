//! The result of a load: many tensors in one allocation.

use std::sync::Arc;

use crate::engine::{Engine, PartId, Target};
use crate::fault::Fault;
use crate::model::cast_elements;
use crate::platform::{self, Arena};
use crate::{Catalog, DType, Error, Object, Result, TensorElement};

/// Every component starts on a cache line, which suits any element type and vector loads.
const ALIGNMENT: u64 = 64;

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
        let components = |position: u32| &catalog.object(position as usize).components.0;
        let mut end = 0u64;
        let starts = positions.iter().map(|&position| {
            let start = end;
            end = components(position).iter().fold(start, |end, component| {
                end.saturating_add(slot_len(component.size))
            });
            start
        });
        let starts = starts.collect();
        let mut arena = Arena::new(end, engine.options.huge_pages)
            .map_err(|error| Fault::from(error).in_file(&file))?;

        let mut free = &mut arena[..];
        let mut targets = Vec::with_capacity(positions.len());
        platform::prefer_huge_pages(targets.spare_capacity_mut());
        for &object in &positions {
            for (index, component) in components(object).iter().enumerate() {
                let (slot, rest) = free.split_at_mut(slot_len(component.size) as usize);
                let part = PartId {
                    object,
                    component: index as u8,
                };
                targets.push(Target {
                    part,
                    start: 0,
                    out: &mut slot[..component.size as usize],
                });
                free = rest;
            }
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

fn slot_len(size: u64) -> u64 {
    size.checked_next_multiple_of(ALIGNMENT).unwrap_or(u64::MAX)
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
