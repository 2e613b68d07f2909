//! Judges by their names which of a folder's files may be its model, and in what order.

use std::collections::BTreeSet;

use super::pointers::LATEST;
use super::ranks::{self, Ranks};
use super::series::{self, Series};
use crate::formats::name::{SAVED_MODEL, TENSORFLOW_STATE, is_zarr_document, tensorflow_prefix};
use crate::formats::{PARSERS, Parser};

/// Hugging Face folders often hold one model in several formats, beside a trainer's files. Its
/// libraries take the first of these.
const USUAL_NAMES: &[(&str, &str)] = &[
    ("model", "safetensors"),
    ("model", "zt"),
    ("diffusion_pytorch_model", "safetensors"),
    ("diffusion_pytorch_model", "zt"),
    ("adapter_model", "safetensors"),
    ("adapter_model", "zt"),
    ("pytorch_model", "bin"),
    ("diffusion_pytorch_model", "bin"),
    ("adapter_model", "bin"),
];
/// What the trainers of transformers and accelerate save beside a model, with a rank's number or
/// without. The first kind has tensors of its own.
const TRAINER_STATE: &[&str] = &["optimizer", "rng_state", "random_states"];
const TRAINER_SETTINGS: &[&str] = &["training_args", "scheduler", "scaler", "sampler"];
/// Formats that users of Keras and TensorFlow keep a training history or data in.
const ARRAYS: &[&str] = &["pkl", "pickle", "npy", "npz"];
/// Formats that usually hold a preprocessor or an export, where there is another model.
const SECONDARY: &[&str] = &["joblib", "pt2", "nemo"];
const COMPRESSED: &[&str] = &["gz", "z", "bz2", "xz", "lzma", "lz4", "zst", "tar", "tgz"];
/// Weights that never open by themselves.
const OTHER_WEIGHTS: &[&str] = &[
    "caffemodel",
    "distcp",
    "ggml",
    "mlmodel",
    "onnx_data",
    "ot",
    "pdiparams",
    "pdparams",
    "tflite",
];
/// How the extension of a TensorFlow checkpoint's files starts, as in `.data-00000-of-00001`.
const TENSORFLOW_DATA: &str = "data-";

/// What opens a distributed checkpoint. Ranks that save without talking to each other each have one.
pub(super) const METADATA: [&str; 2] = [".metadata", "__0.metadata"];

pub(super) enum Candidate<'a> {
    File(&'a str),
    Index(&'a str),
    Series(Series<'a>),
    Ranks(Ranks<'a>),
    /// The sub-folder that the file `latest` names.
    Latest,
}

/// The first of these that has tensors is the model.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Usual {
        is_variant: bool,
        position: usize,
        form: Form,
    },
    Distributed,
    InParts,
    Latest,
    Index,
    Other,
    TensorFlow,
    Secondary,
    /// A part of a TensorFlow checkpoint, which is opened only to name what is missing.
    Stray,
}

/// The forms of one model, in the order that they are tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    File,
    Index,
    Series,
    BrokenSeries,
}

impl Candidate<'_> {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::File(name) | Self::Index(name) => name,
            Self::Series(series) => series.present().next().unwrap_or_default(),
            Self::Ranks(ranks) => ranks.names().next().unwrap_or_default(),
            Self::Latest => LATEST,
        }
    }

    fn rank(&self, has_data_arrays: bool) -> Rank {
        let (name, form) = match self {
            Self::File(name) => (name.to_string(), Form::File),
            Self::Index(name) => (name.replace(".index", "").replace(".json", ""), Form::Index),
            Self::Series(it) if it.missing().is_none() => (it.plain_name(), Form::Series),
            Self::Series(it) => (it.plain_name(), Form::BrokenSeries),
            Self::Ranks(ranks) if ranks.is_certain() => return Rank::InParts,
            Self::Ranks(_) => return Rank::Other,
            Self::Latest => return Rank::Latest,
        };
        // A variant adds a word, before the extension or, in the name of an index, after it.
        let name = name.to_ascii_lowercase();
        let words = Vec::from_iter(name.split('.'));
        let extensions = match form {
            Form::Index => &words[1..],
            _ => &words[words.len() - 1..],
        };
        let is_usual =
            |(stem, ending): &(&str, &str)| words[0] == *stem && extensions.contains(ending);
        let ends_in = |endings: &[&str]| endings.contains(&words[words.len() - 1]);
        match USUAL_NAMES.iter().position(is_usual) {
            Some(position) => Rank::Usual {
                is_variant: words.len() > 2,
                position,
                form,
            },
            None if form == Form::Index => Rank::Index,
            None if has_data_arrays && ends_in(ARRAYS)
                || ends_in(SECONDARY)
                || ends_in(COMPRESSED) =>
            {
                Rank::Secondary
            }
            None => Rank::Other,
        }
    }
}

