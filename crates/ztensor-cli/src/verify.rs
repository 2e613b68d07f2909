//! `zt verify`

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use ztensor::{FileFormat, Object};

use crate::model::{self, Model};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: Model,
}

pub fn run(args: &Args) -> Result<()> {
    let reader = args.model.open()?;
    terminal::report_skipped(&reader);
    let (total, count) = (model::byte_len(&reader), reader.tensors().len());
    let progress = terminal::progress(total);
    let mut damaged = 0;
    if !reader.is_local() {
        // Fetches the members side by side. A damaged one shows again below, with its tensors.
        let _ = reader.verify_archive();
    }
    // Goes on after a failure, so that one run shows how much is lost.
    for (name, object) in reader.tensors().iter() {
        if let Err(error) = reader.verify(name) {
            // A server that has failed would keep every further tensor waiting as long.
            if let (ztensor::Error::Io(_) | ztensor::Error::Changed { .. }, false) =
                (&error, reader.is_local())
            {
                return Err(error.into());
            }
            progress.suspend(|| terminal::report(format_args!("error: {error}")));
            damaged += 1;
        }
        progress.inc(object.byte_len());
    }
    reader.check_unchanged()?;
    let path = terminal::escape(ztensor::display_name(&args.model.path));
    ensure!(
        damaged == 0,
        "{path}: {damaged} of {count} tensors cannot be read"
    );
    reader.verify_archive()?;
    drop(progress);

    let summed = reader
        .tensors()
        .iter()
        .filter(|(_, object)| has_checksum(object))
        .count();
    let checksums = match reader.file_format() {
        FileFormat::Torch | FileFormat::Npz | FileFormat::Hdf5 | FileFormat::Zarr => {
            "any stored checksums match".to_owned()
        }
        _ if summed == 0 => {
            "no checksums are stored, so changed values would go unnoticed".to_owned()
        }
        _ => format!("{summed} with checksums, which match"),
    };
    let (tally, size) = (terminal::tally(&reader), HumanBytes(total));
    terminal::print(|out| writeln!(out, "{path}: ok: {tally}, {size}; {checksums}"))
}

fn has_checksum(object: &Object) -> bool {
    object
        .components
        .iter()
        .all(|(_, component)| component.checksum().is_some())
}
