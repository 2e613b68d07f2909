//! Appends to an existing file, and removes and replaces its tensors.
//!
//! The format keeps its footer last, so a file that changes in place is unreadable or mixed from
//! its first new byte until its last. A copy that replaces it has no such moment.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use super::Writer;
use super::blobs::BlobPlan;
use super::manifest::Manifest;
use crate::catalog::Builder;
use crate::codec::{Digest, Encoding};
use crate::fault::{Fault, Outcome};
use crate::formats::zt::container::{self, Version};
use crate::model::DATA_ROLE;
use crate::writer::destination::refuse_url;
use crate::writer::original::Original;
use crate::writer::tensor::{Data, Header};
use crate::writer::{FileSink, NewTensor, WriteOptions};
use crate::{
    Catalog, Checksum, Compression, DType, Error, Format, Object, Result, Skipped, formats,
    platform,
};

/// Writes the `.zt` file `input` to `output` without the named tensors. The two may be one path.
///
/// Everything else is kept as it is stored. `output` is replaced as safely as by
/// [`Writer::create`].
pub fn remove_tensors(
    input: impl AsRef<Path>,
    output: impl AsRef<Path>,
    names: &[&str],
) -> Result<()> {
    let writer = WriteOptions::new().rewrite(input, output, names)?;
    writer.finish().map(drop)
}

/// Gives a dense tensor of a `.zt` file new bytes, as many as it had.
///
/// It keeps its place, type, shape and attributes, and its kind of compression and checksum. The
/// file is replaced as safely as by [`Writer::create`]. [`WriteOptions::replace_values`] also checks
/// the type of the new values. To change more than the values, use [`WriteOptions::rewrite`].
pub fn replace_tensor(path: impl AsRef<Path>, name: &str, bytes: &[u8]) -> Result<()> {
    WriteOptions::new().replace_tensor(path, name, bytes)
}

pub(in crate::writer) enum NewValues<'t, 'a> {
    Bytes(&'t [u8]),
    Typed(&'t NewTensor<'a>),
}

pub(in crate::writer) fn replace(
    path: &Path,
    name: &str,
    values: NewValues,
    options: &WriteOptions,
) -> Result<()> {
    let mut old = Existing::open(path, options)?;
    let catalog = std::mem::take(&mut old.catalog);
    let refuse = |problem: &str| {
        Error::InvalidArgument(format!(
            "{}: tensor {name:?} {problem}",
            crate::display_name(path)
        ))
    };
    let object = match catalog.get(name) {
        Some(object) => object,
        None => {
            let skipped = old.skipped.iter().find(|entry| entry.name == name);
            return Err(
                skipped.map_or(Error::ObjectNotFound(name.to_owned()), |entry| {
                    refuse(&format!("cannot be replaced: {}", entry.reason))
                }),
            );
        }
    };
    if !object.is_dense() || object.components.len() > 1 {
        return Err(refuse("has several components, so bytes cannot replace it"));
    }
    let mut tensor = stored_like(object, name);
    let new_len = match values {
        NewValues::Bytes(bytes) => {
            tensor.data[0] = Data::Bytes(bytes.into());
            bytes.len() as u64
        }
        NewValues::Typed(new) => {
            (new.check(&options.limits))
                .map_err(|fault| fault.in_tensor(name).in_file(&old.name))?;
            if let Some(problem) = misfit(object, new) {
                return Err(refuse(&problem));
            }
            tensor.data[0] = Data::Produced(Box::new(|out| {
                Ok(new.for_each_piece(0, &mut |piece| Ok(out.write_all(piece)?))?)
            }));
            new.byte_len()
        }
    };
    if object.byte_len() != new_len {
        let old_len = object.byte_len();
        return Err(refuse(&format!("has {old_len} bytes, not {new_len}")));
    }
    let mut writer = old.rewrite(path, &[name], options)?;
    writer.add_tensor(&tensor)?;
    writer.finish().map(drop)
}

/// Why the bytes of `new` would mean other values in the place of `old`.
fn misfit(old: &Object, new: &NewTensor) -> Option<String> {
    let (Header { shape, format, .. }, [part]) = (&new.header, &new.header.parts[..]) else {
        return Some("has one component, and its replacement has several".to_owned());
    };
    let new_type = match format {
        Format::Dense => part
            .foreign_type
            .as_deref()
            .unwrap_or(part.element.as_str()),
        other => other.as_str(),
    };
    // Blocks and packed values are handed out as bytes, so they may come back as bytes.
    let is_packed = old.format != Format::Dense || old.element_type().bits() < 8;
    let is_stored_form = is_packed || old.main().foreign_type().is_some();
    if is_stored_form && new_type == old.dtype().as_str() {
        None
    } else if new_type != old.type_name() {
        Some(format!("holds {}, not {new_type}", old.type_name()))
    } else if *shape != old.shape && shape.len() > 1 {
        Some(format!("has the shape {:?}, not {shape:?}", old.shape))
    } else {
        None
    }
}

/// A tensor like `object`, whose data is still to be set.
fn stored_like<'a>(object: &'a Object, name: &'a str) -> NewTensor<'a> {
    let data = object.main();
    let mut tensor = NewTensor::object(name, &object.shape, object.format.clone())
        .component_bytes(DATA_ROLE, data.element_type(), Vec::new())
        .compress(match data.encoding {
            Encoding::Raw => Compression::Raw,
            // Files do not record their level.
            Encoding::Zstd => Compression::Zstd(zstd::DEFAULT_COMPRESSION_LEVEL),
            _ => Compression::Planes,
        })
        .checksum(match data.digest {
            None => Checksum::None,
            Some(Digest::Sha256(_)) => Checksum::Sha256,
            Some(_) => Checksum::Crc32c,
        });
    tensor.header.attributes = object.attributes().clone();
    tensor.header.parts[0].size = data.size;
    tensor.header.parts[0].foreign_type = data.foreign_type().map(Into::into);
    tensor
}

/// A `.zt` 1.1 or 1.2 file that is locked against other changes.
pub(in crate::writer) struct Existing {
    name: String,
    original: Original,
    manifest: Manifest,
    catalog: Catalog,
    skipped: Vec<Skipped>,
    data_end: u64,
}

impl Existing {
    pub(in crate::writer) fn open(path: &Path, options: &WriteOptions) -> Result<Self> {
        let name = crate::display_name(path);
        Self::parse(path, name.clone(), options).map_err(|fault| fault.in_file(&name))
    }

