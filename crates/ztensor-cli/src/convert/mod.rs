//! `zt convert`

mod in_place;
mod whole_folder;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use ztensor::{
    Checkpoint, Checksum, Compression, DType, FileFormat, NewTensor, Progress, ReadOptions, Reader,
    SaveOptions, Saved, WriteOptions, display_name,
};

use self::in_place::Backup;
use crate::model::{self, Model};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: Model,

    /// The file to write, which may be the input. Or a folder, as OUT/, for the converted weights of a
    /// model's folder and a copy of its other files
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// The format to write [default: the one that OUT's extension names, or else zt]
    #[arg(long, value_enum, value_name = "FORMAT", ignore_case = true)]
    to: Option<Target>,

    /// Only the tensors under this key, such as state_dict or model, without it in their names
    #[arg(long, value_name = "PREFIX")]
    select: Option<String>,

    /// Cast f64, f32, f16 and bf16 tensors to this type. A value that would become infinite is an error
    #[arg(long, value_enum, ignore_case = true)]
    dtype: Option<Float>,

    /// Drop the plain values of a training checkpoint, such as its step and its learning rate
    #[arg(long)]
    tensors_only: bool,

    /// Write safetensors as shards of at most this size, such as 5GB or 500MiB, with an index
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_shard_size: Option<u64>,

    /// Compress .zt with zstd at this level: 3 is usual, 22 the highest, and below 0 the fastest
    #[arg(long, value_name = "LEVEL", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(-131_072..=22))]
    zstd: Option<i32>,

    /// Compress .zt as byte planes, which suit floating-point weights. Upstream ztensor cannot read them
    #[arg(long, conflicts_with = "zstd")]
    planes: bool,

    /// The checksum that .zt stores for each tensor [default: crc32c]
    #[arg(long, value_enum)]
    checksum: Option<ChecksumName>,

    /// Do not wait until the file is on disk
    #[arg(long)]
    no_sync: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    Zt,
    Safetensors,
    Gguf,
    Npz,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Float {
    #[value(aliases = ["float64", "fp64", "double"])]
    F64,
    #[value(aliases = ["float32", "fp32", "float"])]
    F32,
    #[value(aliases = ["float16", "fp16", "half"])]
    F16,
    #[value(alias = "bfloat16")]
    Bf16,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ChecksumName {
    None,
    Crc32c,
    Sha256,
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let bytes = parse_size::parse_size(text.trim()).ok();
    bytes
        .filter(|&bytes| bytes > 0)
        .ok_or("expected a size above zero, such as 5GB, 1.5GB or 500MiB")
}

impl Args {
    fn format(&self) -> FileFormat {
        match self.to {
            Some(Target::Zt) => FileFormat::Zt,
            Some(Target::Safetensors) => FileFormat::SafeTensors,
            Some(Target::Gguf) => FileFormat::Gguf,
            Some(Target::Npz) => FileFormat::Npz,
            None if !self.is_to_folder() => SaveOptions::new().format_for(&self.output),
            None if self.max_shard_size.is_some() => FileFormat::SafeTensors,
            None => FileFormat::Zt,
        }
    }

    fn is_to_folder(&self) -> bool {
        let name = self.output.to_string_lossy();
        name.ends_with(std::path::is_separator) || self.output.is_dir()
    }

    fn read_options(&self) -> ReadOptions {
        let options = self.model.limits.options().refuse_overflow(true);
        let options = options.select(self.select.as_deref().unwrap_or_default());
        match self.dtype {
            Some(Float::F64) => options.cast(DType::F64),
            Some(Float::F32) => options.cast(DType::F32),
            Some(Float::F16) => options.cast(DType::F16),
            Some(Float::Bf16) => options.cast(DType::BF16),
            None => options,
        }
    }

    /// Whether the output is meant to hold less than the input.
    fn is_lossy(&self) -> bool {
        self.select.is_some() || self.dtype.is_some() || self.tensors_only
    }

    fn write_options(&self, progress: Progress) -> WriteOptions {
        WriteOptions::new()
            .sync(!self.no_sync)
            .limits(self.model.limits.resolve())
            .progress(progress)
    }

    /// Options that the output's format has no use for.
    pub fn conflict(&self) -> Option<String> {
        let format = self.format();
        let summed = self.checksum.is_some_and(|name| name != ChecksumName::None);
        [
            ("--zstd", self.zstd.is_some(), FileFormat::Zt),
            ("--planes", self.planes, FileFormat::Zt),
            ("--checksum", summed, FileFormat::Zt),
            ("--max-shard-size", self.max_shard_size.is_some(), FileFormat::SafeTensors),
        ]
        .into_iter()
        .find(|&(_, given, needed)| given && needed != format)
        .map(|(flag, _, needed)| {
            format!("{flag} needs {needed} output, but this is {format}; name the output *.{needed} or give --to {needed}")
        })
    }

    /// The input in `f32`, if a cast is to leave its vectors so. llama.cpp aborts on any others.
    fn open_vectors(&self, reader: &Reader) -> Result<Option<Reader>> {
        let is_for_llama_cpp = self.format() == FileFormat::Gguf
            && reader.attributes().contains_key("general.architecture");
        let open = || model::open(&self.model.path, &self.read_options().cast(DType::F32));
        (self.dtype.is_some() && is_for_llama_cpp)
            .then(open)
            .transpose()
    }

    fn copy_of<'r>(
        &self,
        reader: &'r Reader,
        vectors: Option<&'r Reader>,
    ) -> Result<Checkpoint<'r>> {
        let mut model = Checkpoint::from_reader(reader);
        if let Some(vectors) = vectors {
            model.retain(|_| false);
            for (name, object) in reader.tensors().iter() {
                let from = if object.shape.len() > 1 {
                    reader
                } else {
                    vectors
                };
                model.push(NewTensor::from_reader(from, name)?);
            }
        }
        if self.tensors_only {
            model.attributes_mut().remove(ztensor::State::KEY);
        }
        Ok(model)
    }

    fn save_options(&self, progress: Progress) -> SaveOptions {
        let compression = match self.zstd {
            Some(level) => Compression::Zstd(level),
            None if self.planes => Compression::Planes,
            None => Compression::Raw,
        };
        let checksum = match self.checksum {
            Some(ChecksumName::Sha256) => Checksum::Sha256,
            Some(ChecksumName::Crc32c) | None if self.format() == FileFormat::Zt => {
                Checksum::Crc32c
            }
            _ => Checksum::None,
        };
        let mut options = SaveOptions::new()
            .compress(compression)
            .checksum(checksum)
            .write_options(self.write_options(progress));
        // Otherwise the library goes by the name, and refuses that of a format which it cannot write.
        if self.to.is_some() {
            options = options.format(self.format());
        }
        match self.max_shard_size {
            Some(bytes) => options.max_shard_size(bytes),
            None => options,
        }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let mut reader = model::open_and_warn(&args.model.path, &args.read_options())?;
    ensure!(
        !reader.tensors().is_empty() || reader.skipped().is_empty(),
        "{}: nothing is written, since no entry of the input can be read",
        display_name(&args.output)
    );
    in_place::refuse_part(&reader, &args.output)?;
    model::refuse_placeholders(&reader, &display_name(&args.model.path))?;
    if args.is_to_folder() && !ztensor::is_url(&args.output) {
        return whole_folder::convert(args, &reader);
    }
    terminal::report_skipped(&reader);
    let _backup = match needs_backup(args, &reader)? {
        false => None,
        true => {
            let backup = Backup::keep(&args.output)?;
            // The new link counts as a change to the file that is open.
            reader = model::open(&args.model.path, &args.read_options())?;
            needs_backup(args, &reader)?;
            backup.confirm()?;
            Some(backup)
        }
    };
    check_archive(&reader)?;
    let tally = terminal::tally(&reader);
    let vectors = args.open_vectors(&reader)?;
    save(
        args,
        &args.copy_of(&reader, vectors.as_ref())?,
        &args.output,
        &tally,
    )
}

