//! A run's own prefix in the store under test.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rand::distr::{Alphanumeric, SampleString};

use super::listing::Listing;
use crate::client::check_interrupt;
use crate::model::SampleError;
use crate::platform::threads::share_out;
use crate::remote::{self, Bucket};

/// Enough that no two runs ever share a prefix, since a store has no locks to tell.
const RANDOM_CHARACTERS: usize = 16;
/// For stores of many small files.
const UPLOAD_THREADS: usize = 16;

/// Removed, with everything under it, when dropped.
#[derive(Debug)]
pub(super) struct Prefix {
    bucket: Bucket,
    key: String,
    url: String,
}

/// A model at a URL.
#[derive(Clone, Debug)]
pub(super) struct RemoteFile {
    pub url: PathBuf,
    /// Its files, by their names in the URL's source.
    pub names: Vec<PathBuf>,
}

impl RemoteFile {
    /// The URL of each of its files.
    pub fn urls(&self) -> Result<Vec<PathBuf>, SampleError> {
        let location = remote::locate(&self.url);
        let location = location.map_err(|error| SampleError::Failed(format!("{error:#}")))?;
        let url = |name: &PathBuf| location.url_of(&name.to_string_lossy()).into();
        Ok(self.names.iter().map(url).collect())
    }
}

impl Prefix {
    /// Makes a new one below `parent`, and checks that it can be written to.
    pub fn create(parent: &Path, name: &str) -> Result<Self> {
        let random = Alphanumeric.sample_string(&mut rand::rng(), RANDOM_CHARACTERS);
        let parent = parent.to_string_lossy();
        let url = format!("{}/{name}{random}", parent.trim_end_matches('/'));
        // Checked as it was given first, or a missing bucket would take the new name.
        remote::bucket(Path::new(&*parent))?;
        let (bucket, key) = remote::bucket(Path::new(&url))?;
        bucket.upload(&format!("{key}/probe"), io::empty(), 0)?;
        Ok(Self { bucket, key, url })
    }

    /// Copies the files of `listing`, which lie in `folder`, to `name`. `path` is the model among them.
    pub fn upload(
        &self,
        name: &str,
        folder: &Path,
        listing: &Listing,
        path: &Path,
    ) -> Result<RemoteFile, SampleError> {
        let below = |path: &Path| Path::new(name).join(path.strip_prefix(folder).unwrap_or(path));
        let key_of = |path: &Path| Path::new(&self.key).join(below(path));
        let uploaded = share_out(UPLOAD_THREADS, listing.files.iter(), |files| {
            for (path, len) in files {
                let content = Interruptible(File::open(path)?);
                (self.bucket).upload(&key_of(path).to_string_lossy(), content, *len)?;
            }
            Ok(())
        });
        check_interrupt()?;
        uploaded.map_err(|error| SampleError::Failed(format!("uploading: {error:#}")))?;
        Ok(RemoteFile {
            url: Path::new(&self.url).join(below(path)),
            names: listing.files.iter().map(|(path, _)| key_of(path)).collect(),
        })
    }

    /// What a failure leaves, the end of the run removes.
    pub fn remove(&self, name: &str) {
        let _ = self.bucket.remove_folder(&format!("{}/{name}", self.key));
    }

    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Prefix {
    fn drop(&mut self) {
        if let Err(error) = self.bucket.remove_folder(&self.key) {
            eprintln!("warning: cannot remove {error}");
        }
    }
}

struct Interruptible(File);

impl Read for Interruptible {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check_interrupt().map_err(io::Error::other)?;
        self.0.read(buffer)
    }
}