    fn parse(path: &Path, name: String, options: &WriteOptions) -> Outcome<Self> {
        refuse_url(path)?;
        let original = Original::lock(path)?;
        let mut builder = Builder::new(options.limits);
        // Through the locked handle, since some systems let no other read a locked file.
        let stream = Mutex::new(original.file());
        let input = builder
            .files
            .adopt_stream(&stream, original.file().metadata()?.len());
        let refuse = || {
            Fault::unsupported(
                "only .zt 1.1 and 1.2 files can be appended to or edited; convert this one first",
            )
        };
        if input.len() < 8 || input.read_array(0, "its magic number")? != container::MAGIC {
            return Err(refuse());
        }
        let old = container::read_manifest(&input, &builder.limits)?;
        if old.version != Version::V1_2 {
            return Err(refuse());
        }
        // Proves that every blob lies in the part that is kept.
        formats::zt::parse(&input, &mut builder)?;
        drop(input);
        builder.finish_state()?;
        let mut manifest = Manifest::resume(&old.bytes, options.limits)?;
        manifest.has_checksums = (builder.catalog.iter()).any(|(_, it)| it.main().digest.is_some());
        Ok(Self {
            name,
            original,
            manifest,
            catalog: builder.catalog,
            skipped: builder.skipped,
            data_end: old.data_end,
        })
    }

    /// A writer that holds the old blobs where they were.
    pub(in crate::writer) fn append(self, path: &Path, options: &WriteOptions) -> Result<Writer> {
        let start = || {
            let mut sink = FileSink::create(path, options)?;
            sink.inherit(self.original.file(), self.data_end)?;
            sink.keep_locked(self.original);
            Ok::<_, std::io::Error>(sink)
        };
        let sink = start().map_err(|error| Fault::from(error).in_file(&self.name))?;
        let mut writer = options.to_sink(self.name, sink, self.data_end)?;
        writer.manifest = self.manifest;
        Ok(writer)
    }

    /// A writer that holds the stored bytes of all but the named tensors, with no gaps.
    pub(in crate::writer) fn rewrite(
        mut self,
        output: &Path,
        without: &[&str],
        options: &WriteOptions,
    ) -> Result<Writer> {
        self.manifest.list_tied_names(without, &options.limits);
        if let Some(name) = without.iter().find(|name| !self.manifest.contains(name)) {
            return Err(Error::ObjectNotFound((*name).to_owned()));
        }
        without.iter().for_each(|name| self.manifest.remove(name));
        let mut writer = options.create_under_any_name(output)?;
        let mut buffer = vec![0; 1 << 20];
        // Tensors that shared a blob still do.
        let mut moved = HashMap::new();
        let relocated = self.manifest.relocate(options.limits, |offset, len| {
            if let Some(&new) = moved.get(&(offset, len)) {
                return Ok(new);
            }
            if offset.saturating_add(len) > self.data_end && len > 0 {
                return Err(Fault::truncated("the data that its manifest lists"));
            }
            options.progress.expect(len);
            let plan = BlobPlan {
                compression: Compression::Raw,
                checksum: Checksum::None,
                dtype: DType::U8,
                len,
            };
            let copied = writer.blobs.write(plan, |feed| {
                for start in (0..len).step_by(buffer.len()) {
                    let step = (len - start).min(buffer.len() as u64);
                    let piece = &mut buffer[..step as usize];
                    platform::read_exact_at(self.original.file(), offset + start, piece)
                        .map_err(|error| Fault::from(error).in_file(&self.name))?;
                    feed(piece)?;
                    options.progress.advance(step)?;
                }
                Ok(())
            });
            let blob = copied.map_err(|fault| writer.locate(fault))?;
            let new = writer.blobs.records()?[blob].offset;
            moved.insert((offset, len), new);
            Ok(new)
        });
        relocated.map_err(|fault| fault.in_file(&self.name))?;
        writer.manifest = self.manifest;
        writer.blobs.destination().keep_locked(self.original);
        Ok(writer)
    }
}
