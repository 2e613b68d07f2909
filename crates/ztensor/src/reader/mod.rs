//! The public face of reading.

mod named;
mod options;
mod owned;
mod owned_tensor;
mod prefetch;
mod request;
mod slice;
mod state;
mod tensors;
mod views;

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::{Arc, Mutex};

pub use named::*;
pub use options::ReadOptions;
pub use owned_tensor::OwnedTensor;
pub use prefetch::{Prefetch, prefetch};
pub use request::{Request, Requests};
pub use tensors::{Tensor, Tensors};

use crate::catalog::Builder;
use crate::engine::{Engine, Memo, PartId, Settings};
use crate::fault::Fault;
use crate::model::GgufTypes;
use crate::source::{Files, ReadAt};
use crate::{Attributes, Catalog, Error, FileFormat, Object, Result, Skipped, TensorElement};

/// An open model, in any format.
///
/// Opening reads only headers. Every method takes `&self`, so threads can share one reader.
///
/// ```
/// # fn main() -> ztensor::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.zt");
/// # let mut writer = ztensor::Writer::create(&path)?;
/// # writer.add("embedding", &[3, 2], &[1f32, 2., 3., 4., 5., 6.])?;
/// # writer.finish()?;
/// let reader = ztensor::Reader::open(&path)?;
/// for (name, object) in reader.tensors().iter() {
///     println!("{name}: {} {:?}", object.type_name(), object.shape);
/// }
/// assert_eq!(reader.read_rows::<f32>("embedding", 1..2)?, [3., 4.]);
/// assert_eq!(reader.view_as::<f32>("embedding")?.len(), 6);
/// # Ok(())
/// # }
/// ```
pub struct Reader<R = File> {
    catalog: Arc<Catalog>,
    files: Arc<Files>,
    stream: Option<Mutex<R>>,
    options: Settings,
    format: FileFormat,
    attributes: Attributes,
    gguf_types: GgufTypes,
    declares_attributes: bool,
    skipped: Vec<Skipped>,
    memo: Memo,
}

impl Reader {
    /// Opens a file, a shard index or a model's folder. The format is detected from the content.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        ReadOptions::new().open(path)
    }
}

impl<R: Read + Seek> Reader<R> {
    /// Reads a model from a stream, such as a `Cursor`. It has no views, and uses one thread.
    pub fn new(stream: R) -> Result<Self> {
        ReadOptions::new().open_stream(stream)
    }

    fn assemble(
        builder: Builder,
        format: Result<FileFormat>,
        stream: Option<Mutex<R>>,
        options: Settings,
    ) -> Result<Self> {
        builder.files.finish_opening()?;
        let format = format?;
        builder.files.check_one_version()?;
        builder
            .finish()
            .map_err(|fault| fault.in_file(&builder.files.name(0)))?;
        let Builder {
            catalog,
            files,
            attributes,
            gguf_types,
            declares_attributes,
            skipped,
            member_crcs,
            ..
        } = builder;
        let memo = Memo::new(&catalog, member_crcs).map_err(|it| it.in_file(&files.name(0)))?;
        Ok(Self {
            catalog: Arc::new(catalog),
            files: Arc::new(files),
            stream,
            options,
            format,
            attributes,
            gguf_types,
            declares_attributes,
            skipped,
            memo,
        })
    }

    /// Every tensor, in stored order.
    pub fn tensors(&self) -> &Catalog {
        &self.catalog
    }

    /// The tensors' names, sorted.
    pub fn keys(&self) -> Vec<&str> {
        self.catalog.sorted_keys()
    }

    /// What the file says about one tensor.
    pub fn get(&self, name: &str) -> Option<&Object> {
        self.catalog.get(name)
    }

    /// The entries that cannot be read as tensors, each with the reason.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// The model's own metadata.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// Whether the model has metadata, if only the empty table that safetensors tells from none.
    pub fn has_attributes(&self) -> bool {
        self.declares_attributes || !self.attributes.is_empty()
    }

