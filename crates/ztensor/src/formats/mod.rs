//! Formats turn header bytes into catalog entries. They decode data only where compression hides
//! a header or a size.

#[cfg(any(feature = "pickle", feature = "hdf5"))]
mod containers;
mod diagnose;
#[cfg(feature = "flax")]
mod flax;
#[cfg(feature = "gguf")]
pub(crate) mod gguf;
#[cfg(feature = "hdf5")]
mod hdf5;
mod name;
#[cfg(feature = "npz")]
mod numpy;
#[cfg(feature = "onnx")]
mod onnx;
#[cfg(any(feature = "pickle", feature = "safetensors"))]
mod parts;
#[cfg(feature = "pickle")]
mod pickled;
#[cfg(feature = "safetensors")]
pub(crate) mod safetensors;
#[cfg(any(feature = "pickle", feature = "flax"))]
mod scalar;
mod shards;
#[cfg(feature = "tensorflow")]
mod tensorflow;
#[cfg(feature = "zarr")]
mod zarr;
pub(crate) mod zt;

use std::io::ErrorKind::NotFound;
use std::path::Path;

use crate::catalog::Builder;
use crate::fault::{Cause, Outcome};
use crate::limits::Limit;
use crate::source::Input;
use crate::{Error, Result};

/// Bytes from the start of a file that detection sees.
const HEAD_LEN: u64 = 1024;

/// A kind of tensor file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileFormat {
    /// `.zt`, in any version.
    Zt,
    /// safetensors.
    SafeTensors,
    /// What torch writes: `torch.save`, TorchScript, `.pt2` and distributed checkpoints.
    Torch,
    /// A pickle or joblib file of numpy arrays or torch tensors.
    Pickle,
    /// One numpy array.
    Npy,
    /// A zip of numpy arrays.
    Npz,
    /// GGUF.
    Gguf,
    /// ONNX.
    Onnx,
    /// HDF5.
    Hdf5,
    /// Zarr 2 or 3.
    Zarr,
    /// The msgpack files of Flax.
    Flax,
    /// A TensorFlow checkpoint, also that of a SavedModel.
    TensorFlow,
}

impl FileFormat {
    /// The format whose files usually have the extension of `path`, in either letter case.
    pub(crate) fn named_by(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?.to_ascii_lowercase();
        let is_named = |parser: &&Parser| parser.extensions.contains(&extension.as_str());
        PARSERS.iter().find(is_named).map(|parser| parser.format)
    }
}

impl std::fmt::Display for FileFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Zt => "zt",
            Self::SafeTensors => "safetensors",
            Self::Torch => "torch",
            Self::Pickle => "pickle",
            Self::Npy => "npy",
            Self::Npz => "npz",
            Self::Gguf => "gguf",
            Self::Onnx => "onnx",
            Self::Hdf5 => "hdf5",
            Self::Zarr => "zarr",
            Self::Flax => "flax",
            Self::TensorFlow => "tensorflow",
        })
    }
}

/// How well content fits a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    No,
    /// The format has no magic number, or shares it. The extension breaks ties.
    Plausible,
    Certain,
}

/// What a format gives to the dispatch table.
pub(crate) struct Parser {
    pub(crate) format: FileFormat,
    /// In lower case, without the dot.
    pub(crate) extensions: &'static [&'static str],
    /// Judges a file by its first [`HEAD_LEN`] bytes, and by more if it must.
    pub(crate) sniff: fn(head: &[u8], input: &Input) -> Fit,
    pub(crate) parse: fn(&Input, &mut Builder) -> Outcome<()>,
}

/// The first that is certain wins, so formats that are cheap to recognise come first.
const PARSERS: &[Parser] = &[
    zt::PARSER,
    #[cfg(feature = "safetensors")]
    safetensors::PARSER,
    #[cfg(feature = "npz")]
    numpy::npy::PARSER,
    #[cfg(feature = "npz")]
    numpy::npz::PARSER,
    #[cfg(feature = "pickle")]
    pickled::torch::PARSER,
    #[cfg(feature = "pickle")]
    pickled::distributed::PARSER,
    #[cfg(feature = "pickle")]
    pickled::plain::PARSER,
    #[cfg(feature = "gguf")]
    gguf::PARSER,
    #[cfg(feature = "onnx")]
    onnx::PARSER,
    #[cfg(feature = "flax")]
    flax::PARSER,
    #[cfg(feature = "zarr")]
    zarr::PARSER,
    #[cfg(feature = "tensorflow")]
    tensorflow::PARSER,
    // Last, because it searches the file for a superblock.
    #[cfg(feature = "hdf5")]
    hdf5::PARSER,
];

