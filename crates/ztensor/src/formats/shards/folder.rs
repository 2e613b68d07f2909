//! Finds the model in a folder.

use std::path::{Path, PathBuf};

use super::candidates::{self, Candidate, Rank};
use super::series::Series;
use super::{index, modules, pointers};
use crate::catalog::{Builder, Contents};
use crate::fault::{Cause, Fault, Outcome};
use crate::formats::name::is_zarr_document;
use crate::formats::{FileFormat, HEAD_LEN, diagnose, parse_file, parse_model};
use crate::source::{Input, SourceEntry};
use crate::{Attributes, Error, Value};

/// Names in one message.
const MAX_LISTED: usize = 8;
/// How far below a model's folder other weights are looked for.
const MAX_DEPTH: usize = 2;
/// A sub-folder with more files than this is named once, since it is probably a data set.
const MAX_SKIPPED_IN_FOLDER: usize = 64;

pub(super) struct Folder {
    pub(super) path: PathBuf,
    entries: Vec<SourceEntry>,
}

pub(crate) fn parse_folder(path: &Path, builder: &mut Builder) -> Outcome<FileFormat> {
    let folder = Folder::list(path.to_owned(), builder)?;
    let folder = pointers::snapshot(&folder, builder)?.unwrap_or(folder);
    if folder.is_unzipped_torch() {
        return Err(Fault::unsupported(diagnose::UNZIPPED_TORCH));
    }
    let format = match modules::parse(&folder, builder)? {
        Some(format) => format,
        #[cfg(feature = "zarr")]
        None if folder.opens_as_zarr(builder) => {
            crate::formats::zarr::parse_folder(&folder.path, builder)?
        }
        None => match folder.parse_model(folder.candidates(), builder)? {
            Some((format, contents)) => builder.absorb(contents, "").map(|()| format)?,
            None => return Err(folder.no_model(builder)),
        },
    };
    for name in folder.unopened(MAX_DEPTH, format == FileFormat::Zarr, builder) {
        builder.skip(
            &name,
            "it is not part of the model that the folder opens as",
        )?;
    }
    Ok(format)
}

impl Folder {
    pub(super) fn list(path: PathBuf, builder: &Builder) -> Outcome<Self> {
        let entries = builder.files.list(&path)?;
        Ok(Self { path, entries })
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &str> {
        let files = self.entries.iter().filter(|entry| entry.size.is_some());
        files.map(|entry| &*entry.name)
    }

    pub(super) fn folders(&self) -> impl Iterator<Item = &str> {
        let folders = self.entries.iter().filter(|entry| entry.size.is_none());
        folders
            .map(|entry| &*entry.name)
            .filter(|name| !name.starts_with('.'))
    }

    pub(super) fn has_file(&self, name: &str) -> bool {
        self.files().any(|file| file == name)
    }

    pub(super) fn open(&self, name: &str, builder: &mut Builder) -> Outcome<Input<'static>> {
        builder.files.open_below(&self.path, name)
    }

    /// The candidates by name, or else a file that is alone in the folder, whatever its name.
    fn candidates(&self) -> Vec<(Rank, Candidate<'_>)> {
        let named = self.named_candidates();
        let mut visible = self.files().filter(|name| !name.starts_with('.'));
        match (visible.next(), visible.next()) {
            (Some(only), None) if named.is_empty() && !only.ends_with(".json") => {
                vec![(Rank::Other, Candidate::File(only))]
            }
            _ => named,
        }
    }

    pub(super) fn named_candidates(&self) -> Vec<(Rank, Candidate<'_>)> {
        let is_latest = |entry: &SourceEntry| {
            entry.name == pointers::LATEST && entry.size.is_some_and(|it| it <= pointers::MAX_LEN)
        };
        let has_latest = self.entries.iter().any(is_latest);
        candidates::among(&Vec::from_iter(self.files()), has_latest)
    }

