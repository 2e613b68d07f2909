//! Replaces a model with shards and an index, so that a kill leaves the old model or the new one.
//!
//! The new shards take names that nothing has, and count only once the index, which is renamed
//! last, lists them. Only then do the old model's files go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Job, Saved};
use crate::fault::Outcome;
use crate::platform;
use crate::writer::FileSink;
use crate::writer::layout::Shards;
use crate::writer::publish::{folder_of, names_a_folder, refuse_cache_blob};

const INDEX_SUFFIX: &str = ".index.json";
/// A shard without a name vanishes with the process, but keeps a file open until it gets one.
const MAX_UNNAMED: usize = 64;

pub(super) fn index_path(path: &Path) -> PathBuf {
    path.with_added_extension(&INDEX_SUFFIX[1..])
}

pub(super) fn save(job: &Job, shards: &Shards, path: &Path, saved: &mut Saved) -> Outcome<()> {
    let (index, sync) = (index_path(path), job.options.sync);
    let name = Name::of(path)?;
    let folder = folder_of(&std::path::absolute(path)?).to_owned();
    check_destination(path, &index)?;
    fs::create_dir_all(&folder)?;

    // The new files take the permissions of the model that they replace.
    let like = if path.is_file() && !path.is_symlink() {
        path
    } else {
        &index
    };
    let mut drafts = Vec::new();
    for layout in &shards.files {
        let (mut draft, bytes) = job.draft(&**layout, like)?;
        if drafts.len() >= MAX_UNNAMED {
            draft.close()?;
        }
        drafts.push(draft);
        saved.bytes += bytes;
    }
    let names = name.unused_shards(&folder, drafts.len());
    let text = (shards.index)(&names);
    let mut sink = FileSink::create(&index, job.options)?;
    sink.write_all(text.as_bytes())?;
    let index_draft = sink.complete()?;
    job.last_check()?;

    // These remove their files again if the index does not follow.
    let mut placed = Vec::new();
    for (draft, name) in drafts.into_iter().zip(&names) {
        draft.publish_new(&folder.join(name))?;
        placed.push(TempPath::try_from_path(folder.join(name))?);
    }
    if sync {
        platform::sync_folder(&folder)?;
    }
    let old_shards = listed_in(&index);
    index_draft.publish(false)?;
    placed
        .iter_mut()
        .for_each(|shard| shard.disable_cleanup(true));
    if sync {
        platform::sync_folder(&folder)?;
    }

    // Loaders prefer a single file to the index, so the save has failed if that stays.
    remove_if_present(path)?;
    for old in name.only_ours(old_shards, &folder) {
        if let Err(error) = remove_if_present(&folder.join(&old)) {
            let warning = format!("the old shard {old:?} could not be removed: {error}");
            saved.warnings.push(warning);
        }
    }
    if sync {
        platform::sync_folder(&folder)?;
    }
    saved.bytes += text.len() as u64;
    saved.paths = names.iter().map(|name| path.with_file_name(name)).collect();
    saved.paths.push(index);
    Ok(())
}

fn check_destination(path: &Path, index: &Path) -> io::Result<()> {
    refuse_cache_blob(path)?;
    refuse_cache_blob(index)?;
    // An index names files beside it, so replacing one elsewhere would break its own folder.
    if index.is_symlink() || index.exists() && !index.is_file() {
        return Err(invalid(format!(
            "{} is not a plain file; choose another output",
            index.display()
        )));
    }
    // Loaders tell a shard's format by its extension, and a name without one is meant as a folder.
    if names_a_folder(path) || path.extension().is_none() || path.exists() && !path.is_file() {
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

/// The name that the model would have as one file.
struct Name<'p> {
    stem: &'p str,
    /// With its dot.
    extension: &'p str,
}

impl<'p> Name<'p> {
    fn of(path: &'p Path) -> io::Result<Self> {
        let text = |part: Option<&'p std::ffi::OsStr>| part?.to_str();
        let (name, stem) = text(path.file_name())
            .zip(text(path.file_stem()))
            .ok_or_else(|| invalid("an index can only list files with names in UTF-8"))?;
        let extension = &name[stem.len()..];
        Ok(Self { stem, extension })
    }

    /// The usual names if all are free, and otherwise `model_1-00001-of-00002` and so on.
    fn unused_shards(&self, folder: &Path, count: usize) -> Vec<String> {
        let Self { stem, extension } = self;
        // A name that an index lists is in use, even if its file is missing.
        let listed = listed_in_folder(folder);
        let is_free =
            |name: &String| !listed.contains(name) && folder.join(name).symlink_metadata().is_err();
        let mut mark = String::new();
        for attempt in 1.. {
            let name = |number| format!("{stem}{mark}-{number:05}-of-{count:05}{extension}");
            let names = Vec::from_iter((1..=count).map(name));
            if names.iter().all(is_free) {
                return names;
            }
            mark = format!("_{attempt}");
        }
        unreachable!("a folder has only so many files")
    }

    /// Those of the old index's files that are named as its shards, and that no index needs now.
    fn only_ours(&self, mut old: BTreeSet<String>, folder: &Path) -> BTreeSet<String> {
        let needed = listed_in_folder(folder);
        old.retain(|name| {
            let is_shard = name.starts_with(self.stem) && name.contains("-of-");
            is_shard && !name.contains(['/', '\\']) && !needed.contains(name)
        });
        old
    }
}

fn listed_in_folder(folder: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_index = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        name.contains(".index.") && name.contains(".json") && entry.path().is_file()
    };
    let indexes = entries.filter(is_index);
    indexes.flat_map(|entry| listed_in(&entry.path())).collect()
}
