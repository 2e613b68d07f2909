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
    Unnamed,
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
            Some(file) => (file, Kind::Unnamed),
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

    pub(super) fn publish(self, file: &File, sync: bool) -> io::Result<()> {
        if sync && !self.is_special() {
            file.sync_all()?;
        }
        let temporary = match self.kind {
            Kind::Special => return Ok(()),
            Kind::Named(path) => path,
            Kind::Unnamed => {
                temporary_name(&self.destination, |path| platform::link_unnamed(file, path))?.1
            }
        };
        temporary.persist(&self.destination)?;
        if sync {
            platform::sync_folder(folder_of(&self.destination))
        } else {
            Ok(())
        }
    }
}

/// Writing to a link replaces what it points to, as opening it for writing would.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    // A loop of links has already failed `metadata`.
    while let Ok(target) = fs::read_link(&path) {
        path = folder_of(&path).join(target);
    }
    Ok(path)
}

fn folder_of(path: &Path) -> &Path {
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
                draft.publish(&file, true).unwrap()
            } else {
                drop(draft)
            }
            assert_eq!(fs::read_to_string(&path).unwrap(), expected);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }
}
