//! Files and folders on this machine.

use std::convert::Infallible;
use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use once_cell::race::OnceBox;

use super::{ReadAt, SourceEntry};
use crate::Error;
use crate::fault::Fault;
use crate::platform::{self, Buffer, Mapping, PrivateMappings, ProcessMutex, Usage};

/// No read of a header from the page cache takes this long.
const SLOW_HEADER: Duration = Duration::from_micros(500);

/// Whether bytes are in the page cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    Cached,
    Absent,
    /// The file system does not say, but a read had to wait.
    Awaited,
}

pub(crate) struct LocalFile {
    /// Absolute, since the process may change its folder.
    path: PathBuf,
    version: Version,
    /// `None` in a model with more files than a process may keep open.
    handle: Option<File>,
    /// Whether its header had to be waited for, until a load begins.
    was_cold: AtomicBool,
    mapping: OnceBox<Mapping>,
    private: ProcessMutex<PrivateMappings>,
}

/// What tells one state of a file from another.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Version {
    len: u64,
    modified: Option<SystemTime>,
    /// The device and the inode.
    identity: (u64, u64),
    /// Moves on when a program writes and then puts the old `modified` back, as `cp -p` can. It
    /// also moves with a rename, and with `status`.
    status_changed: (i64, i64),
    /// The links, the permissions and the owners.
    status: [u64; 4],
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (identity, status_changed, status) = {
            use std::os::unix::fs::MetadataExt;
            let [mode, user, group] = [metadata.mode(), metadata.uid(), metadata.gid()];
            (
                (metadata.dev(), metadata.ino()),
                (metadata.ctime(), metadata.ctime_nsec()),
                [metadata.nlink(), mode.into(), user.into(), group.into()],
            )
        };
        #[cfg(not(unix))]
        let (identity, status_changed, status) = Default::default();
        Self {
            len: metadata.len(),
            modified: metadata.modified().ok(),
            identity,
            status_changed,
            status,
        }
    }

    /// Whether this is another file than `old`, or is sure to have been written to.
    fn is_newer_than(&self, old: &Self) -> bool {
        (self.identity, self.len, self.modified) != (old.identity, old.len, old.modified)
    }
}

