//! The arguments that say which model to open, and how much it may ask for.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ztensor::{FileFormat, Limits, ReadOptions, Reader, Skipped, display_name};

use crate::terminal;

#[derive(clap::Args)]
pub struct Model {
    /// A tensor file, a shard index or a model's folder, by path or URL (https://, s3://, hf://)
    pub path: PathBuf,

    #[command(flatten)]
    pub limits: LimitArgs,
}

#[derive(clap::Args)]
pub struct LimitArgs {
    /// Change a limit on what a file may ask for, as in `rank=128`; may be repeated
    #[arg(long = "limit", value_name = "NAME=NUMBER", value_parser = parse_limit)]
    changes: Vec<(Field, u64)>,
}

type Field = fn(&mut Limits) -> &mut u64;

const FIELDS: [(&str, Field); 7] = [
    ("header_bytes", |limits| &mut limits.header_bytes),
    ("tensor_count", |limits| &mut limits.tensor_count),
    ("rank", |limits| &mut limits.rank),
    ("nesting", |limits| &mut limits.nesting),
    ("pickle_memo", |limits| &mut limits.pickle_memo),
    ("decompressed_bytes", |limits| {
        &mut limits.decompressed_bytes
    }),
    ("expansion_bytes", |limits| &mut limits.expansion_bytes),
];

impl Model {
    pub fn open(&self) -> Result<Reader> {
        self.limits.open_and_warn(&self.path)
    }
}

impl LimitArgs {
    pub fn resolve(&self) -> Limits {
        let mut limits = Limits::default();
        for (field, value) in &self.changes {
            *field(&mut limits) = *value;
        }
        limits
    }

    pub fn options(&self) -> ReadOptions {
        ReadOptions::new().limits(self.resolve())
    }

    pub fn open_and_warn(&self, path: &Path) -> Result<Reader> {
        open_and_warn(path, &self.options())
    }
}

pub fn open(path: &Path, options: &ReadOptions) -> Result<Reader> {
    #[cfg(feature = "remote")]
    let reader = ztensor_remote::Client::from_env().open(path, options);
    #[cfg(not(feature = "remote"))]
    let reader = options.open(path);
    Ok(reader?)
}

pub fn open_and_warn(path: &Path, options: &ReadOptions) -> Result<Reader> {
    let reader = open(path, options)?;
    if reader.tensors().is_empty() {
        let (path, reason) = (display_name(path), why_empty(&reader));
        terminal::report(format_args!("warning: {path} has no tensors: {reason}"));
    }
    Ok(reader)
}

fn why_empty(reader: &Reader) -> String {
    if let Some(Skipped { name, reason, .. }) = reader.skipped().first() {
        return match reader.skipped().len() {
            1 => format!("its only entry, {name}, was skipped: {reason}"),
            count => format!("all {count} entries were skipped, such as {name}: {reason}"),
        };
    }
    let reason = match reader.file_format() {
        FileFormat::Onnx => {
            "its graph has neither initializers nor Constant nodes, so any weights are its inputs, \
             as after an export with `export_params=False`"
        }
        FileFormat::Gguf => "it holds only metadata, such as a tokenizer's vocabulary",
        FileFormat::Torch | FileFormat::Pickle => {
            "it holds only other Python objects, such as settings or a training history"
        }
        FileFormat::Flax => "it holds no arrays of Flax, only other msgpack values",
        FileFormat::Zarr => "the store holds no arrays, only groups and attributes",
        FileFormat::Hdf5 => {
            "it holds no datasets, only groups and attributes, as when a model was saved before \
             its weights were built"
        }
        _ => "it was saved with none",
    };
    reason.to_owned()
}

/// Refuses what a rank of ZeRO stage 3 saves of a module: each weight that the ranks have shared
/// out is an empty vector in it. Small ones may be whole, and other models have an empty one too.
pub fn refuse_placeholders(reader: &Reader, file: &str) -> Result<()> {
    let weights = || (reader.tensors().iter()).filter(|(name, _)| name.ends_with(".weight"));
    let empty = Vec::from_iter(weights().filter(|(_, it)| it.shape[..] == [0]));
    let matrices = weights().filter(|(_, it)| it.shape.len() > 1).count();
    match empty.first() {
        Some((name, _)) if empty.len() >= matrices => bail!(
            "{file}: the model is incomplete: {name:?} and most other weights are empty, as \
             when ZeRO stage 3 has not gathered them; use the folder of DeepSpeed's own checkpoint"
        ),
        _ => Ok(()),
    }
}

fn parse_limit(text: &str) -> Result<(Field, u64), String> {
    let (name, number) = text.split_once('=').ok_or("expected NAME=NUMBER")?;
    let Some((_, field)) = FIELDS.iter().find(|(known, _)| *known == name) else {
        return Err(format!(
            "the limits are {}",
            FIELDS.map(|(known, _)| known).join(", ")
        ));
    };
    Ok((*field, number.parse().map_err(|error| format!("{error}"))?))
}

/// Bytes that all tensors take once read.
pub fn byte_len(reader: &Reader) -> u64 {
    reader
        .tensors()
        .iter()
        .fold(0, |sum, (_, object)| sum.saturating_add(object.byte_len()))
}
