//! Finds the model in a folder.

use std::collections::BTreeSet;
use std::path::Path;

use super::parse_shard;
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::{FileFormat, PARSERS, parse_file, parse_model};

const INDEX_SUFFIX: &str = ".index.json";
/// Hugging Face folders often hold one model in several formats, beside a trainer's files. Its
/// libraries take the first of these, or its index.
const USUAL_NAMES: &[&str] = &[
    "model.safetensors",
    "diffusion_pytorch_model.safetensors",
    "adapter_model.safetensors",
    "pytorch_model.bin",
    "diffusion_pytorch_model.bin",
    "adapter_model.bin",
];
const MAX_LISTED: usize = 8;

pub(crate) fn parse_folder(folder: &Path, builder: &mut Builder) -> Outcome<FileFormat> {
    let files: BTreeSet<_> = (builder.files.list(folder)?.into_iter())
        .filter(|entry| entry.size.is_some() && !entry.name.starts_with('.'))
        .map(|entry| entry.name)
        .collect();
    let chosen = choose(&files)?;
    let input = builder.files.open(&folder.join(chosen))?;
    let Some(series) = Series::of(chosen) else {
        return parse_model(&input, builder);
    };
    // No index came with these shards, but their names say how many there are.
    let members = files
        .iter()
        .filter(|name| Series::of(name).is_some_and(|other| other.member(1) == series.member(1)));
    builder.files.prefetch_files(folder, members);
    let first = builder.open_beside(&input, &series.member(1))?;
    let format = parse_file(&first, builder)?;
    // The first file of a split GGUF model has brought in the others.
    if format != FileFormat::Gguf {
        for number in 2..=series.count {
            parse_shard(&input, &series.member(number), builder)?;
        }
    }
    Ok(format)
}

fn choose(files: &BTreeSet<String>) -> Outcome<&str> {
    let usual = USUAL_NAMES.iter().find_map(|name| {
        files
            .get(*name)
            .or(files.get(&format!("{name}{INDEX_SUFFIX}")))
    });
    if let Some(name) = usual.or(files.first().filter(|_| files.len() == 1)) {
        return Ok(name);
    }
    let names = || files.iter().map(String::as_str);
    let mut models = Vec::from_iter(names().filter(|name| name.ends_with(INDEX_SUFFIX)));
    if models.is_empty() {
        let mut seen = BTreeSet::new();
        let is_new =
            |name: &&str| Series::of(name).is_none_or(|series| seen.insert(series.member(1)));
        models.extend(
            names()
                .filter(|name| has_model_extension(name))
                .filter(is_new),
        );
    }
    match models[..] {
        [only] => Ok(only),
        [] => Err(Fault::malformed(
            "this folder holds no tensor file and no shard index",
        )),
        _ => Err(Fault::malformed(format_args!(
            "this folder holds {} models, such as {:?}; open one of them",
            models.len(),
            &models[..models.len().min(MAX_LISTED)],
        ))),
    }
}

fn has_model_extension(name: &str) -> bool {
    let extension = name
        .rsplit_once('.')
        .unwrap_or_default()
        .1
        .to_ascii_lowercase();
    PARSERS
        .iter()
        .any(|parser| parser.extensions.contains(&extension.as_str()))
}

/// Files with names such as `model-00001-of-00003.safetensors`.
struct Series<'a> {
    stem: &'a str,
    digits: usize,
    count: u32,
    /// From the count on.
    ending: &'a str,
}

impl<'a> Series<'a> {
    fn of(name: &'a str) -> Option<Self> {
        let (start, ending) = name.rsplit_once("-of-")?;
        let (stem, number) = start.rsplit_once('-')?;
        let count = ending.split_once('.')?.0.parse().ok()?;
        let is_member = (1..=count).contains(&number.parse().ok()?);
        is_member.then_some(Self {
            stem,
            digits: number.len(),
            count,
            ending,
        })
    }

    fn member(&self, number: u32) -> String {
        let Self {
            stem,
            digits,
            ending,
            ..
        } = self;
        format!("{stem}-{number:0digits$}-of-{ending}")
    }
}