    /// The keys from a GGUF file that a save would give other types, each with what
    /// [`Checkpoint::set_gguf_type`](crate::Checkpoint::set_gguf_type) needs to keep its own.
    #[cfg(feature = "gguf")]
    pub fn unusual_gguf_types(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let types = self.gguf_types.iter().map(|(key, it)| (&**key, &**it));
        types.filter(|(key, types)| {
            let limits = crate::Limits::default();
            let encode = |types| {
                crate::formats::gguf::metadata::encode(&self.attributes, key, types, &limits)
            };
            encode(types) != encode(&[])
        })
    }

    pub(crate) fn gguf_types(&self) -> &GgufTypes {
        &self.gguf_types
    }

    /// The format that was detected.
    pub fn file_format(&self) -> FileFormat {
        self.format
    }

    /// Fails with [`Error::Changed`] if any file of the model was written to, replaced or removed
    /// since it was opened, so that the reader is out of date. A new hard link to a file, or new
    /// permissions, count as a change too.
    ///
    /// Owned reads need no such call: each gives the version that was opened, or that error.
    pub fn check_unchanged(&self) -> Result<()> {
        self.files.check_unchanged()
    }

    /// Every file that the model is made of. Those of a [`Source`](crate::Source) are relative to it.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.paths()
    }

    /// The length of each of [`paths`](Self::paths), as it was when the model was opened.
    pub fn file_sizes(&self) -> impl Iterator<Item = u64> {
        self.files.sizes()
    }

    /// Whether its files lie on this machine, and not in a [`Source`](crate::Source) or a stream.
    /// Only then does it have views.
    pub fn is_local(&self) -> bool {
        self.files.local(0).is_some()
    }

    /// The file and the offset at which a dense tensor's values lie just as they do in memory,
    /// aligned or not. `None` if they are stored in any other way, or come from a stream.
    pub fn location(&self, name: &str) -> Option<(&Path, u64)> {
        let data = self.get(name).filter(|object| object.is_dense())?.main();
        let path = self.files.path(data.extent.file)?;
        data.is_viewable().then_some((path, data.extent.offset))
    }

    pub(crate) fn engine(&self) -> Engine<'_> {
        let stream = self.stream.as_ref().map(|stream| stream as &dyn ReadAt);
        Engine {
            catalog: &self.catalog,
            files: &self.files,
            stream,
            options: &self.options,
            memo: &self.memo,
            partial_crcs: None,
        }
    }

    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        self.catalog.position(name).ok_or_else(|| {
            match self.skipped.iter().find(|entry| entry.name == name) {
                Some(entry) => Fault::unsupported(&entry.reason)
                    .in_tensor(name)
                    .in_file(&self.files.name(0)),
                None => Error::ObjectNotFound(name.to_owned()),
            }
        })
    }

    fn part(&self, name: &str, role: &str) -> Result<PartId> {
        let position = self.position(name)?;
        let object = self.catalog.object(position);
        let index = object
            .components
            .iter()
            .position(|(other, _)| other == role);
        let part = PartId {
            object: position as u32,
            component: index.unwrap_or(0) as u8,
        };
        if index.is_none() {
            let roles: Vec<_> = object.components.iter().map(|(role, _)| role).collect();
            return Err(self.misuse(
                part,
                format_args!(
                    "is {} with components {roles:?}, and has no {role:?}",
                    object.format
                ),
            ));
        }
        Ok(part)
    }

    fn typed_part<T: TensorElement>(&self, name: &str, role: &str) -> Result<PartId> {
        let part = self.part(name, role)?;
        let component = self.engine().component(part);
        if component.dtype == T::DTYPE {
            return Ok(part);
        }
        Err(Error::TypeMismatch {
            file: self.engine().file_name(part),
            name: name.to_owned(),
            expected: T::DTYPE.to_string(),
            found: component.type_name().to_owned(),
        })
    }

    fn misuse(&self, part: PartId, problem: impl std::fmt::Display) -> Error {
        let engine = self.engine();
        Error::InvalidArgument(format!(
            "{}: tensor {:?} {problem}",
            engine.file_name(part),
            engine.name(part)
        ))
    }
}

impl<R> std::fmt::Debug for Reader<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reader")
            .field("file", &self.files.name(0))
            .field("format", &self.format)
            .field("tensors", &self.catalog.len())
            .finish_non_exhaustive()
    }
}