impl LocalFile {
    pub(super) fn open(path: &Path, keep_open: bool) -> io::Result<Self> {
        // Checked first, because opening a named pipe would wait for a writer.
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "not a regular file",
            ));
        }
        let handle = keep_open.then(|| File::open(path)).transpose()?;
        let metadata = handle.as_ref().map_or(Ok(metadata), File::metadata)?;
        Ok(Self {
            path: std::path::absolute(path)?,
            version: Version::of(&metadata),
            handle,
            was_cold: false.into(),
            mapping: OnceBox::new(),
            private: ProcessMutex::default(),
        })
    }

    pub(crate) fn len(&self) -> u64 {
        self.version.len
    }

    /// Whether the file was written to, or its path now leads to another.
    pub(super) fn has_changed(&self) -> io::Result<bool> {
        Ok(Version::of(&self.path.metadata()?) != self.version)
    }

    /// Whether its path now leads to other bytes. New links and permissions do not count.
    pub(super) fn is_superseded(&self) -> io::Result<bool> {
        Ok(Version::of(&self.path.metadata()?).is_newer_than(&self.version))
    }

    /// For headers and hints. Nothing checks what `task` reads until a later [`read`](Self::read).
    pub(crate) fn with_handle<T>(
        &self,
        task: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        match &self.handle {
            Some(file) => task(file),
            None => self.read(task),
        }
    }

    /// Runs `task`, and fails unless all that it has read is of the version that was opened.
    pub(crate) fn read<T>(&self, task: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        match &self.handle {
            Some(file) => self.read_with(file, task),
            None => self.read_with(&File::open(&self.path)?, task),
        }
    }

    /// As [`read`](Self::read), through any handle. A change explains a failure, so it comes first.
    pub(crate) fn read_with<T>(
        &self,
        handle: &File,
        task: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        let outcome = task(handle);
        self.check_version(handle).and(outcome)
    }

    /// A file that was renamed, replaced or removed is still read whole through an open handle.
    fn check_version(&self, handle: &File) -> io::Result<()> {
        let (now, old) = (Version::of(&handle.metadata()?), &self.version);
        let has_old_name =
            || (self.path.metadata()).is_ok_and(|it| Version::of(&it).identity == old.identity);
        let is_unexplained = now.status_changed != old.status_changed && now.status == old.status;
        if now.is_newer_than(old) || (is_unexplained && has_old_name()) {
            let file = self.path.display().to_string();
            return Err(Fault::from(Error::Changed { file }).into());
        }
        Ok(())
    }

    pub(crate) fn is_kept_open(&self) -> bool {
        self.handle.is_some()
    }

    /// One more handle, unless the system refuses it or the path now leads to another file.
    pub(crate) fn reopen(&self, direct: bool) -> Option<File> {
        let file = platform::open_for_runs(&self.path, direct)?;
        (Version::of(&file.metadata().ok()?).identity == self.version.identity).then_some(file)
    }

    /// Asks about one place in `range`: a random one, since asking brings it into the cache.
    pub(crate) fn presence(&self, range: Range<u64>) -> Presence {
        let len = (range.end - range.start).max(1);
        let offset = range.start + RandomState::new().hash_one(range.start) % len;
        let ask = |file: &File| {
            Ok(match platform::is_cached(file, offset) {
                Some(true) => Presence::Cached,
                Some(false) => Presence::Absent,
                // That saves waiting a second time.
                None if self.was_cold() => Presence::Awaited,
                None => {
                    let before = Usage::of_thread();
                    platform::read_exact_at(file, offset, &mut [0])?;
                    match Usage::of_thread().since(before).waits {
                        0 => Presence::Cached,
                        _ => Presence::Awaited,
                    }
                }
            })
        };
        // A failure shows again when the bytes are read.
        self.with_handle(ask).unwrap_or(Presence::Cached)
    }

    /// Whether its storage has been slow to answer.
    pub(super) fn was_cold(&self) -> bool {
        self.was_cold.load(Relaxed)
    }

    /// Starts to fetch ranges that will be read soon. Those reads report any failure.
    pub(crate) fn announce(&self, mut ranges: impl Iterator<Item = Range<u64>>) {
        let mut announce = |file: &File| {
            ranges.try_for_each(|it| platform::prefetch(file, it.start, it.end - it.start))
        };
        // When busy, FUSE drops the hints of a handle that the system has read ahead for.
        let _ = match self.was_cold().then(|| self.reopen(false)).flatten() {
            Some(fresh) => announce(&fresh),
            None => self.with_handle(announce),
        };
    }

    /// From now on, how the header came says nothing about what is cached.
    pub(crate) fn forget_opening(&self) {
        self.was_cold.store(false, Relaxed);
    }

    /// A copy-on-write view of a range that is not empty.
    pub(crate) fn private_view(&self, range: Range<u64>) -> io::Result<Buffer> {
        let mut private = self.private.lock();
        self.with_handle(|file| private.take(file, self.len(), range))
    }

    pub(crate) fn mapping(&self) -> io::Result<&Mapping> {
        let map = || self.with_handle(|file| Mapping::new(file, self.len()));
        self.mapping.get_or_try_init(|| map().map(Box::new))
    }
}

impl ReadAt for LocalFile {
    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let started = (offset == 0).then(Instant::now);
        self.with_handle(|file| platform::read_exact_at(file, offset, buffer))?;
        if started.is_some_and(|it| it.elapsed() > SLOW_HEADER) {
            self.was_cold.store(true, Relaxed);
        }
        Ok(())
    }
}

/// Brings the first bytes of many files into the page cache side by side, unless the last has them.
pub(super) fn fetch_heads(paths: Vec<PathBuf>) {
    let presence = |path: &Path| Some(LocalFile::open(path, true).ok()?.presence(0..1));
    if let [_, _, .., last] = &paths[..]
        && presence(last).is_some_and(|it| it != Presence::Cached)
    {
        let Ok(()) = platform::share(paths, platform::DISK_THREADS, |(), path| {
            // A failure shows again when the file is opened for good.
            let _ = LocalFile::open(&path, true).and_then(|it| it.read_exact_at(0, &mut [0]));
            Ok::<_, Infallible>(())
        });
    }
}

pub(super) fn list(folder: &Path) -> io::Result<Vec<SourceEntry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(Path::new(".").join(folder))? {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else {
            continue;
        };
        // A dangling link counts as a file, so that it is reported as missing.
        let target = match entry.file_type() {
            Ok(kind) if !kind.is_symlink() => entry.metadata(),
            _ => entry.path().metadata(),
        };
        entries.push(match target {
            Ok(target) if target.is_dir() => SourceEntry::folder(name),
            target => SourceEntry::file(name, target.map_or(0, |target| target.len())),
        });
    }
    Ok(entries)
}
