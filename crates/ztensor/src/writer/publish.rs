//! Replaces a file in one step, so that its path always holds the old content or the new.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::platform;

/// A file that is being written, out of sight. Dropping it leaves nothing behind.
pub(super) struct Draft {
    destination: PathBuf,
    kind: Kind,
}

enum Kind {
    /// Has no name yet, so not even a kill leaves it behind.
    Unnamed(File),
    Named(TempPath),
    /// The destination is a pipe or a device, which cannot be replaced and is written directly.
    Special,
}

impl Draft {
    pub(super) fn begin(path: &Path) -> io::Result<(Self, File)> {
        Self::begin_with(path, platform::create_unnamed)
    }

    fn begin_with(
        path: &Path,
        create_unnamed: fn(&Path) -> Option<File>,
    ) -> io::Result<(Self, File)> {
        refuse_url(path)?;
        refuse_cache_blob(path)?;
        if names_a_folder(path) {
            let problem = "this names a folder; name the file to write";
            return Err(io::Error::new(io::ErrorKind::IsADirectory, problem));
        }
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        if let Some(metadata) = &existing {
            // Also proves that the old file is ours to overwrite, which a rename would not ask.
            let file = OpenOptions::new().write(true).open(path)?;
            if !metadata.is_file() {
                return Ok((
                    Self {
                        destination: path.to_owned(),
                        kind: Kind::Special,
                    },
                    file,
                ));
            }
        }
        let destination = follow_links(path)?;
        let (file, kind) = match create_unnamed(folder_of(&destination)) {
            Some(file) => (file.try_clone()?, Kind::Unnamed(file)),
            None => {
                let create = |path: &Path| {
                    OpenOptions::new()
                        .read(true)
                        .write(true)
                        .create_new(true)
                        .open(path)
                };
                let (file, path) = temporary_name(&destination, create)?;
                (file, Kind::Named(path))
            }
        };
        if let Some(metadata) = existing {
            // File systems without permissions refuse this, and have none to keep.
            let _ = file.set_permissions(metadata.permissions());
        }
        Ok((Self { destination, kind }, file))
    }

    pub(super) fn is_special(&self) -> bool {
        matches!(self.kind, Kind::Special)
    }

    /// Gives the file a temporary name if it has none, so that it need not stay open.
    pub(super) fn close(&mut self) -> io::Result<()> {
        if let Kind::Unnamed(file) = &self.kind {
            let link = |path: &Path| platform::link_unnamed(file, path);
            self.kind = Kind::Named(temporary_name(&self.destination, link)?.1);
        }
        Ok(())
    }

    /// Replaces the destination. With `sync`, waits until the new name is on disk.
    pub(super) fn publish(mut self, sync: bool) -> io::Result<()> {
        self.close()?;
        if let Kind::Named(temporary) = self.kind {
            temporary.persist(&self.destination)?;
            if sync {
                platform::sync_folder(folder_of(&self.destination))?;
            }
        }
        Ok(())
    }

    /// Puts the file at `path`, beside its destination, and fails if anything is there.
    pub(super) fn publish_new(self, path: &Path) -> io::Result<()> {
        match self.kind {
            Kind::Unnamed(file) => platform::link_unnamed(&file, path),
            Kind::Named(temporary) => Ok(temporary.persist_noclobber(path)?),
            Kind::Special => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}

/// The Hugging Face cache names each blob by its hash, and links every snapshot that has those bytes
/// to it. Other bytes there would change them all, and no download would mend it.
pub(super) fn refuse_cache_blob(path: &Path) -> io::Result<()> {
    /// Linux follows no more.
    const MAX_LINKS: usize = 40;
    let is_blob = |path: PathBuf| {
        let folder = folder_of(&path).canonicalize();
        folder.is_ok_and(|folder| {
            folder.ends_with("blobs") && folder.with_file_name("snapshots").is_dir()
        })
    };
    if links_from(path)?.take(MAX_LINKS).any(is_blob) {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "this is a file of the Hugging Face cache, which other models may share; \
             choose an output outside the cache",
        ));
    }
    Ok(())
}

/// The path itself, and then where each link on from it leads.
fn links_from(path: &Path) -> io::Result<impl Iterator<Item = PathBuf>> {
    let next = |path: &PathBuf| Some(folder_of(path).join(fs::read_link(path).ok()?));
    Ok(std::iter::successors(
        Some(std::path::absolute(path)?),
        next,
    ))
}

/// Writing to a link replaces what it points to, as opening it for writing would.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    // A loop of links has already failed `metadata`.
    Ok(links_from(path)?.last().unwrap_or_default())
}

/// A URL would otherwise pass for a path through a folder called `s3:`.
pub(super) fn refuse_url(path: &Path) -> io::Result<()> {
    if crate::is_url(path) {
        let problem = "this is a URL; save to a local file, and upload that";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
    }
    Ok(())
}

pub(super) fn names_a_folder(path: &Path) -> bool {
    path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator)
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn temporary_name<T>(
    destination: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, TempPath)> {
    Ok(tempfile::Builder::new()
        .prefix(".zt-")
        .suffix(".tmp")
        .make_in(folder_of(destination), make)?
        .into_parts())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn named_drafts_publish_or_vanish() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.zt");
        fs::write(&path, "old").unwrap();
        for (finish, expected) in [(false, "old"), (true, "new")] {
            let (draft, mut file) = Draft::begin_with(&path, |_| None).unwrap();
            file.write_all(b"new").unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), "old");
            if finish {
                draft.publish(true).unwrap()
            } else {
                drop(draft)
            }
            assert_eq!(fs::read_to_string(&path).unwrap(), expected);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }
}