/// Fills the catalog from a file, a shard index or a model's folder.
pub(crate) fn parse_path(path: &Path, builder: &mut Builder) -> Result<FileFormat> {
    let opened = builder.files.open_unless_folder(path).or_else(|fault| {
        let is_absent =
            matches!(fault.cause(), Cause::Located(Error::Io(it)) if it.kind() == NotFound);
        // A save with shards writes an index in place of the file that it was asked for, and so
        // does TensorFlow.
        let mut endings = ["index.json", "index"].into_iter().filter(|_| is_absent);
        let found = endings.find_map(|it| builder.files.open(&path.with_added_extension(it)).ok());
        found.map(Some).ok_or(fault)
    });
    let parsed = opened.and_then(|input| match input {
        Some(input) => parse_model(&input, builder)
            .and_then(|format| shards::note_other_slices(&input, builder).map(|()| format)),
        None => shards::parse_folder(path, builder),
    });
    parsed.map_err(|fault| fault.in_file(&builder.files.describe(path)))
}

/// Fills the catalog from a tensor file or a shard index.
fn parse_model(input: &Input, builder: &mut Builder) -> Outcome<FileFormat> {
    #[cfg(feature = "zarr")]
    if let Some(parsed) = (input.path()).and_then(|path| zarr::parse_document(path, builder)) {
        return parsed;
    }
    #[cfg(feature = "tensorflow")]
    if let Some(index) = tensorflow::index_for(input, builder)? {
        return Ok(parse_file(&index, builder)?);
    }
    if shards::is_json(&input.read(0, input.len().min(HEAD_LEN), "its header")?) {
        return Ok(
            shards::parse_index(input, builder).map_err(|fault| fault.in_file(&input.name()))?
        );
    }
    Ok(parse_file(input, builder)?)
}

/// Detects the format of one file and adds its tensors.
pub(crate) fn parse_file(input: &Input, builder: &mut Builder) -> Result<FileFormat> {
    parse_within(input, 0, builder).map_err(|fault| fault.in_file(&input.name()))
}

/// `depth` counts the containers around the file.
fn parse_within(input: &Input, depth: u64, builder: &mut Builder) -> Outcome<FileFormat> {
    builder.limits.check(Limit::Nesting, depth)?;
    let head = input.read(0, input.len().min(HEAD_LEN), "its header")?;
    // Before the parsers, since HDF5 would take the archive's first header for a user block.
    #[cfg(any(feature = "pickle", feature = "hdf5"))]
    if containers::is_tar(&head) {
        let inner = containers::tar_member(input, builder)?;
        return parse_within(&inner, depth + 1, builder);
    }
    let mut plausible = Vec::new();
    let certain = PARSERS.iter().find(|&parser| {
        let fit = (parser.sniff)(&head, input);
        plausible.extend((fit == Fit::Plausible).then_some(parser));
        fit == Fit::Certain
    });
    #[cfg(any(feature = "pickle", feature = "hdf5"))]
    if certain.is_none()
        && let Some(inner) = containers::open(&head, input, builder)?
    {
        return parse_within(&inner, depth + 1, builder);
    }
    let Some(parser) = certain.or_else(|| most_plausible(&plausible, &head, input)) else {
        return Err(Error::InvalidMagicNumber {
            file: input.name(),
            found: head.iter().copied().take(8).collect(),
            looks_like: diagnose::looks_like(&head),
        }
        .into());
    };
    (parser.parse)(input, builder)?;
    Ok(parser.format)
}

fn most_plausible(
    plausible: &[&'static Parser],
    head: &[u8],
    input: &Input,
) -> Option<&'static Parser> {
    if diagnose::known_impostor(head).is_some() {
        return None;
    }
    let by_name = input.path().and_then(FileFormat::named_by);
    let named = plausible.iter().find(|it| Some(it.format) == by_name);
    named.or(plausible.first()).copied()
}