/// The candidates among the files, best first.
pub(super) fn among<'a>(files: &[&'a str], has_latest: bool) -> Vec<(Rank, Candidate<'a>)> {
    let visible = || files.iter().copied().filter(|name| !name.starts_with('.'));
    let (by_rank, others) = Ranks::among(visible().filter(|name| may_be_model(name)));
    let (series, singles) = Series::among(others.into_iter());
    let tensorflow = tensorflow(&Vec::from_iter(visible()));
    let has_data_arrays = visible().any(|name| extension(name) == "keras")
        || tensorflow.iter().any(|(rank, _)| *rank == Rank::TensorFlow);
    let found = (singles.into_iter().map(Candidate::File))
        .chain(
            visible()
                .filter(|name| is_index(name))
                .map(Candidate::Index),
        )
        .chain(series.into_iter().map(Candidate::Series))
        .chain(by_rank.into_iter().map(Candidate::Ranks))
        .chain(has_latest.then_some(Candidate::Latest));
    let mut ranked = Vec::from_iter(found.map(|it| (it.rank(has_data_arrays), it)));

    // Data without its metadata is an incomplete checkpoint, and is reported as one.
    let metadata = METADATA
        .into_iter()
        .find(|name| files.contains(name))
        .or(visible()
            .any(|name| extension(name) == "distcp")
            .then_some(".metadata"));
    ranked.extend(metadata.map(|name| (Rank::Distributed, Candidate::File(name))));
    ranked.extend((tensorflow.into_iter()).map(|(rank, name)| (rank, Candidate::File(name))));
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked
}

/// The files that stand for TensorFlow's checkpoints.
fn tensorflow<'a>(files: &[&'a str]) -> Vec<(Rank, &'a str)> {
    let names = || files.iter().copied();
    let with_data = BTreeSet::from_iter(names().filter_map(tensorflow_prefix));
    let with_index = BTreeSet::from_iter(names().filter_map(|it| it.strip_suffix(".index")));
    let is_whole = |it: &&str| (it.strip_suffix(".index")).is_some_and(|it| with_data.contains(it));
    let state = names().find(|it| *it == TENSORFLOW_STATE && !with_index.is_empty());
    let (rank, found) = match (names().find(|it| SAVED_MODEL.contains(it)), state) {
        (Some(saved_model), _) => (Rank::TensorFlow, vec![saved_model]),
        _ if with_data.is_disjoint(&with_index) => {
            let data = names().find(|it| tensorflow_prefix(it).is_some());
            (Rank::Stray, Vec::from_iter(state.or(data)))
        }
        // It names the last of several.
        (_, Some(state)) if with_data.union(&with_index).count() > 1 => {
            (Rank::TensorFlow, vec![state])
        }
        _ => (Rank::TensorFlow, names().filter(is_whole).collect()),
    };
    let found = found.into_iter().filter(|_| cfg!(feature = "tensorflow"));
    found.map(|name| (rank, name)).collect()
}

pub(crate) fn may_be_model(name: &str) -> bool {
    has_readable_extension(name)
        && !is_one_of(name, TRAINER_STATE)
        && !is_one_of(name, TRAINER_SETTINGS)
}

/// Whether the name shows that the file's model needs other files too.
pub(crate) fn is_one_of_several(name: &str) -> bool {
    let extension = extension(name);
    ["distcp", "onnx_data"].contains(&&*extension)
        || extension.starts_with(TENSORFLOW_DATA)
        || is_zarr_document(name)
        || ranks::is_of_one_rank(name)
        || has_readable_extension(name) && series::is_numbered(name)
}

/// Whether a file that is left unopened is worth a word.
pub(crate) fn may_hold_weights(name: &str) -> bool {
    let extension = extension(name);
    let is_weights = has_readable_extension(name)
        || OTHER_WEIGHTS.contains(&&*extension)
        || extension.starts_with(TENSORFLOW_DATA);
    is_weights && !name.starts_with('.') && !is_one_of(name, TRAINER_SETTINGS)
}

pub(crate) fn has_readable_extension(name: &str) -> bool {
    let extension = extension(name);
    let is_named = |parser: &Parser| parser.extensions.contains(&&*extension);
    extension == "nemo" || PARSERS.iter().any(is_named)
}

fn is_index(name: &str) -> bool {
    name.ends_with(".weights.json") || name.ends_with(".json") && name.contains(".index.")
}

fn is_one_of(name: &str, stems: &[&str]) -> bool {
    let stem = name.rsplit_once('.').unwrap_or_default().0;
    let unnumbered = stem.trim_end_matches(|it: char| it.is_ascii_digit() || it == '_');
    // Trainers save with torch or pickle. In another format, `sampler` is someone's model.
    stems.contains(&unnumbered) && ["pt", "pth", "bin", "pkl"].contains(&&*extension(name))
}

/// In lower case. That of `a.pkl.gz` is `pkl`.
fn extension(name: &str) -> String {
    let mut endings = name.rsplit('.').map(str::to_ascii_lowercase);
    endings.next_back();
    let found = endings.find(|ending| !COMPRESSED.contains(&ending.as_str()));
    found.unwrap_or_default()
}
