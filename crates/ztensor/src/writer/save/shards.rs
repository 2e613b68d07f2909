//! Replaces a model with shards and an index, so that a kill leaves the old model or the new one.
//!
//! The new shards count only once the index, which is renamed last, lists them. Only then do the old
//! model's files go. No later save takes their names, so a loader that has read an index finds the
//! shards of that save or none.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Job, Saved};
use crate::fault::Outcome;
use crate::platform;
use crate::writer::FileSink;
use crate::writer::destination::{self, ends_like_a_folder, folder_of};
use crate::writer::layout::Shards;
use crate::writer::publish::{Draft, Storage, create_new};
use crate::writer::temporary::Temporary;

const INDEX_SUFFIX: &str = ".index.json";
/// A shard without a name vanishes with the process, but keeps a file open until it gets one.
const MAX_UNNAMED: usize = 64;

pub(super) fn index_path(path: &Path) -> PathBuf {
    path.with_added_extension(&INDEX_SUFFIX[1..])
}

/// A model opens by this name, so a program may well save it there again.
pub(super) fn is_index_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let name = name.to_string_lossy().to_lowercase();
    name.contains(".index.") && name.ends_with(".json")
}

pub(super) fn save(job: &Job, shards: &Shards, path: &Path, saved: &mut Saved) -> Outcome<()> {
    check_destination(path)?;
    let model = Model::at(path, job.options.sync)?;
    fs::create_dir_all(&model.folder)?;
    let storage = Storage::of(&model.folder)?;
    let choose_names = || {
        let names = model.unused_shards(shards.files.len());
        model.note_shards(&names).map(|list| (names, list))
    };
    // As late as possible, since another process may be saving here too.
    let early = (storage == Storage::Objects)
        .then(choose_names)
        .transpose()?;

    // The new files take the permissions of the model that they replace.
    let is_one_file = path.is_file() && !path.is_symlink();
    let like = if is_one_file { path } else { &model.index };
    let mut drafts = Vec::new();
    for (at, layout) in shards.files.iter().enumerate() {
        let own = early
            .as_ref()
            .map(|(names, _)| model.folder.join(&names[at]));
        let (mut draft, bytes) =
            job.draft(&**layout, own.as_deref().unwrap_or(like), Some(storage))?;
        if drafts.len() >= MAX_UNNAMED {
            draft.close()?;
        }
        drafts.push(draft);
        saved.bytes += bytes;
    }
    let (names, _list) = early.map_or_else(choose_names, Ok)?;
    let old_shards = listed_in(&model.index);
    let text = (shards.index)(&names);
    let mut sink = FileSink::new(Draft::begin_on(&model.index, Some(storage))?, job.options);
    sink.write_all(text.as_bytes())?;
    let index_draft = sink.complete()?;
    job.last_check()?;

    // These remove their files again if the index does not follow.
    let mut placed = Vec::new();
    for (draft, name) in drafts.into_iter().zip(&names) {
        draft.publish_new(&model.folder.join(name))?;
        placed.push(TempPath::try_from_path(model.folder.join(name))?);
    }
    model.sync_folder()?;
    let published = index_draft.publish(false);
    // Without a rename, a failure may have cost the old index, and left a spare of the new one.
    let is_needed = published.is_ok() || storage == Storage::Objects && !model.index.exists();
    placed
        .iter_mut()
        .for_each(|it| it.disable_cleanup(is_needed));
    published?;
    model.sync_folder()?;

    // Loaders prefer a single file to the index, so the save has failed if that stays.
    remove_if_present(path)?;
    model.remove_unlisted(old_shards, saved)?;
    saved.bytes += text.len() as u64;
    saved.paths = names.iter().map(|name| path.with_file_name(name)).collect();
    saved.paths.push(index_path(path));
    Ok(())
}

/// Removes the shards that one file at `path` has replaced, since some loaders would prefer them.
pub(super) fn remove_replaced(path: &Path, sync: bool, saved: &mut Saved) -> io::Result<()> {
    let index = index_path(path);
    if !index.is_file() {
        return Ok(());
    }
    let (model, old_shards) = (Model::at(path, sync)?, listed_in(&index));
    // Anything else was not written by a save of this model, and may hold other tensors.
    let is_own = !old_shards.is_empty() && old_shards.iter().all(|name| model.is_shard(name));
    let fate = if is_own && !index.is_symlink() {
        let _list = model.note_shards(&[])?;
        fs::remove_file(&index)?;
        model.remove_unlisted(old_shards, saved)?;
        "held the model of this name, so they are removed"
    } else {
        "are still there, and some loaders prefer them"
    };
    let warning = format!("{} and its shards {fate}", index.display());
    saved.warnings.push(warning);
    Ok(())
}