    /// Reads the best candidate that has tensors.
    pub(super) fn parse_model(
        &self,
        candidates: Vec<(Rank, Candidate)>,
        builder: &mut Builder,
    ) -> Outcome<Option<(FileFormat, Contents)>> {
        // Why a candidate was passed over. The first reason stands if no other has tensors.
        let mut passed_over: Vec<(&str, Fault)> = Vec::new();
        let mut has_stale_index = false;
        for equals in candidates.chunk_by(|a, b| a.0 == b.0) {
            let (mut models, mut companions) = (Vec::new(), Vec::new());
            for (rank, candidate) in equals {
                let (name, is_usual) = (candidate.name(), matches!(rank, Rank::Usual { .. }));
                // The index shows what kind of model is meant, and a stray file is not that.
                if has_stale_index && !is_usual && matches!(candidate, Candidate::File(_)) {
                    continue;
                }
                let parsed = builder.apart(|builder| {
                    let format = self.parse(candidate, builder)?;
                    Ok((format, is_companion(format, &builder.attributes)))
                });
                match parsed {
                    Ok((_, contents)) if contents.catalog.is_empty() => {
                        let reason = contents.skipped.first().map(|entry| {
                            let problem =
                                format!("no tensor of {name:?} can be read: {}", entry.reason);
                            (name, Fault::unsupported(problem))
                        });
                        passed_over.extend(reason);
                    }
                    Ok(((format, true), contents)) => companions.push((name, format, contents)),
                    // Which GGUF files are models is known only once all have been read.
                    Ok(((format, _), _)) if !models.is_empty() && format != FileFormat::Gguf => {
                        return Err(several_models(equals.iter().map(|(_, it)| it.name())));
                    }
                    Ok(((format, false), contents)) => models.push((name, format, contents)),
                    Err(fault) if self.is_stale(candidate, builder) => {
                        has_stale_index = true;
                        passed_over.push((name, fault));
                    }
                    // People delete the steps once they have the weights from them.
                    Err(fault)
                        if *rank == Rank::Latest
                            && pointers::latest_step(self, builder).is_err() =>
                    {
                        passed_over.push((name, fault));
                    }
                    Err(fault) if !is_usual && self.is_foreign(name, &fault, builder) => {
                        passed_over.push((name, fault));
                    }
                    Err(fault) => return Err(fault),
                }
            }
            if models.is_empty() {
                std::mem::swap(&mut models, &mut companions);
            }
            if models.len() > 1 {
                return Err(several_models(models.iter().map(|it| it.0)));
            }
            if let Some((_, format, mut contents)) = models.pop() {
                for (name, ..) in companions {
                    contents.skip(name, "it goes with the model, and is not a part of it");
                }
                for (name, fault) in passed_over {
                    contents.skip(name, fault);
                }
                return Ok(Some((format, contents)));
            }
        }
        passed_over
            .into_iter()
            .next()
            .map_or(Ok(None), |(_, fault)| Err(fault))
    }

    fn parse(&self, candidate: &Candidate, builder: &mut Builder) -> Outcome<FileFormat> {
        match candidate {
            Candidate::File(name) | Candidate::Index(name) => {
                parse_model(&self.open(name, builder)?, builder)
            }
            Candidate::Series(series) => self.parse_series(series, builder),
            Candidate::Ranks(ranks) => ranks.parse(self, builder),
            Candidate::Latest => {
                let step = pointers::latest_step(self, builder)?;
                let candidates = candidates::among(&Vec::from_iter(step.files()), false);
                let parsed = step.parse_model(candidates, builder);
                let parsed = parsed.and_then(|it| it.ok_or_else(|| step.no_model(builder)));
                let located = |fault: Fault| fault.in_file(&builder.files.describe(&step.path));
                let (format, contents) = parsed.map_err(located)?;
                builder.absorb(contents, "").map(|()| format)
            }
        }
    }

    /// No index came with these shards, but their names say how many there are.
    fn parse_series(&self, series: &Series, builder: &mut Builder) -> Outcome<FileFormat> {
        if let Some(missing) = series.missing() {
            self.open(&missing, builder)?;
        }
        if let Some(last) = series.possibly_missing() {
            let reason = "a series that counts from 0 may end with this file, so it may be lost";
            builder.skip(&last, reason)?;
        }
        builder.files.prefetch_files(&self.path, series.present());
        let mut first = None;
        for name in series.present() {
            let shard = self.open(name, builder)?;
            // The first file of a split GGUF model brings in the others.
            let file = shard.extent(0, 0).file;
            let is_from_it = |(_, object): (_, &crate::Object)| object.main().extent.file == file;
            if first == Some(FileFormat::Gguf) && builder.catalog.iter().any(is_from_it) {
                break;
            }
            first = first.or(Some(parse_file(&shard, builder)?));
        }
        first.ok_or_else(|| Fault::malformed("the series is empty"))
    }

    /// Converters often copy the index of the model that they started from.
    fn is_stale(&self, candidate: &Candidate, builder: &mut Builder) -> bool {
        let Candidate::Index(name) = candidate else {
            return false;
        };
        let shards = self
            .open(name, builder)
            .and_then(|input| index::shard_names(&input, &builder.limits));
        let is_absent = |shard: &String| !shard.contains('/') && !self.has_file(shard);
        shards.is_ok_and(|shards| !shards.is_empty() && shards.iter().all(is_absent))
    }

