//! Reads into memory that the caller owns.

use std::io::{Read, Seek};
use std::ops::Range;

use super::slice::Slice;
use super::{Reader, Tensors};
use crate::engine::{Engine, PartId, Settings};
use crate::model::{DATA_ROLE, invalid_bool};
use crate::{Error, IoMode, Result, TensorElement, platform};

impl<R: Read + Seek> Reader<R> {
    /// Loads every tensor. This is the fastest way to own a model.
    pub fn load_all(&self) -> Result<Tensors> {
        Tensors::load(
            self.engine(),
            self.catalog.clone(),
            (0..self.catalog.len() as u32).collect(),
        )
    }

    /// Loads the named tensors, and reads nothing else from the disk.
    pub fn load(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Tensors> {
        let positions = names
            .into_iter()
            .map(|name| Ok(self.position(name.as_ref())? as u32));
        let mut positions = positions.collect::<Result<Vec<_>>>()?;
        positions.sort_unstable();
        positions.dedup();
        Tensors::load(self.engine(), self.catalog.clone(), positions)
    }

    /// Reads a dense tensor's values. `T` is its storage type: `u8` for 8-bit floats and quantized
    /// blocks, and `f32` pairs for `complex64`.
    pub fn read_as<T: TensorElement>(&self, name: &str) -> Result<Vec<T>> {
        self.read_component_as(name, DATA_ROLE)
    }

    /// Reads one component, such as the `indices` of a sparse tensor.
    pub fn read_component_as<T: TensorElement>(&self, name: &str, role: &str) -> Result<Vec<T>> {
        let part = self.typed_part::<T>(name, role)?;
        self.read_vec(self.whole(part))
    }

    /// Reads a dense tensor's bytes, whatever its type.
    pub fn read_data(&self, name: &str) -> Result<Vec<u8>> {
        self.read_component_data(name, DATA_ROLE)
    }

    /// Reads one component's bytes, whatever its type.
    pub fn read_component_data(&self, name: &str, role: &str) -> Result<Vec<u8>> {
        let part = self.part(name, role)?;
        self.read_vec(self.whole(part))
    }

    /// Reads a dense tensor's bytes into a buffer of exactly their size.
    pub fn read_into(&self, name: &str, buffer: &mut [u8]) -> Result<()> {
        let part = self.part(name, DATA_ROLE)?;
        self.read_slice(self.whole(part), buffer)
    }

    /// Reads a range of the outermost dimension. Of a compressed tensor, only the frames that hold
    /// those rows are decoded.
    ///
    /// A checksum covers a whole tensor, so the first such read of a checksummed tensor passes over
    /// all of it. [`verify_checksums`](crate::ReadOptions::verify_checksums) turns that off.
    pub fn read_rows<T: TensorElement>(&self, name: &str, rows: Range<u64>) -> Result<Vec<T>> {
        self.typed_part::<T>(name, DATA_ROLE)?;
        self.read_vec(self.rows(name, rows)?)
    }

    /// As [`read_rows`](Self::read_rows), into a buffer of exactly the rows' size.
    pub fn read_rows_into(&self, name: &str, rows: Range<u64>, buffer: &mut [u8]) -> Result<()> {
        self.read_slice(self.rows(name, rows)?, buffer)
    }

    /// Hands over one component's bytes in order, in pieces of about 32 MiB. A large transposed
    /// tensor comes in eighths, and one that cannot be decoded in parts comes in one piece.
    ///
    /// A checksum mismatch may only be found after the last piece. From storage that has to be
    /// waited for, a series of calls reads the following tensors ahead, up to 256 MiB.
    pub fn for_each_piece<E: From<Error>>(
        &self,
        name: &str,
        role: &str,
        visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.engine().for_each_piece(self.part(name, role)?, visit)
    }

    /// Decodes every component of a tensor and checks its checksums, keeping nothing.
    pub fn verify(&self, name: &str) -> Result<()> {
        let object = self.position(name)?;
        let engine = Engine {
            options: &self.verifying(),
            ..self.engine()
        };
        (0..self.catalog.object(object).components.len()).try_for_each(|component| {
            engine.for_each_piece(
                PartId {
                    object: object as u32,
                    component: component as u8,
                },
                |_| Ok(()),
            )
        })
    }

    /// Checks the CRCs of the zip archive around a torch or npz file, as far as no load has.
    pub fn verify_archive(&self) -> Result<()> {
        let options = &self.verifying();
        Engine {
            options,
            ..self.engine()
        }
        .check_members()
    }

    fn verifying(&self) -> Settings {
        Settings {
            verify: true,
            ..self.options.clone()
        }
    }

    fn read_vec<T: TensorElement>(&self, slice: Slice) -> Result<Vec<T>> {
        let part = slice.part;
        let mut values = platform::zeroed_vec::<T::Unchecked>(slice.len / size_of::<T>() as u64)
            .map_err(|error| self.engine().locate(part, error))?;
        if self.options.huge_pages {
            platform::prefer_huge_pages(&mut values);
        }
        self.read_slice(slice, bytemuck::cast_slice_mut(&mut values))?;
        T::from_unchecked(values).ok_or_else(|| self.engine().locate(part, invalid_bool()))
    }

    fn read_slice(&self, slice: Slice, out: &mut [u8]) -> Result<()> {
        let is_rows = slice.region.is_some();
        let mut requests = self.requests_of(vec![slice]);
        // Rows are read again and again, so they should stay in the page cache.
        if is_rows && self.options.io_mode == IoMode::Auto {
            requests.settings.io_mode = IoMode::Buffered;
        }
        requests.load_into(&mut [out])
    }
}