fn check_destination(path: &Path) -> io::Result<()> {
    let index = index_path(path);
    destination::resolve(path)?;
    destination::resolve(&index)?;
    // An index names files beside it, so replacing one elsewhere would break its own folder.
    if index.is_symlink() || index.exists() && !index.is_file() {
        return Err(invalid(format!(
            "{} is not a plain file; choose another output",
            index.display()
        )));
    }
    // Loaders tell a shard's format by its extension, and a name without one is meant as a folder.
    let is_named_as_a_file = path
        .extension()
        .is_some_and(|it| !it.eq_ignore_ascii_case("json"));
    if ends_like_a_folder(path) || !is_named_as_a_file || path.exists() && !path.is_file() {
        return Err(invalid(
            "shards are named after a file, such as DIR/model.safetensors",
        ));
    }
    Ok(())
}

fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, problem.into())
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// The files that an index lists: none if it is missing or cannot be read.
fn listed_in(index: &Path) -> BTreeSet<String> {
    #[derive(Default, serde::Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let text = fs::read_to_string(index).unwrap_or_default();
    let index: Index =
        serde_json::from_str(text.trim_start_matches('\u{FEFF}')).unwrap_or_default();
    index.weight_map.into_values().collect()
}

/// The files of a sharded model, by the path that it would have as one file.
struct Model<'p> {
    folder: PathBuf,
    index: PathBuf,
    stem: &'p str,
    /// With its dot.
    extension: &'p str,
    sync: bool,
}

impl<'p> Model<'p> {
    fn at(path: &'p Path, sync: bool) -> io::Result<Self> {
        let text = |part: Option<&'p std::ffi::OsStr>| part?.to_str();
        let (name, stem) = text(path.file_name())
            .zip(text(path.file_stem()))
            .ok_or_else(|| invalid("an index can only list files with names in UTF-8"))?;
        let index = index_path(&std::path::absolute(path)?);
        Ok(Self {
            folder: folder_of(&index).to_owned(),
            index,
            stem,
            extension: &name[stem.len()..],
            sync,
        })
    }

    fn is_shard(&self, name: &str) -> bool {
        name.starts_with(self.stem) && name.contains("-of-") && !name.contains(['/', '\\'])
    }

    /// The usual names for the first save, and then `model_1-00001-of-00002` and so on.
    fn unused_shards(&self, count: usize) -> Vec<String> {
        let (stem, extension) = (self.stem, self.extension);
        let version_of = |name: &String| {
            let mark = name.strip_prefix(stem)?.strip_prefix('_')?;
            mark.split('-').next()?.parse::<u32>().ok()
        };
        let old = listed_in(&self.index);
        let versions = old
            .iter()
            .map(|name| u64::from(version_of(name).unwrap_or(0)));
        // A name that an index lists is in use, even if its file is missing.
        let listed = listed_in_folder(&self.folder);
        let is_free = |name: &String| {
            !listed.contains(name) && self.folder.join(name).symlink_metadata().is_err()
        };
        for version in versions.max().map_or(0, |last| last + 1).. {
            let mark = match version {
                0 => String::new(),
                _ => format!("_{version}"),
            };
            let name = |number| format!("{stem}{mark}-{number:05}-of-{count:05}{extension}");
            let names = Vec::from_iter((1..=count).map(name));
            if names.iter().all(is_free) {
                return names;
            }
        }
        unreachable!("a folder has only so many files")
    }

    fn lists(&self) -> Temporary<'_> {
        Temporary::hidden(&self.folder, "shards")
    }

    /// Lists the old and the `new` shards in a file that outlives only a kill. A later save then
    /// knows that those which no index lists are leftovers, and not someone's model.
    fn note_shards(&self, new: &[String]) -> io::Result<TempPath> {
        let mut shards = listed_in(&self.index);
        shards.extend(new.iter().cloned());
        let (mut file, path) = self.lists().create(create_new)?;
        file.write_all(&serde_json::to_vec(&((self.stem, self.extension), shards))?)?;
        Ok(path)
    }

    /// Removes the `old` shards, and those of killed saves, unless an index still needs them.
    fn remove_unlisted(&self, mut old: BTreeSet<String>, saved: &mut Saved) -> io::Result<()> {
        let mut lists = Vec::new();
        for list in self.lists().abandoned() {
            let text = fs::read(&list).unwrap_or_default();
            match serde_json::from_slice::<((String, String), Vec<String>)>(&text) {
                Ok(((stem, end), _)) if (&*stem, &*end) != (self.stem, self.extension) => continue,
                Ok((_, shards)) => old.extend(shards),
                Err(_) => {}
            }
            lists.push(list);
        }
        let needed = listed_in_folder(&self.folder);
        for name in old.difference(&needed).filter(|name| self.is_shard(name)) {
            if let Err(error) = remove_if_present(&self.folder.join(name)) {
                let warning = format!("the old shard {name:?} could not be removed: {error}");
                saved.warnings.push(warning);
            }
        }
        lists.iter().for_each(|list| drop(fs::remove_file(list)));
        self.sync_folder()
    }

    fn sync_folder(&self) -> io::Result<()> {
        match self.sync {
            true => platform::sync_folder(&self.folder),
            false => Ok(()),
        }
    }
}

fn listed_in_folder(folder: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_index = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        name.contains(".index.")
            && name.contains(".json")
            && !name.ends_with(".new")
            && entry.path().is_file()
    };
    let indexes = entries.filter(is_index);
    indexes.flat_map(|entry| listed_in(&entry.path())).collect()
}
