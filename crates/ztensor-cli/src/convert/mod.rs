//! `zt convert`

mod in_place;

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use ztensor::{
    Checkpoint, Checksum, Compression, FileFormat, Progress, Reader, SaveOptions, Saved,
    WriteOptions,
};

use self::in_place::Backup;
use crate::model::Model;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: Model,

    /// The file to write. It is replaced only once the new one is whole, so it may be the input
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// The format to write [default: the one that OUT's extension names, or else zt]
    #[arg(long, value_enum, value_name = "FORMAT", ignore_case = true)]
    to: Option<Target>,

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
            None => SaveOptions::new().format_for(&self.output),
        }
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
        let write = WriteOptions::new()
            .sync(!self.no_sync)
            .limits(self.model.limits.resolve())
            .progress(progress);
        let options = SaveOptions::new()
            .format(self.format())
            .compress(compression)
            .checksum(checksum)
            .write_options(write);
        match self.max_shard_size {
            Some(bytes) => options.max_shard_size(bytes),
            None => options,
        }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let mut reader = args.model.open()?;
    terminal::report_skipped(&reader);
    let _backup = match needs_backup(args, &reader)? {
        false => None,
        true => {
            let backup = Backup::keep(&args.output)?;
            // The new link counts as a change to the file that is open.
            reader = args.model.limits.open(&args.model.path)?;
            needs_backup(args, &reader)?;
            backup.confirm()?;
            Some(backup)
        }
    };
    // Covers the members that say what the tensors are, too.
    let archive = reader.verify_archive();
    reader.check_unchanged().and(archive)?;

    let model = Checkpoint::from_reader(&reader);
    let bar = terminal::progress(model.byte_len());
    let shown = bar.downgrade();
    let progress = Progress::with_observer(move |progress| {
        if let Some(bar) = shown.upgrade() {
            bar.set_position(progress.done());
        }
    });
    let saved = args.save_options(progress).save(&model, &args.output)?;
    drop(bar);
    report(args, &reader, &saved)
}

/// Refuses an output that would destroy part of the input, and says whether the input must be kept.
fn needs_backup(args: &Args, reader: &Reader) -> Result<bool> {
    let sharded = args.max_shard_size.is_some();
    if !reader.is_local() || !in_place::replaces_input(reader, &args.output, sharded)? {
        return Ok(false);
    }
    let options = args.save_options(Progress::new());
    let dropped = options.check(&Checkpoint::from_reader(reader), &args.output)?;
    in_place::would_lose_more_than_tensors(reader, &args.output, !dropped.is_empty())
}

fn report(args: &Args, reader: &Reader, saved: &Saved) -> Result<()> {
    for warning in &saved.warnings {
        let output = args.output.display();
        terminal::report(format_args!("warning: {output}: {warning}"));
    }
    let Some((path, shards)) = saved.paths.split_last() else {
        return Ok(());
    };
    // Standard output may be where the file itself went.
    if !path.is_file() || path.starts_with("/dev") {
        return Ok(());
    }
    let shards = match shards.len() {
        0 => String::new(),
        count => format!(", in {}", terminal::count(count as u64, "shard")),
    };
    terminal::print(|out| {
        writeln!(
            out,
            "{}: wrote {}, {}{shards}",
            terminal::escape(path.display()),
            terminal::tally(reader),
            HumanBytes(saved.bytes)
        )
    })
}
