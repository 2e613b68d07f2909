//! `zt info`

mod json;
mod table;
mod types;

use anyhow::Result;
use sha2::{Digest, Sha256};
use ztensor::{Object, Reader};

use crate::json::hex;
use crate::model::{self, Model};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: Model,

    /// Print one JSON object, with all metadata in full
    #[arg(long)]
    json: bool,

    /// Read every tensor, check stored checksums, and add the SHA-256 of its values
    #[arg(long)]
    sha256: bool,
}

/// One tensor, with a hash for each component if they were asked for.
struct Entry<'a> {
    name: &'a str,
    object: &'a Object,
    hashes: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let reader = args.model.open()?;
    let entry = |(name, object)| Entry {
        name,
        object,
        hashes: Vec::new(),
    };
    let mut entries = Vec::from_iter(reader.tensors().iter().map(entry));
    // Before any output, so that a damaged file prints nothing but its error.
    if args.sha256 {
        let hashed = reader
            .verify_archive()
            .and_then(|()| hash_all(&reader, &mut entries));
        reader.check_unchanged().and(hashed)?;
    }
    terminal::print(|out| match args.json {
        true => json::write(out, &reader, &entries),
        false => table::write(out, &args.model.path, &reader, &entries),
    })
}

fn hash_all(reader: &Reader, entries: &mut [Entry]) -> ztensor::Result<()> {
    let progress = terminal::progress(model::byte_len(reader));
    for Entry {
        name,
        object,
        hashes,
    } in entries
    {
        for (role, _) in object.components.iter() {
            let mut hasher = Sha256::new();
            reader.for_each_piece(name, role, |piece| {
                hasher.update(piece);
                progress.inc(piece.len() as u64);
                Ok::<_, ztensor::Error>(())
            })?;
            hashes.push(hex(&hasher.finalize()));
        }
    }
    Ok(())
}
