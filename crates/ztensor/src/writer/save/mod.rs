//! Saves a whole model in one call, in any format that we write.

mod background;
mod checkpoint;
mod memory;
mod plan;
mod queue;
mod shards;
mod state;
mod ties;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

pub use background::BackgroundSave;
pub use checkpoint::Checkpoint;
pub use memory::release_snapshot_memory;

use self::plan::{Files, Plan};
use self::queue::Turn;
use super::destination::refuse_url;
use super::layout::Layout;
use super::options::STREAM_BUFFER_LEN;
use super::publish::{Draft, Storage};
use super::zt::Coding;
use super::{FileSink, WriteOptions};
use crate::fault::{Fault, Outcome};
use crate::source::STREAM_NAME;
use crate::{Checksum, Compression, Error, FileFormat, Result};

/// How a [`Checkpoint`] is saved.
///
/// ```no_run
/// use ztensor::{Checkpoint, Reader, SaveOptions};
///
/// let reader = Reader::open("pytorch_model.bin")?;
/// let saved = SaveOptions::new()
///     .max_shard_size(5_000_000_000)
///     .save(&Checkpoint::from_reader(&reader), "out/model.safetensors")?;
/// saved.warnings.iter().for_each(|warning| eprintln!("{warning}"));
/// # Ok::<(), ztensor::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SaveOptions {
    format: Option<FileFormat>,
    fallback_format: Option<FileFormat>,
    max_shard_size: Option<u64>,
    coding: Coding,
    write: WriteOptions,
}

/// What a save wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Saved {
    /// The format that was written.
    pub format: FileFormat,
    /// The file, or the shards and then their index. A stream has none.
    pub paths: Vec<PathBuf>,
    /// Bytes in all files.
    pub bytes: u64,
    /// What the user should be told, such as the metadata that the format could not hold.
    pub warnings: Vec<String>,
}

impl SaveOptions {
    /// The defaults: one file, synced, with no compression and no checksums.
    pub fn new() -> Self {
        Self::default()
    }

    /// The format: `.zt`, safetensors, GGUF or npz. By default it is the one that
    /// [the name says](FileFormat::from_name), and `.zt` for a name that says none and for a stream.
    /// A name that says a format which cannot be written, such as `model.pt`, is refused.
    pub fn format(self, format: FileFormat) -> Self {
        Self {
            format: Some(format),
            ..self
        }
    }

    /// The format for a stream, and for every name that says none of those four. Compression or a
    /// checksum still makes it `.zt`.
    pub fn fallback_format(self, format: FileFormat) -> Self {
        Self {
            fallback_format: Some(format),
            ..self
        }
    }

    /// Writes safetensors as shards of at most this many bytes each, and an index.
    ///
    /// The path `DIR/model.safetensors` gives `model-00001-of-00002.safetensors` and so on, and
    /// `model.safetensors.index.json`, in `DIR`, which is created if need be. They replace the model
    /// of that name, whether it is one file or shards.
    pub fn max_shard_size(self, bytes: u64) -> Self {
        Self {
            max_shard_size: Some(bytes),
            ..self
        }
    }

    /// Compresses the tensors of a `.zt` file.
    pub fn compress(mut self, compression: Compression) -> Self {
        self.coding.compression = compression;
        self
    }

    /// The checksum of each tensor of a `.zt` file. By default, compressed tensors get CRC-32C and
    /// others none. A file with checksums also has one of its manifest.
    pub fn checksum(mut self, checksum: Checksum) -> Self {
        self.coding.checksum = Some(checksum);
        self
    }

    /// How the bytes reach the disk: syncing, threads, limits, and progress with cancelling.
    pub fn write_options(self, write: WriteOptions) -> Self {
        Self { write, ..self }
    }

    /// The format that a save to `path` has.
    pub fn format_for(&self, path: impl AsRef<Path>) -> FileFormat {
        let named = || FileFormat::from_name(path).filter(|named| named.is_written());
        let fallback = self.fallback_format.filter(|_| !self.needs_zt());
        (self.format.or_else(named).or(fallback)).unwrap_or(FileFormat::Zt)
    }

    fn needs_zt(&self) -> bool {
        let is_summed = self.coding.checksum.is_some_and(|it| it != Checksum::None);
        is_summed || self.coding.compression != Compression::Raw
    }

    /// Refuses what [`save`](Self::save) would refuse of the model and the options, and returns the
    /// warnings about what the format cannot hold. It reads and writes nothing.
    pub fn check(&self, model: &Checkpoint, path: impl AsRef<Path>) -> Result<Vec<String>> {
        Ok(self.plan(model, path.as_ref())?.warnings)
    }

    /// Writes the model. It appears at `path` whole and synced. Until then, and after a failure, a
    /// cancel or a kill, `path` holds what it held before.
    ///
    /// A tensor that the format cannot hold is refused before anything is written.
    pub fn save(&self, model: &Checkpoint, path: impl AsRef<Path>) -> Result<Saved> {
        let path = path.as_ref();
        let plan = self.plan(model, path)?;
        self.write.progress.expect(model.byte_len());
        self.carry_out(model, plan, path, &Turn::take(path, false))
    }

    /// Checks the model, copies its data into memory, and finishes the save on another thread. The
    /// caller may change or drop the data as soon as this returns.
    ///
    /// Saves to one path take effect in the order in which they were started, and the process waits
    /// for them when it exits. This call first waits while the copies of unfinished saves would take
    /// over twice the memory of the largest. That memory is kept for the next save, until
    /// [`release_snapshot_memory`].
    pub fn save_in_background(
        &self,
        model: &Checkpoint,
        path: impl AsRef<Path>,
    ) -> Result<BackgroundSave> {
        BackgroundSave::start(self, model, path.as_ref())
    }