    /// Whether a file only shares an extension with a tensor format. A failed download does more.
    fn is_foreign(&self, name: &str, fault: &Fault, builder: &mut Builder) -> bool {
        let head = |input: Input| input.read(0, input.len().min(HEAD_LEN), "its header");
        matches!(
            fault.cause(),
            Cause::Located(Error::InvalidMagicNumber { .. })
        ) && (self.open(name, builder).and_then(head))
            .is_ok_and(|head| diagnose::known_impostor(&head).is_none())
    }

    fn is_zarr(&self) -> bool {
        self.files().any(is_zarr_document)
    }

    /// Orbax and tensorstore write arrays side by side, with no group above them.
    #[cfg(feature = "zarr")]
    fn opens_as_zarr(&self, builder: &Builder) -> bool {
        let holds_zarr = |it: &Self| it.is_zarr() || it.below(builder).any(|(_, it)| it.is_zarr());
        self.is_zarr()
            || self.named_candidates().is_empty()
                && self.below(builder).any(|(_, it)| holds_zarr(&it))
    }

    fn is_unzipped_torch(&self) -> bool {
        let has_marker = ["version", "byteorder"].iter().any(|it| self.has_file(it));
        let has_pickle = self.has_file("data.pkl") || self.has_file("archive_format");
        has_pickle && has_marker && self.folders().any(|name| name == "data")
    }

    /// The files here and below that may hold weights, and that nothing has opened.
    fn unopened(&self, depth: usize, read_zarr: bool, builder: &Builder) -> Vec<String> {
        let is_open = |name: &str| builder.files.is_open(&self.path.join(name));
        // A rank that holds only copies leaves a file that the checkpoint does not need.
        let is_distributed = candidates::METADATA.into_iter().any(is_open);
        let is_used = |name: &str| is_open(name) || is_distributed && name.ends_with(".distcp");
        let is_left = |name: &&str| candidates::may_hold_weights(name) && !is_used(name);
        let mut names = Vec::from_iter(self.files().filter(is_left).map(str::to_owned));
        if depth == 0 {
            return names;
        }
        for (name, folder) in self.below(builder) {
            if folder.is_zarr() {
                names.extend((!read_zarr).then(|| format!("{name}/")));
                continue;
            }
            match folder.unopened(depth - 1, read_zarr, builder) {
                many if many.len() > MAX_SKIPPED_IN_FOLDER => names.push(format!("{name}/")),
                few => names.extend(few.iter().map(|file| format!("{name}/{file}"))),
            }
        }
        names
    }

    /// The sub-folders. One that cannot be listed is not the model's, so it does not stop it.
    fn below(&self, builder: &Builder) -> impl Iterator<Item = (&str, Self)> {
        self.folders()
            .filter_map(|name| Some((name, Self::list(self.path.join(name), builder).ok()?)))
    }

    pub(super) fn no_model(&self, builder: &Builder) -> Fault {
        if self.below(builder).any(|(_, it)| it.is_unzipped_torch()) {
            return Fault::unsupported(diagnose::UNZIPPED_TORCH);
        }
        let mut message =
            "this folder holds no weights: no tensor file and no shard index is a model".to_owned();
        let is_readable = |name: &&str| candidates::has_readable_extension(name);
        let seen = Vec::from_iter(self.files().filter(is_readable).take(MAX_LISTED));
        if !seen.is_empty() {
            message += &format!("; {seen:?} hold a trainer's state or no tensors");
        }
        let below = self.unopened(MAX_DEPTH, false, builder);
        if let Some(file) = below.iter().find(|name| name.contains('/')) {
            message += &format!("; to read {file:?}, open its own folder");
        }
        Fault::malformed(message)
    }
}

/// llama.cpp keeps a model's projector, adapters and importance matrix in GGUF files beside it.
fn is_companion(format: FileFormat, attributes: &Attributes) -> bool {
    let text = |key: &str| attributes.get(key).and_then(Value::as_str);
    let has_type = matches!(text("general.type"), Some("mmproj" | "adapter" | "imatrix"));
    // Projectors had no type at first.
    format == FileFormat::Gguf && (has_type || text("general.architecture") == Some("clip"))
}

pub(super) fn several_models<'a>(names: impl Iterator<Item = &'a str>) -> Fault {
    let names = Vec::from_iter(names);
    Fault::malformed(format_args!(
        "this folder holds {} models, such as {:?}; open one of them",
        names.len(),
        &names[..names.len().min(MAX_LISTED)],
    ))
}
