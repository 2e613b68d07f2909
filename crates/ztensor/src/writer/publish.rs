//! Replaces a file so that a whole version of it exists at every moment: by a rename where the file
//! system has one, and otherwise by way of a spare copy.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::destination::{self, ends_like_a_folder, folder_of};
use super::temporary::Temporary;
use crate::platform;

/// What the file system under a draft can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    /// It has files without names, as only the file systems of local disks do.
    Local,
    /// Any other that takes writes in any order, such as NFS.
    Mounted,
    /// It renames, but cannot truncate, so it is taken to upload each file as a stream.
    Streamed,
    /// It cannot rename, as an object store cannot.
    Objects,
    /// A pipe or a device.
    Special,
}

impl Storage {
    pub(super) fn of(folder: &Path) -> io::Result<Self> {
        match platform::create_unnamed(folder) {
            Some(_) => Ok(Self::Local),
            None => Self::probe(folder),
        }
    }

    /// Nothing but trying tells, and it must be known before a model's worth of data is written.
    fn probe(folder: &Path) -> io::Result<Self> {
        let (file, path) = drafts_in(folder).create(create_new)?;
        let truncates = file.set_len(1).is_ok();
        drop(file);
        match drafts_in(folder).create(|new| fs::rename(&path, new)) {
            Ok(_) if truncates => Ok(Self::Mounted),
            Ok(_) => Ok(Self::Streamed),
            Err(error) => match error.kind() {
                ErrorKind::Unsupported
                | ErrorKind::PermissionDenied
                | ErrorKind::CrossesDevices
                | ErrorKind::InvalidInput => Ok(Self::Objects),
                _ => Err(error),
            },
        }
    }

    pub(super) fn is_written_in_order(self) -> bool {
        !matches!(self, Self::Local | Self::Mounted)
    }
}

/// A file that is being written. Dropping it leaves nothing behind.
pub(super) struct Draft {
    destination: PathBuf,
    is_replacement: bool,
    pub(super) storage: Storage,
    kind: Kind,
}

enum Kind {
    /// Has no name yet, so not even a kill leaves it behind.
    Unnamed(File),
    /// Is renamed to the destination.
    Named(TempPath),
    /// Has the destination's name from the start. No format opens without its last bytes.
    InPlace(TempPath),
    /// Is copied over the destination, which stays whole until this is.
    Spare(TempPath),
    /// A pipe or a device, which cannot be replaced and is written directly.
    Special,
}

impl Draft {
    pub(super) fn begin(path: &Path) -> io::Result<(Self, File)> {
        Self::begin_on(path, None)
    }

    /// Finds out what the storage is, unless `known` says.
    pub(super) fn begin_on(path: &Path, known: Option<Storage>) -> io::Result<(Self, File)> {
        let destination = destination::resolve(path)?;
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        if ends_like_a_folder(path) || existing.as_ref().is_some_and(fs::Metadata::is_dir) {
            let problem = "this names a folder; name the file to write";
            return Err(io::Error::new(ErrorKind::IsADirectory, problem));
        }
        let open_existing = || File::options().write(true).open(path);
        let (storage, file, kind) = match &existing {
            Some(old) if !old.is_file() => (Storage::Special, open_existing()?, Kind::Special),
            _ => start(&destination, known, existing.is_some())?,
        };
        if let Some(old) = existing.as_ref().filter(|old| old.is_file()) {
            // Proves that the old file is ours to overwrite, which a rename would not ask.
            if !storage.is_written_in_order() {
                open_existing()?;
            } else if old.permissions().readonly() {
                return Err(ErrorKind::PermissionDenied.into());
            }
            // File systems without permissions refuse this, and have none to keep.
            let _ = file.set_permissions(old.permissions());
        }
        let draft = Self {
            destination,
            is_replacement: existing.is_some(),
            storage,
            kind,
        };
        Ok((draft, file))
    }

    /// Gives the file a temporary name if it has none, so that it need not stay open.
    pub(super) fn close(&mut self) -> io::Result<()> {
        if let Kind::Unnamed(file) = &self.kind {
            let link = |path: &Path| platform::link_unnamed(file, path);
            self.kind = Kind::Named(drafts_in(folder_of(&self.destination)).create(link)?.1);
        }
        Ok(())
    }

