//! Where a path to write leads, and the paths that must not be written.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// The absolute path of the file to replace. Writing to a link replaces what it points to, as opening
/// it for writing would.
///
/// The Hugging Face cache names each blob by its hash, and links every snapshot that has those bytes
/// to it. Other bytes there would change them all, and no download would mend it.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    /// Linux follows no more, so whoever opens the path reports the loop.
    const MAX_LINKS: usize = 40;
    refuse_url(path)?;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let folder = folder_of(&path);
        if folder.join("../snapshots").is_dir() && folder.canonicalize()?.ends_with("blobs") {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                "this is a file of the Hugging Face cache, which other models may share; \
                 choose an output outside the cache",
            ));
        }
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => break,
        }
    }
    Ok(path)
}

/// A URL would otherwise pass for a path through a folder called `s3:`.
pub(super) fn refuse_url(path: &Path) -> io::Result<()> {
    if crate::is_url(path) {
        let problem = "this is a URL; save to a local file, and upload that";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
    }
    Ok(())
}

pub(super) fn ends_like_a_folder(path: &Path) -> bool {
    path.to_string_lossy().ends_with(std::path::is_separator)
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
