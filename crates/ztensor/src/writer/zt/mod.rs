//! Streams `.zt` 1.2 to any `Write`, with a faster and atomic path for files.

mod add;
mod blobs;
mod compress;
mod existing;
mod manifest;
mod whole;

use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;

pub use add::AddBuilder;
pub(super) use add::Coding;
pub(super) use existing::{Existing, NewValues, replace};
pub use existing::{remove_tensors, replace_tensor};
pub(super) use whole::Whole;

use self::blobs::Blobs;
use self::manifest::Manifest;
use super::{FileSink, NewTensor, WriteOptions};
use crate::fault::{Fault, Outcome};
use crate::formats::zt::container::MAGIC;
use crate::framing::cbor::encode_attributes;
use crate::model::DATA_ROLE;
use crate::{Attributes, ElementType, Error, Format, Reader, Result, TensorElement, Value};

/// Writes a `.zt` file, one tensor at a time.
///
/// Nothing is complete until [`finish`](Self::finish). A tensor that is refused leaves the writer
/// usable. Data is written in the background, so an I/O error may come from a later call; after
/// one, every call fails.
///
/// ```
/// use ztensor::{Checksum, Compression, Writer};
///
/// let mut bytes = Vec::new();
/// let mut writer = Writer::new(&mut bytes)?;
/// writer.add("bias", &[2], &[0.5f32, 1.5])?;
/// writer
///     .add_with("ids", &[4], &[1u32, 2, 3, 4])
///     .compress(Compression::Zstd(3))
///     .checksum(Checksum::Crc32c)
///     .write()?;
/// assert_eq!(writer.finish()?, bytes.len() as u64);
/// # Ok::<(), ztensor::Error>(())
/// ```
pub struct Writer<W: Write = FileSink> {
    /// What errors call the destination.
    name: String,
    blobs: Blobs<W>,
    manifest: Manifest,
    options: WriteOptions,
    commit: fn(W) -> io::Result<()>,
}

impl Writer {
    /// Starts a file. It appears at `path`, whole and synced, when the writer finishes. Until then,
    /// and after any failure, `path` holds what it held before.
    ///
    /// A name with the extension of another format is refused.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        WriteOptions::new().create(path)
    }

    /// Adds to a `.zt` 1.1 or 1.2 file, as safely as [`create`](Self::create) writes one.
    ///
    /// The old data is copied to make that possible, unless the file system can share it.
    pub fn append(path: impl AsRef<Path>) -> Result<Self> {
        WriteOptions::new().append(path)
    }
}

impl<W: Write> Writer<W> {
    /// Starts a file in any stream. It needs no seeking.
    pub fn new(stream: W) -> Result<Self> {
        WriteOptions::new().to_stream(stream)
    }

    /// `written` is what `out` already holds.
    pub(super) fn start(
        name: String,
        out: BufWriter<W>,
        written: u64,
        options: &WriteOptions,
        commit: fn(W) -> io::Result<()>,
    ) -> Outcome<Self> {
        let mut writer = Self {
            name,
            blobs: Blobs::new(out, written, options),
            manifest: Manifest::default(),
            options: options.clone(),
            commit,
        };
        if written == 0 {
            writer.blobs.write_between(&MAGIC)?;
        }
        Ok(writer)
    }

    /// Adds a dense tensor, with no compression and no checksum.
    pub fn add<T: TensorElement>(&mut self, name: &str, shape: &[u64], data: &[T]) -> Result<()> {
        self.add_with(name, shape, data).write()
    }

    /// Begins a dense tensor.
    pub fn add_with<'a, T: TensorElement>(
        &'a mut self,
        name: &'a str,
        shape: &[u64],
        data: &'a [T],
    ) -> AddBuilder<'a, W> {
        self.add_object(name, shape, Format::Dense)
            .component(DATA_ROLE, data)
    }

    /// Begins a dense tensor of any type, from row-major little-endian bytes.
    pub fn add_bytes<'a>(
        &'a mut self,
        name: &'a str,
        shape: &[u64],
        element: impl Into<ElementType>,
        bytes: &'a [u8],
    ) -> AddBuilder<'a, W> {
        self.add_object(name, shape, Format::Dense)
            .component_bytes(DATA_ROLE, element, bytes)
    }

    /// Begins a sparse matrix in compressed rows.
    pub fn add_csr<'a, T: TensorElement>(
        &'a mut self,
        name: &'a str,
        shape: &[u64],
        values: &'a [T],
        indices: &'a [u64],
        indptr: &'a [u64],
    ) -> AddBuilder<'a, W> {
        self.add_object(name, shape, Format::SparseCsr)
            .component("values", values)
            .component("indices", indices)
            .component("indptr", indptr)
    }

    /// Begins a sparse tensor. `coords` holds every entry's first coordinate, then every second one.
    pub fn add_coo<'a, T: TensorElement>(
        &'a mut self,
        name: &'a str,
        shape: &[u64],
        values: &'a [T],
        coords: &'a [u64],
    ) -> AddBuilder<'a, W> {
        self.add_object(name, shape, Format::SparseCoo)
            .component("values", values)
            .component("coords", coords)
    }

    /// Begins an object of any format, whose components follow.
    pub fn add_object<'a>(
        &'a mut self,
        name: &'a str,
        shape: &[u64],
        format: Format,
    ) -> AddBuilder<'a, W> {
        AddBuilder {
            writer: self,
            tensor: NewTensor::object(name, shape, format),
        }
    }

    /// Begins a copy of a reader's tensor, with its attributes. The data is streamed.
    ///
    /// If others may write to the source, call [`Reader::check_unchanged`] before `finish`.
    pub fn add_from<'a, R: Read + Seek>(
        &'a mut self,
        reader: &'a Reader<R>,
        name: &'a str,
    ) -> Result<AddBuilder<'a, W>> {
        let position = reader.position(name)?;
        Ok(AddBuilder {
            writer: self,
            tensor: NewTensor::copy_of(reader, position),
        })
    }

    /// Sets one item of the file's metadata.
    pub fn set_attribute(&mut self, key: impl Into<String>, value: impl Into<Value>) -> Result<()> {
        self.set_attributes(Attributes::from([(key.into(), value.into())]))
    }

    /// Sets several items of the file's metadata.
    pub fn set_attributes(&mut self, attributes: Attributes) -> Result<()> {
        // Tried now, so that a bad value fails this call and not the whole file.
        encode_attributes(&attributes, &self.options.limits).map_err(|fault| self.locate(fault))?;
        self.manifest.attributes.extend(attributes);
        Ok(())
    }

    /// Writes the manifest and completes the file. Returns its size.
    pub fn finish(self) -> Result<u64> {
        let name = self.name.clone();
        self.complete().map_err(|fault| fault.in_file(&name))
    }

    fn complete(mut self) -> Outcome<u64> {
        let encoded = self
            .manifest
            .encode(self.blobs.records()?, &self.options.limits)?;
        for bytes in [&encoded[..], &(encoded.len() as u64).to_le_bytes(), &MAGIC] {
            self.blobs.write_between(bytes)?;
        }
        let (out, len) = self.blobs.into_inner()?;
        self.options.progress.check()?;
        (self.commit)(out)?;
        Ok(len)
    }

    fn locate(&self, fault: impl Into<Fault>) -> Error {
        fault.into().in_file(&self.name)
    }
}

impl<W: Write> std::fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Writer")
            .field("file", &self.name)
            .finish_non_exhaustive()
    }
}
