//! `zt verify`

mod finite;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use indicatif::HumanBytes;
use ztensor::{Error, FileFormat, Format, Object, Reader, display_name};

use crate::folder::Folder;
use crate::model::{self, LimitArgs};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Tensor files, shard indexes or models' folders, by path or URL (https://, s3://, hf://)
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Also fail a tensor that holds NaN or infinity
    #[arg(long)]
    finite: bool,

    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(args: &Args) -> ExitCode {
    let verdicts = args.paths.iter().map(|path| verify_path(args, path));
    let failures = verdicts.filter_map(Result::err);
    let failed = failures.map(|error| terminal::report_error(&error)).count();
    if failed > 0 && args.paths.len() > 1 {
        let all = args.paths.len();
        terminal::report(format_args!("error: {failed} of {all} models failed"));
    }
    ExitCode::from(u8::from(failed > 0))
}

fn verify_path(args: &Args, path: &Path) -> Result<()> {
    let (reader, name) = (args.limits.open_and_warn(path)?, display_name(path));
    let verdict = match Folder::of(path, &reader)? {
        Some(folder) => verify_folder(args, &folder, &reader, &name)?,
        None => {
            terminal::report_skipped(&reader);
            verify_file(args, &reader, &name)?
        }
    };
    terminal::print(|out| writeln!(out, "{}: ok: {verdict}", terminal::escape(name)))
}

/// A folder is sound only if the tensor files beside its model are too, such as an optimizer's.
fn verify_folder(args: &Args, folder: &Folder, model: &Reader, name: &str) -> Result<String> {
    let files = match folder.files() {
        // A web server lists nothing, so the model is all that is known of its folder.
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Vec::new(),
        listed => listed?,
    };
    let named = BTreeSet::from_iter(model.skipped().iter().map(|it| folder.root.join(&it.name)));
    let is_entry = |name: &str| files.binary_search(&folder.root.join(name)).is_err();
    terminal::report_some_skipped(model, is_entry);
    let mut verdict = verify_model(args, model, name)?;
    // Each file of a folder may have a format of its own, so only a doubtful one is opened alone.
    for file in model
        .paths()
        .filter(|it| !model.file_format().suits_name(it))
    {
        if let Ok(alone) = folder.open_model(file, &args.limits.options()) {
            check_name(&alone, file, &folder.describe(file))?;
        }
    }

    let mut seen = BTreeSet::from_iter(model.paths().map(Path::to_owned));
    let (mut sound, mut unchecked, mut damaged) = (0, 0, 0);
    for file in &files {
        let ending = Path::new("_").with_extension(file.extension().unwrap_or_default());
        let is_hidden = (file.file_name()).is_some_and(|it| it.as_encoded_bytes()[0] == b'.');
        let is_tensor_file = FileFormat::from_name(ending).is_some() || named.contains(file);
        if !is_tensor_file || is_hidden || seen.contains(file) {
            continue;
        }
        let verified = match folder.open_model(file, &args.limits.options()) {
            Err(Error::Unsupported(_))
                if let Ok(rank) =
                    folder.open_model(file, &args.limits.options().admit_one_rank(true)) =>
            {
                rank.verify_archive().map_err(Into::into)
            }
            Err(error) if is_of_another_kind(file, &error) => {
                terminal::report(format_args!("warning: not checked: {error}"));
                unchecked += 1;
                continue;
            }
            Err(error) => Err(error.into()),
            Ok(reader) => {
                seen.extend(reader.paths().map(Path::to_owned));
                verify_file(args, &reader, &folder.describe(file)).map(drop)
            }
        };
        match verified.inspect_err(terminal::report_error) {
            Ok(()) => sound += 1,
            Err(_) => damaged += 1,
        }
    }
    let others = |count| terminal::count(count, "other tensor file");
    ensure!(
        damaged == 0,
        "{name}: the model is sound, but {} failed",
        others(damaged)
    );
    if sound > 0 {
        verdict += &format!("; {} ok", others(sound));
    }
    if unchecked > 0 {
        verdict += &format!("; {} not checked", terminal::count(unchecked, "file"));
    }
    Ok(verdict)
}

