//! `zt convert`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use ztensor::{Checksum, Compression, FileFormat, Reader, WriteOptions};

use crate::model::{self, Model};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: Model,

    /// The file to write. It is replaced only once the new one is whole, so it may be the input
    #[arg(short, long, value_name = "OUT.zt")]
    output: PathBuf,

    /// Compress with zstd at this level: 3 is usual, 22 the highest, and below 0 the fastest
    #[arg(long, value_name = "LEVEL", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(-131_072..=22))]
    zstd: Option<i32>,

    /// Compress as byte planes, which suit floating-point weights. Upstream ztensor cannot read them
    #[arg(long, conflicts_with = "zstd")]
    planes: bool,

    /// The checksum to store for each tensor
    #[arg(long, value_enum, default_value_t = ChecksumName::Crc32c)]
    checksum: ChecksumName,

    /// Do not wait until the file is on disk
    #[arg(long)]
    no_sync: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ChecksumName {
    None,
    Crc32c,
    Sha256,
}

pub fn run(args: &Args) -> Result<()> {
    let compression = match args.zstd {
        Some(level) => Compression::Zstd(level),
        None if args.planes => Compression::Planes,
        None => Compression::Raw,
    };
    let checksum = match args.checksum {
        ChecksumName::None => Checksum::None,
        ChecksumName::Crc32c => Checksum::Crc32c,
        ChecksumName::Sha256 => Checksum::Sha256,
    };
    let reader = args.model.open()?;
    terminal::report_skipped(&reader);
    let output = terminal::escape(args.output.display());
    if is_input(&reader, &args.output) {
        ensure!(
            reader.skipped().is_empty(),
            "{output}: replacing it would lose the skipped entries; choose another output"
        );
        ensure!(
            reader.paths().count() == 1,
            "{output}: it is one of the model's several files; choose another output"
        );
        keep_original_if_it_holds_more(&reader, &args.output)?;
    }
    // Covers the members that say what the tensors are, too.
    reader.verify_archive()?;

    let progress = terminal::progress(model::byte_len(&reader));
    let mut writer = WriteOptions::new()
        .sync(!args.no_sync)
        .create(&args.output)?;
    writer.set_attributes(reader.attributes().clone())?;
    for (name, object) in reader.tensors().iter() {
        writer
            .add_from(&reader, name)?
            .compress(compression)
            .checksum(checksum)
            .write()?;
        progress.inc(object.byte_len());
    }
    let size = HumanBytes(writer.finish()?);
    drop(progress);
    // Standard output may be where the file itself went.
    if args.output.is_file() && !args.output.starts_with("/dev") {
        writeln!(
            io::stdout(),
            "{output}: wrote {}, {size}",
            terminal::tally(&reader)
        )?;
    }
    Ok(())
}

/// These formats hold things that are neither tensors nor metadata: a graph, an epoch, a config.
fn keep_original_if_it_holds_more(reader: &Reader, path: &Path) -> Result<()> {
    use FileFormat::{Hdf5, Onnx, Pickle, Torch};
    if !matches!(reader.file_format(), Torch | Pickle | Onnx | Hdf5) {
        return Ok(());
    }
    let backup = path.with_added_extension("orig");
    let name = terminal::escape(backup.display());
    std::fs::hard_link(path.canonicalize()?, &backup)
        .with_context(|| format!("{name}: cannot keep the original here; choose another output"))?;
    eprintln!("{name}: keeping the original, which may hold more than tensors");
    Ok(())
}

fn is_input(reader: &Reader, output: &Path) -> bool {
    let Ok(output) = output.canonicalize() else {
        return false;
    };
    reader
        .paths()
        .any(|input| input.canonicalize().is_ok_and(|input| input == output))
}
