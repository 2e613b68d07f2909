//! Keeps a conversion whose output is its own input from losing anything.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use same_file::is_same_file;
use ztensor::{FileFormat, Reader};

use crate::terminal;

/// Whether the save replaces the model that is read. Fails if that would break a model or lose entries.
pub fn replaces_input(reader: &Reader, output: &Path) -> Result<bool> {
    let name = output.display();
    let index = output.with_added_extension("index.json");
    if is_among(reader, output) {
        ensure!(
            reader.paths().count() == 1,
            "{name}: it is one of the model's several files; choose another output"
        );
        ensure!(
            !is_a_shard(output),
            "{name}: it is a shard of a larger model, which replacing it would break; choose another output"
        );
    } else if index.is_file() {
        // A save replaces that index's model, and remove its files.
        let old = Reader::open(&index).ok();
        let is_part = |old: &Reader| old.paths().any(|path| is_among(reader, path));
        if !is_among(reader, &index) {
            ensure!(
                !old.as_ref().is_some_and(is_part),
                "{name}: the input is a shard of the model that this would replace; choose another output"
            );
            return Ok(false);
        }
    } else {
        return Ok(false);
    }
    ensure!(
        reader.skipped().is_empty(),
        "{name}: replacing it would lose the skipped entries; choose another output"
    );
    Ok(true)
}

/// Whether the file that is replaced has to be kept. A model of several files cannot be.
pub fn would_lose_more_than_tensors(
    reader: &Reader,
    output: &Path,
    drops: bool,
    is_lossy: bool,
) -> Result<bool> {
    use FileFormat::{Gguf, SafeTensors, Zt};
    // The other formats hold things that are neither tensors nor metadata: a graph, an epoch, a config.
    let holds_more = is_lossy || !matches!(reader.file_format(), Zt | SafeTensors | Gguf);
    if is_among(reader, output) {
        return Ok(holds_more || drops);
    }
    ensure!(
        !holds_more && (!drops || reader.file_format() == SafeTensors),
        "{}: the model that this would replace may hold more than the new one; choose another output",
        output.display()
    );
    Ok(false)
}

/// Refuses one file of a model of several, which would convert to a part that looks like the whole.
/// An output that is named as a part does not.
pub fn refuse_part(reader: &Reader, output: &Path) -> Result<()> {
    let is_part = |path: &Path| is_numbered(path) || consolidated_number(path).is_some();
    let (mut paths, is_meant) = (reader.paths(), is_part(output));
    let (Some(input), None, false) = (paths.next(), paths.next(), is_meant) else {
        return Ok(());
    };
    let has_others = |number: u32| {
        let second = input.with_file_name("consolidated.01.pth");
        number > 0 || reader.is_local() && second.exists()
    };
    ensure!(
        !is_numbered(input) && !consolidated_number(input).is_some_and(has_others),
        "{}: it is a shard of a larger model; convert its folder or index, \
         or give the output a shard's name too",
        input.display()
    );
    Ok(())
}

/// Meta's models come as `consolidated.00.pth` and so on, with a slice of each tensor in each.
fn consolidated_number(path: &Path) -> Option<u32> {
    let number = path.file_name()?.to_str()?.strip_prefix("consolidated.")?;
    number.split('.').next()?.parse().ok()
}

fn is_among(reader: &Reader, path: &Path) -> bool {
    path.canonicalize().is_ok_and(|path| {
        let mut inputs = reader.paths();
        inputs.any(|input| input.canonicalize().is_ok_and(|input| input == path))
    })
}

/// Whether the file's name or a file beside it says so, where the path is or where its links lead.
fn is_a_shard(path: &Path) -> bool {
    let places = [std::path::absolute(path), path.canonicalize()];
    places
        .into_iter()
        .flatten()
        .any(|path| is_numbered(&path) || is_listed(&path))
}

/// Such as `model-00002-of-00003.safetensors`.
pub fn is_numbered(path: &Path) -> bool {
    let numbers = || {
        let (start, end) = path.file_name()?.to_str()?.rsplit_once("-of-")?;
        let number: u32 = start.rsplit(['-', '_', '.']).next()?.parse().ok()?;
        Some((number, end.split('.').next()?.parse().ok()?))
    };
    numbers().is_some_and(|(number, count)| count > 1 && number <= count)
}

/// An index lists shards in its folder or just below. A `.zt` 2 file lists those that start with its name.
fn is_listed(path: &Path) -> bool {
    let lower = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
    };
    let own_name = lower(path);
    let may_list = |other: &PathBuf| {
        let name = lower(other);
        let is_root = name
            .strip_suffix(".zt")
            .is_some_and(|stem| own_name.starts_with(stem));
        name != own_name && (is_root || name.ends_with(".json"))
    };
    let folders = path.ancestors().skip(1).take(2);
    folders
        .flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten())
        .map(|entry| entry.path())
        .filter(may_list)
        .filter_map(|other| Reader::open(other).ok())
        .any(|model| model.paths().count() > 1 && is_among(&model, path))
}

/// A second name for a file that is about to be replaced. It goes again if the file is not.
pub struct Backup {
    path: PathBuf,
    original: PathBuf,
    /// Not so for one that was there already, as after a kill.
    is_new: bool,
}

impl Backup {
    /// Links `NAME.orig` to the file, or `NAME.orig.1` and so on if another file has that name.
    pub fn keep(original: &Path) -> Result<Self> {
        let original = original.to_owned();
        let first = original.with_added_extension("orig");
        let mut path = first.clone();
        for number in 1.. {
            let linked = original
                .canonicalize()
                .and_then(|file| fs::hard_link(file, &path));
            let is_new = match linked {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => false,
                linked => linked.map(|()| true).with_context(|| {
                    format!(
                        "{}: cannot keep the original here; choose another output",
                        path.display()
                    )
                })?,
            };
            if is_new || is_second_name(&path, &original) {
                return Ok(Self {
                    path,
                    original,
                    is_new,
                });
            }
            path = first.with_added_extension(number.to_string());
        }
        unreachable!("a folder has only so many files")
    }

    /// Fails if another file has taken the original's place since it was linked.
    pub fn confirm(&self) -> Result<()> {
        ensure!(
            is_second_name(&self.path, &self.original),
            "{}: the file has changed since it was opened",
            self.original.display()
        );
        Ok(())
    }
}

impl Drop for Backup {
    fn drop(&mut self) {
        if !is_second_name(&self.path, &self.original) {
            terminal::report(format_args!(
                "{}: keeping the original, which may hold more than the new file",
                self.path.display()
            ));
        } else if self.is_new {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Whether both are one file, and `backup` keeps it when `original` is replaced. No symbolic link
/// between them would.
fn is_second_name(backup: &Path, original: &Path) -> bool {
    backup.is_file()
        && backup.canonicalize().ok() != original.canonicalize().ok()
        && is_same_file(backup, original).unwrap_or(false)
}