/// Whether a file that does not open may be sound. One that is cut off, blank or a failed download is not.
fn is_of_another_kind(file: &Path, error: &Error) -> bool {
    let Error::InvalidMagicNumber { found, .. } = error else {
        return matches!(error, Error::Unsupported(_));
    };
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    let only_for_tensors = [
        "zt",
        "safetensors",
        "gguf",
        "pt",
        "pth",
        "npy",
        "npz",
        "pkl",
    ];
    let is_placeholder = found.len() < 8
        || found.iter().all(|&byte| byte == 0)
        || [&b"version "[..], b"<"]
            .iter()
            .any(|it| found.starts_with(it));
    !is_placeholder && !only_for_tensors.iter().any(|&it| extension == it)
}

fn verify_file(args: &Args, reader: &Reader, name: &str) -> Result<String> {
    // The files that a model starts from are its index and its shards, or it and its external data.
    if let Some(first) = reader.paths().next() {
        check_name(reader, first, name)?;
    }
    verify_model(args, reader, name)
}

fn check_name(reader: &Reader, file: &Path, name: &str) -> Result<()> {
    let format = reader.file_format();
    match FileFormat::from_name(file).filter(|_| !format.suits_name(file)) {
        Some(named) => bail!(
            "{name}: the name is that of {named} files, but this one holds {format}, \
             so other programs cannot read it; rename it or convert it"
        ),
        None => Ok(()),
    }
}

/// Gives what there is to say of a model that is sound.
fn verify_model(args: &Args, reader: &Reader, path: &str) -> Result<String> {
    model::refuse_placeholders(reader, path)?;
    let (total, count) = (model::byte_len(reader), reader.tensors().len());
    let progress = terminal::progress(total);
    let mut failed = 0;
    if !reader.is_local() {
        // Fetches the members side by side. A damaged one shows again below, with its tensors.
        let _ = reader.verify_archive();
    }
    // Goes on after a failure, so that one run shows how much is lost.
    for (name, object) in reader.tensors().iter() {
        let verify = || {
            if !args.finite || !finite::check(reader, name, object, path)? {
                reader.verify(name)?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = verify() {
            // A server that has failed would keep every further tensor waiting as long.
            match (error.downcast_ref(), reader.is_local()) {
                (Some(Error::Changed { .. }), _) | (Some(Error::Io(_)), false) => {
                    return Err(error);
                }
                _ => progress.suspend(|| terminal::report_error(&error)),
            }
            failed += 1;
        }
        progress.inc(object.byte_len());
    }
    reader.check_unchanged()?;
    let fault = if args.finite {
        "are damaged or not finite"
    } else {
        "cannot be read"
    };
    ensure!(failed == 0, "{path}: {failed} of {count} tensors {fault}");
    reader.verify_archive()?;

    let objects = || reader.tensors().iter().map(|(_, object)| object);
    let summed = objects().filter(|object| has_checksum(object)).count();
    let checksums = match reader.file_format() {
        FileFormat::Torch
        | FileFormat::Npz
        | FileFormat::Hdf5
        | FileFormat::Zarr
        | FileFormat::TensorFlow => "any stored checksums match".to_owned(),
        FileFormat::Onnx => {
            "any checksums of external data match; other changes would go unnoticed".to_owned()
        }
        _ if summed == 0 => {
            "no checksums are stored, so changed values would go unnoticed".to_owned()
        }
        _ => format!("{summed} with checksums, which match"),
    };
    let finite = match objects()
        .filter(|it| matches!(it.format, Format::Ggml(_)))
        .count()
    {
        _ if !args.finite => String::new(),
        0 => "; all values are finite".to_owned(),
        blocks => format!("; values are finite, but {blocks} of quantized blocks are not decoded"),
    };
    let (tally, size) = (terminal::tally(reader), HumanBytes(total));
    Ok(format!("{tally}, {size}; {checksums}{finite}"))
}

fn has_checksum(object: &Object) -> bool {
    object
        .components
        .iter()
        .all(|(_, component)| component.checksum().is_some())
}
