//! What the hub's own client keeps on this machine: its token, and the files that it has fetched.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ztensor::SourceFile;

use super::repository::{BUCKETS, Repository};
use crate::settings::Variables;

/// One repository's folder in the cache.
pub(super) struct Cache(PathBuf);

/// A file in the cache. Each read opens it anew, so that threads and forks share no position.
pub(super) struct CachedFile {
    path: PathBuf,
    size: u64,
    modified: SystemTime,
}

impl Cache {
    pub(super) fn of(repository: &Repository, variables: &Variables) -> Option<Self> {
        let Repository {
            kind, owner, name, ..
        } = repository;
        let path = |name| variables.path(name);
        let root = (path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")))
            .or_else(|| Some(home(variables)?.join("hub")))?;
        (*kind != BUCKETS).then(|| Self(root.join(format!("{kind}--{owner}--{name}"))))
    }

    /// The hub's file of this commit and size, or the same content from another commit.
    pub(super) fn file(
        &self,
        commit: &str,
        name: &str,
        hash: Option<&str>,
        size: u64,
    ) -> Option<CachedFile> {
        let snapshot = self.0.join("snapshots").join(commit).join(name);
        let blob = hash.map(|hash| self.0.join("blobs").join(hash));
        [snapshot].into_iter().chain(blob).find_map(|path| {
            let found = path.metadata().ok();
            let found = found.filter(|it| it.is_file() && it.len() == size)?;
            Some(CachedFile {
                path,
                size,
                modified: found.modified().ok()?,
            })
        })
    }
}

impl SourceFile for CachedFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.stream(offset, buffer.len() as u64)?.read_exact(buffer)
    }

    fn stream(&self, offset: u64, _: u64) -> io::Result<Box<dyn Read + '_>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(Unchanged(file, self)))
    }

    fn has_changed(&self) -> io::Result<bool> {
        self.differs(&self.path.metadata()?)
    }
}

impl CachedFile {
    fn differs(&self, found: &fs::Metadata) -> io::Result<bool> {
        Ok((found.len(), found.modified()?) != (self.size, self.modified))
    }
}

/// Fails once the file has been written to.
struct Unchanged<'a>(File, &'a CachedFile);

impl Read for Unchanged<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        match self.1.differs(&self.0.metadata()?)? {
            true => Err(io::ErrorKind::StaleNetworkFileHandle.into()),
            false => Ok(len),
        }
    }
}

pub(super) fn is_offline(variables: &Variables) -> bool {
    variables.is_on("HF_HUB_OFFLINE") || variables.is_on("TRANSFORMERS_OFFLINE")
}

/// The copy of what a URL names, if the hub must not be asked.
pub(crate) fn offline_copy(place: &str, variables: &Variables) -> io::Result<Option<PathBuf>> {
    let repository = Repository::parse(place)?;
    if !is_offline(variables) || repository.kind == BUCKETS {
        return Ok(None);
    }
    let copy = Cache::of(&repository, variables).map(|Cache(folder)| {
        let commit = fs::read_to_string(folder.join("refs").join(repository.revision()));
        let commit = commit.as_deref().map_or(repository.revision(), str::trim);
        let mut path = folder.join("snapshots").join(commit);
        path.extend(Path::new(&repository.file));
        path
    });
    let message = format!(
        "HF_HUB_OFFLINE is set, and this is not in the Hugging Face cache; unset it, or first run \
         `hf download {}/{}`",
        repository.owner, repository.name
    );
    let copy = copy.filter(|path| path.exists());
    (copy.map(Some)).ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, message))
}

/// The token in the variables, or else the one that `hf auth login` has saved.
pub(super) fn token(variables: &Variables) -> Option<String> {
    let saved = || {
        let named = variables.path("HF_TOKEN_PATH");
        let path = named.or_else(|| Some(home(variables)?.join("token")))?;
        Some(fs::read_to_string(path).ok()?.trim().to_owned())
    };
    let given = variables
        .get("HF_TOKEN")
        .or(variables.get("HUGGING_FACE_HUB_TOKEN"));
    let token = given.map(str::to_owned).or_else(saved);
    token.filter(|it| !it.is_empty() && !variables.is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}

fn home(variables: &Variables) -> Option<PathBuf> {
    let path = |name| variables.path(name);
    let cache = || path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
    path("HF_HOME").or_else(|| Some(cache()?.join("huggingface")))
}