    /// Replaces the destination. With `sync`, waits until the new name is on disk.
    pub(super) fn publish(mut self, sync: bool) -> io::Result<()> {
        let link = |file| platform::link_unnamed(file, &self.destination).is_ok();
        if self.is_replacement || !matches!(&self.kind, Kind::Unnamed(file) if link(file)) {
            self.close()?;
        }
        match self.kind {
            Kind::Unnamed(_) => {}
            Kind::Named(temporary) => temporary.persist(&self.destination)?,
            Kind::InPlace(file) => drop(file.keep()?),
            Kind::Spare(spare) => copy_over(spare, &self.destination)?,
            Kind::Special => return Ok(()),
        }
        if sync {
            platform::sync_folder(folder_of(&self.destination))?;
        }
        if self.storage == Storage::Objects {
            // Not before, since one of them may have been the only whole version.
            spares_of(&self.destination).remove_abandoned();
        }
        Ok(())
    }

    /// Puts the file at `path`, beside its destination, and fails if another is there.
    pub(super) fn publish_new(self, path: &Path) -> io::Result<()> {
        match self.kind {
            Kind::Unnamed(file) => platform::link_unnamed(&file, path),
            Kind::Named(temporary) => match temporary.persist_noclobber(path) {
                // Many mounts have neither links nor a rename that refuses to replace.
                Err(refused) if path.symlink_metadata().is_err() => {
                    Ok(refused.path.persist(path)?)
                }
                renamed => Ok(renamed?),
            },
            Kind::InPlace(file) if *file == *path => Ok(file.keep().map(drop)?),
            _ => Err(ErrorKind::AlreadyExists.into()),
        }
    }
}

fn start(
    destination: &Path,
    known: Option<Storage>,
    exists: bool,
) -> io::Result<(Storage, File, Kind)> {
    let folder = folder_of(destination);
    drafts_in(folder).sweep();
    if known.is_none_or(|storage| storage == Storage::Local)
        && let Some(file) = platform::create_unnamed(folder)
    {
        return Ok((Storage::Local, file.try_clone()?, Kind::Unnamed(file)));
    }
    let storage = known.map_or_else(|| Storage::probe(folder), Ok)?;
    let (file, kind) = match (storage, exists) {
        (Storage::Objects, false) => {
            let file = create_new(destination)?;
            (file, Kind::InPlace(TempPath::try_from_path(destination)?))
        }
        (Storage::Objects, true) => {
            let (file, path) = spares_of(destination).create(create_new)?;
            (file, Kind::Spare(path))
        }
        _ => {
            let (file, path) = drafts_in(folder).create(create_new)?;
            (file, Kind::Named(path))
        }
    };
    Ok((storage, file, kind))
}

fn copy_over(mut spare: TempPath, destination: &Path) -> io::Result<()> {
    let mut from = BufReader::with_capacity(8 << 20, File::open(&spare)?);
    // Removing it first spares the programs that have it open. A mount may allow only one of the two.
    let removed = fs::remove_file(destination);
    let copied = match (removed, File::create(destination)) {
        (Err(_), Err(error)) => {
            let problem = format!("this file system neither renames nor replaces files: {error}");
            return Err(io::Error::new(error.kind(), problem));
        }
        (_, to) => to.and_then(|mut to| io::copy(&mut from, &mut to).and_then(|_| to.sync_all())),
    };
    drop(from);
    copied.map_err(|error| {
        let _ = fs::remove_file(destination);
        spare.disable_cleanup(true);
        let problem = format!("{error}; the new file is whole in {}", spare.display());
        io::Error::new(error.kind(), problem)
    })
}

pub(super) fn create_new(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).open(path)
}

fn drafts_in(folder: &Path) -> Temporary<'_> {
    Temporary::hidden(folder, "tmp")
}

fn spares_of(destination: &Path) -> Temporary<'_> {
    Temporary {
        folder: folder_of(destination),
        prefix: destination.file_name().unwrap_or_default(),
        extension: "new",
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_draft_is_published_or_vanishes_on_every_storage() {
        for storage in [Storage::Mounted, Storage::Objects] {
            let folder = tempfile::tempdir().unwrap();
            let (path, mut expected) = (folder.path().join("model.zt"), None);
            for (text, finish) in [("a", false), ("b", true), ("c", false), ("d", true)] {
                let (draft, mut file) = Draft::begin_on(&path, Some(storage)).unwrap();
                file.write_all(text.as_bytes()).unwrap();
                if expected.is_some() {
                    assert_eq!(fs::read_to_string(&path).ok().as_deref(), expected);
                }
                if finish {
                    draft.publish(true).unwrap();
                    expected = Some(text);
                } else {
                    drop(draft);
                }
                assert_eq!(fs::read_to_string(&path).ok().as_deref(), expected);
                let files = fs::read_dir(folder.path()).unwrap().count();
                assert_eq!(files, usize::from(expected.is_some()));
            }
        }
    }

    #[test]
    fn a_probe_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(Storage::probe(folder.path()).unwrap(), Storage::Mounted);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