/// Covers the members that say what the tensors are, too.
fn check_archive(reader: &Reader) -> Result<()> {
    let archive = reader.verify_archive();
    Ok(reader.check_unchanged().and(archive)?)
}

/// Writes one model, and says so. `tally` is what it holds, in words.
fn save(args: &Args, model: &Checkpoint, output: &Path, tally: &str) -> Result<()> {
    let bar = terminal::progress(model.byte_len());
    let shown = bar.downgrade();
    let progress = Progress::with_observer(move |progress| {
        if let Some(bar) = shown.upgrade() {
            bar.set_position(progress.done());
        }
    });
    let saved = args.save_options(progress).save(model, output)?;
    drop(bar);
    report(&saved, output, tally)
}

/// Refuses an output that would destroy part of the input, and says whether the input must be kept.
fn needs_backup(args: &Args, reader: &Reader) -> Result<bool> {
    if !reader.is_local() || !in_place::replaces_input(reader, &args.output)? {
        return Ok(false);
    }
    let options = args.save_options(Progress::new());
    let dropped = options.check(&args.copy_of(reader, None)?, &args.output)?;
    in_place::would_lose_more_than_tensors(
        reader,
        &args.output,
        !dropped.is_empty(),
        args.is_lossy(),
    )
}

fn report(saved: &Saved, output: &Path, tally: &str) -> Result<()> {
    for warning in &saved.warnings {
        terminal::report(format_args!("warning: {}: {warning}", output.display()));
    }
    let Some((path, shards)) = saved.paths.split_last() else {
        return Ok(());
    };
    // Standard output may be where the file itself went.
    if !path.is_file() || path.starts_with("/dev") && !path.starts_with("/dev/shm") {
        return Ok(());
    }
    let shards = match shards.len() {
        0 => String::new(),
        count => format!(", in {}", terminal::count(count as u64, "shard")),
    };
    let (path, size) = (terminal::escape(path.display()), HumanBytes(saved.bytes));
    terminal::print(|out| writeln!(out, "{path}: wrote {tally}, {size}{shards}"))
}