    /// Writes the model to any stream, such as a `&mut Vec<u8>`. It needs no seeking.
    pub fn save_to(&self, model: &Checkpoint, stream: impl Write) -> Result<Saved> {
        self.save_sized(model, |_| Ok(stream))
    }

    /// As [`save_to`](Self::save_to), into the stream that `open` gives. It is told the size of the
    /// file if that is known before it is written, as it is for safetensors and GGUF.
    pub fn save_sized<W: Write>(
        &self,
        model: &Checkpoint,
        open: impl FnOnce(Option<u64>) -> std::io::Result<W>,
    ) -> Result<Saved> {
        let format = self.format_for("");
        let plan = Plan::new(model, format, self, STREAM_NAME)?;
        let Files::One(layout) = plan.files else {
            return Err(Error::InvalidArgument(format!(
                "{STREAM_NAME}: shards need a path"
            )));
        };
        let stream = open(layout.size())?;
        self.write.progress.expect(model.byte_len());
        let mut out = BufWriter::with_capacity(STREAM_BUFFER_LEN, stream);
        let written = layout.write(&mut out, &self.write);
        let written = written.and_then(|bytes| Ok(out.flush().map(|()| bytes)?));
        model.check_origins()?;
        Ok(Saved {
            format,
            paths: Vec::new(),
            bytes: written.map_err(|fault| fault.in_file(STREAM_NAME))?,
            warnings: plan.warnings,
        })
    }

    fn plan<'t>(&self, model: &'t Checkpoint, path: &Path) -> Result<Plan<'t>> {
        let name = crate::display_name(path);
        refuse_url(path).map_err(|error| Fault::from(error).in_file(&name))?;
        let refuse = |problem: &str| Err(Error::InvalidArgument(format!("{name}: {problem}")));
        if shards::is_index_name(path) {
            return refuse(
                "this is the name of a shard index; name the model, as in DIR/model.safetensors, \
                 and give a shard size",
            );
        }
        if let (None, None) = (self.format, self.fallback_format)
            && let Some(named) = FileFormat::from_name(path).filter(|named| !named.is_written())
        {
            return refuse(&format!(
                "the name is that of {named} files, which cannot be written; \
                 name it *.zt, *.safetensors, *.gguf or *.npz, or give the format"
            ));
        }
        let has_content = |path: &Path| path.metadata().is_ok_and(|it| it.len() > 0);
        if let Some(reason) = model.why_empty()
            && (has_content(path) || has_content(&shards::index_path(path)))
        {
            return refuse(&format!(
                "it is not replaced by a model without tensors: {reason}"
            ));
        }
        Plan::new(model, self.format_for(path), self, &name)
    }

    fn carry_out(&self, model: &Checkpoint, plan: Plan, path: &Path, turn: &Turn) -> Result<Saved> {
        let mut saved = Saved {
            format: plan.format,
            paths: Vec::new(),
            bytes: 0,
            warnings: plan.warnings,
        };
        turn.wait();
        let job = Job {
            model,
            options: &self.write,
        };
        let outcome = match &plan.files {
            Files::One(layout) => job.save_file(&**layout, path, &mut saved),
            Files::Shards(shards) => shards::save(&job, shards, path, &mut saved),
        };
        outcome.map_err(|fault| fault.in_file(&crate::display_name(path)))?;
        let named = FileFormat::from_name(path).filter(|_| !saved.format.suits_name(path));
        saved.warnings.extend(named.map(|named| {
            format!(
                "the name is that of {named} files, but this one holds {}",
                saved.format
            )
        }));
        Ok(saved)
    }
}

/// A save that is under way.
struct Job<'j, 'a> {
    model: &'j Checkpoint<'a>,
    options: &'j WriteOptions,
}

impl Job<'_, '_> {
    fn save_file(&self, layout: &dyn Layout, path: &Path, saved: &mut Saved) -> Outcome<()> {
        let (draft, bytes) = self.draft(layout, path, None)?;
        self.last_check()?;
        draft.publish(self.options.sync)?;
        (saved.paths, saved.bytes) = (vec![path.to_owned()], bytes);
        Ok(shards::remove_replaced(path, self.options.sync, saved)?)
    }

    /// Writes one file out of sight, and returns it with its size.
    fn draft(
        &self,
        layout: &dyn Layout,
        path: &Path,
        storage: Option<Storage>,
    ) -> Outcome<(Draft, u64)> {
        self.options.progress.check()?;
        let mut sink = FileSink::new(Draft::begin_on(path, storage)?, self.options);
        // Where the size is not known, the sixty-fourth is for headers and padding.
        let data_len = || {
            self.model
                .byte_len()
                .saturating_add(self.model.byte_len() / 64)
        };
        sink.expect(layout.size().unwrap_or_else(data_len));
        // A source that changes under us looks damaged, which would be the wrong report.
        let explain = |fault| {
            self.model
                .check_origins()
                .map_or_else(Fault::from, |()| fault)
        };
        let bytes = layout.write(&mut sink, self.options).map_err(explain)?;
        // It may be impossible to take such a file back, so a wrong one must not become whole.
        if sink.is_in_sight() {
            self.last_check()?;
        }
        Ok((sink.complete()?, bytes))
    }

    /// The last moment at which the destination can be left alone.
    fn last_check(&self) -> Outcome<()> {
        self.model.check_origins()?;
        Ok(self.options.progress.check()?)
    }
}
