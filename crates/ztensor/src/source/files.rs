//! The numbered files of one model, and the folders around them.
//!
//! A path here leads to a file on disk, or else to one within the caller's [`Source`].

use std::collections::{HashMap, HashSet};
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::file::{DataFile, Place};
use super::headers::AT_THE_START;
use super::input::Opening;
use super::supplied::{SharedSource, SuppliedFile};
use super::unpacked::Unpacked;
use super::{Extent, Input, Link, LocalFile, ReadAt, Source, SourceEntry, local};
use crate::fault::{Cause, Fault, Outcome};
use crate::platform::{self, ProcessMutex};
use crate::{Error, Progress, Result};

/// Well under the usual allowance of a process. Files past these are opened for each read.
const MAX_OPEN_FILES: usize = 192;
/// What errors call a source or a destination that is no file.
pub(crate) const STREAM_NAME: &str = "<stream>";

/// Files with paths, or else one stream, which is number 0.
#[derive(Default)]
pub(crate) struct Files {
    source: Option<SharedSource>,
    files: Vec<Arc<DataFile>>,
    numbers: HashMap<PathBuf, u32>,
    lens: Vec<u64>,
    opening: Arc<Opening>,
    unpacked: Option<Arc<Unpacked>>,
    unpacked_len: u64,
    /// Files that [`prefetch_paths`](Self::prefetch_paths) did not find.
    absent: HashSet<PathBuf>,
    /// The files that reads have opened since, each of which keeps the version first seen.
    later: Arc<ProcessMutex<HashMap<PathBuf, Arc<DataFile>>>>,
    is_for_one_read: bool,
}

impl Files {
    /// The files of `source`, or else of this machine.
    pub(crate) fn new(source: Option<Arc<dyn Source>>, progress: Progress) -> Self {
        let link = source.as_deref().and_then(Link::of);
        Self {
            source: source.map(AssertUnwindSafe),
            opening: Arc::new(Opening::new(link, progress)),
            ..Self::default()
        }
    }

    /// An empty table in the same source, for files that only a read looks up.
    pub(crate) fn for_one_read(&self, progress: Progress) -> Self {
        Self {
            later: self.later.clone(),
            is_for_one_read: true,
            ..Self::new(self.source.as_deref().cloned(), progress)
        }
    }

    pub(crate) fn open(&mut self, path: &Path) -> Outcome<Input<'static>> {
        self.open_sized(path, None)
            .map_err(|error| self.failure(path, error))
    }

    /// As [`open`](Self::open), but a file that does not exist is no error.
    pub(crate) fn open_if_present(&mut self, path: &Path) -> Outcome<Option<Input<'static>>> {
        match self.open_sized(path, None) {
            Ok(input) => Ok(Some(input)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failure(path, error)),
        }
    }

    /// Opens a file that [`list`](Self::list) gave. A source is asked nothing until it is read.
    pub(crate) fn open_listed(
        &mut self,
        folder: &Path,
        entry: &SourceEntry,
    ) -> Outcome<Input<'static>> {
        let path = path_below(folder, &entry.name)?;
        self.open_sized(&path, entry.size)
            .map_err(|error| self.failure(&path, error))
    }

    /// Opens a file that `from` names, which must be in its folder or below.
    pub(crate) fn open_beside(&mut self, from: &Input, relative: &str) -> Outcome<Input<'static>> {
        let Some(folder) = from.path().and_then(Path::parent) else {
            return Err(Fault::unsupported(format_args!(
                "data lies in the file {relative:?}, so the model must be opened by its path"
            )));
        };
        self.open_below(folder, relative)
    }

    /// Opens a file that the model names, which must be in `folder` or below.
    pub(crate) fn open_below(&mut self, folder: &Path, relative: &str) -> Outcome<Input<'static>> {
        self.open_if_present(&path_below(folder, relative)?)?
            .ok_or_else(|| missing_file(relative))
    }

    /// Opens files in `folder` and fetches their headers side by side, where each has to wait.
    /// This is only a hint: opening each of them afterwards reports any failure.
    pub(crate) fn prefetch_files(&mut self, folder: &Path, names: impl Iterator<Item: AsRef<str>>) {
        self.prefetch_paths(names.filter_map(|name| path_below(folder, name.as_ref()).ok()));
    }

    pub(crate) fn prefetch_paths(&mut self, paths: impl Iterator<Item = PathBuf>) {
        let paths = Vec::from_iter(paths.filter(|path| !self.numbers.contains_key(path)));
        let Some(link) = self.link() else {
            if self.source.is_none() {
                local::fetch_heads(paths);
            }
            return;
        };
        let mut opened = Vec::from_iter(paths.into_iter().map(|path| (path, None)));
        let jobs = opened.iter_mut().collect();
        let _ = platform::share(jobs, link.concurrency, |(), (path, opened)| {
            self.opening.progress.check().map_err(Fault::from)?;
            let file = match self.open_file(path, None) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                file => Some(file?),
            };
            // A chunk is read whole anyway, and has no header.
            match opened
                .insert(file)
                .as_ref()
                .filter(|_| !self.is_for_one_read)
            {
                Some(it) => (self.opening).read_header(it, 0, &mut [0][..it.len().min(1) as usize]),
                None => Ok(()),
            }
        });
        for (path, opened) in opened {
            match opened {
                Some(Some(file)) if !self.numbers.contains_key(&path) => drop(self.adopt(file)),
                Some(None) => drop(self.absent.insert(path)),
                _ => {}
            }
        }
    }

    pub(crate) fn adopt_stream<'a>(&mut self, stream: &'a dyn ReadAt, len: u64) -> Input<'a> {
        self.lens.push(len);
        Input::of_stream(stream, len, self.opening.clone())
    }

    /// Keeps what `decoder` gives as a file. `check` sees each length before it is kept.
    pub(crate) fn unpack(
        &mut self,
        from: &Input,
        decoder: impl io::Read,
        check: impl Fn(u64) -> Outcome<()>,
    ) -> Outcome<Input<'static>> {
        let unpacked = self
            .unpacked
            .get_or_insert_with(|| Arc::new(Unpacked::new(from.name())));
        let range = unpacked.append(self.unpacked_len, decoder, check)?;
        self.unpacked_len = range.end;
        Ok(from.of_unpacked(unpacked.clone(), range))
    }

    pub(crate) fn unpacked_len(&self) -> u64 {
        self.unpacked_len
    }

    pub(crate) fn is_open(&self, path: &Path) -> bool {
        self.numbers.contains_key(path)
    }

    /// The files and folders directly in `folder`, sorted by name.
    pub(crate) fn list(&self, folder: &Path) -> Outcome<Vec<SourceEntry>> {
        let listed = match &self.source {
            Some(source) => {
                self.opening.progress.count_request(0, false);
                source.list(&name_in_source(folder))
            }
            None => local::list(folder),
        };
        let mut entries = listed.map_err(|error| self.failure(folder, error))?;
        entries.sort_unstable();
        Ok(entries)
    }

    /// As [`list`](Self::list), for many folders side by side.
    pub(crate) fn list_each(&self, folders: &[PathBuf]) -> Outcome<Vec<Vec<SourceEntry>>> {
        /// Fewer folders of this machine do not repay a thread.
        const FOLDERS_PER_THREAD: usize = 32;
        let here = (folders.len() / FOLDERS_PER_THREAD).clamp(1, platform::cores());
        let threads = self.link().map_or(here, |link| link.concurrency);
        let mut listed = vec![Vec::new(); folders.len()];
        let jobs = folders.iter().zip(&mut listed).collect();
        platform::share(jobs, threads, |(), (folder, entries)| {
            self.list(folder).map(|found| *entries = found)
        })?;
        Ok(listed)
    }

    /// Opens the path that the caller gave. `None` if that is a folder.
    pub(crate) fn open_unless_folder(&mut self, path: &Path) -> Outcome<Option<Input<'static>>> {
        let is_folder = match &self.source {
            Some(_) => path.file_name().is_none() || path.to_string_lossy().ends_with('/'),
            None => path.is_dir(),
        };
        if is_folder {
            return Ok(None);
        }
        let error = match self.open_sized(path, None) {
            Ok(input) => return Ok(Some(input)),
            Err(error) => error,
        };
        // In an object store, a folder is only what the names of its files start with.
        let no_file = matches!(
            error.kind(),
            io::ErrorKind::NotFound | io::ErrorKind::IsADirectory
        );
        if no_file && self.list(path).is_ok_and(|entries| !entries.is_empty()) {
            return Ok(None);
        }
        Err(self.failure(path, error))
    }

    /// Ends the opening of a model. Gives the first read that failed, whatever a parser made of it.
    pub(crate) fn finish_opening(&self) -> Result<()> {
        for file in &self.files {
            *file.headers() = Default::default();
        }
        self.opening.take_failure().map_or(Ok(()), Err)
    }

    /// Fails unless the files that were opened one after another still stand side by side, and a
    /// container was not written to while it was unpacked. Each read checks the other files.
    pub(crate) fn check_one_version(&self) -> Result<()> {
        if self.files.len() < 2 && self.unpacked.is_none() {
            return Ok(());
        }
        let is_superseded = |file: &LocalFile| {
            let is_stale =
                || file.is_superseded().unwrap_or(true) || file.read(|_| Ok(())).is_err();
            file.is_kept_open() && is_stale()
        };
        match (self.files.iter()).find(|it| it.local().is_some_and(is_superseded)) {
            Some(file) => Err(Error::Changed {
                file: file.name.clone(),
            }),
            None => {
                // A source may keep a short file whole, and then no read shows that it has changed.
                let is_kept = |file: &&Arc<DataFile>| match &file.place {
                    Place::Supplied(it) => it.is_open() && it.len() <= AT_THE_START,
                    Place::Local(_) => false,
                };
                let short = self.files.iter().filter(is_kept).cloned();
                self.check_each(short.filter(|_| self.link().is_some()).collect())
            }
        }
    }

    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let mut files = self.files.clone();
        if !self.is_for_one_read {
            files.extend(self.later.lock().values().cloned());
        }
        self.check_each(files)
    }

    fn check_each(&self, files: Vec<Arc<DataFile>>) -> Result<()> {
        let threads = self.link().map_or(1, |link| link.concurrency);
        platform::share(files, threads, |(), file| {
            let changed = file
                .has_changed()
                .map_err(|error| Fault::from(Cause::Io(error)).in_file(&file.name))?;
            if changed {
                let file = file.name.clone();
                return Err(Error::Changed { file });
            }
            Ok(())
        })
    }

    /// What the source says of its speed, if it has latency.
    pub(crate) fn link(&self) -> Option<Link> {
        self.opening.link
    }

    /// `None` for a stream.
    pub(crate) fn bytes(&self, number: u32) -> Option<&dyn ReadAt> {
        if number == Unpacked::NUMBER {
            return Some(self.unpacked.as_deref()?);
        }
        self.files
            .get(number as usize)
            .map(|file| &**file as &dyn ReadAt)
    }

    pub(crate) fn local(&self, number: u32) -> Option<&LocalFile> {
        self.files.get(number as usize)?.local()
    }

    /// The file, if it comes from a source with latency.
    pub(crate) fn remote(&self, number: u32) -> Option<&SuppliedFile> {
        match &self.files.get(number as usize)?.place {
            Place::Supplied(file) => self.link().map(|_| file),
            Place::Local(_) => None,
        }
    }

    pub(crate) fn name(&self, number: u32) -> String {
        if let (Unpacked::NUMBER, Some(unpacked)) = (number, &self.unpacked) {
            return unpacked.name.clone();
        }
        let file = self.files.get(number as usize);
        file.map_or(STREAM_NAME, |file| &file.name).to_owned()
    }

    /// What errors call a file or a folder.
    pub(crate) fn describe(&self, path: &Path) -> String {
        match &self.source {
            Some(source) => source.describe(&name_in_source(path)),
            None => super::display_name(path),
        }
    }

    pub(crate) fn path(&self, number: u32) -> Option<&Path> {
        Some(&self.files.get(number as usize)?.path)
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| &*file.path)
    }

    pub(crate) fn sizes(&self) -> impl Iterator<Item = u64> {
        self.files.iter().map(|file| file.len())
    }

    pub(crate) fn total_len(&self) -> u64 {
        self.lens
            .iter()
            .fold(self.unpacked_len, |sum, len| sum.saturating_add(*len))
    }

    #[inline]
    pub(crate) fn check_extent(&self, extent: Extent) -> Outcome<()> {
        let len = *self
            .lens
            .get(extent.file as usize)
            .unwrap_or(&self.unpacked_len);
        let end = extent.offset.saturating_add(extent.len);
        if end <= len {
            return Ok(());
        }
        let fault = match end {
            u64::MAX => Fault::truncated("the data of a tensor"),
            _ => Fault::truncated(format_args!(
                "tensor data that runs to byte {end}, at byte {len}"
            )),
        };
        Err(if extent.file == 0 {
            fault
        } else {
            fault.in_file(&self.name(extent.file)).into()
        })
    }

    fn open_sized(&mut self, path: &Path, listed_len: Option<u64>) -> io::Result<Input<'static>> {
        let number = match self.numbers.get(path) {
            Some(&number) => number,
            None => self.adopt(self.open_file(path, listed_len)?),
        };
        let file = self.files[number as usize].clone();
        Ok(Input::of_file(number, file, self.opening.clone()))
    }

    fn open_file(&self, path: &Path, listed_len: Option<u64>) -> io::Result<Arc<DataFile>> {
        if self.absent.contains(path) {
            return Err(io::ErrorKind::NotFound.into());
        }
        if let Some(file) = self.later.lock().get(path) {
            return Ok(file.clone());
        }
        let place = match (&self.source, listed_len) {
            (None, _) => Place::Local(LocalFile::open(path, self.files.len() < MAX_OPEN_FILES)?),
            (Some(source), Some(len)) => {
                Place::Supplied(SuppliedFile::listed(source, name_in_source(path), len))
            }
            (Some(source), None) => {
                self.opening.progress.count_request(0, false);
                Place::Supplied(SuppliedFile::open(source, name_in_source(path))?)
            }
        };
        let file = Arc::new(DataFile {
            path: path.to_owned(),
            name: self.describe(path),
            place,
            headers: Mutex::default(),
        });
        if self.is_for_one_read {
            self.later.lock().insert(path.to_owned(), file.clone());
        }
        Ok(file)
    }

    fn adopt(&mut self, file: Arc<DataFile>) -> u32 {
        let number = self.files.len() as u32;
        self.numbers.insert(file.path.clone(), number);
        self.lens.push(file.len());
        self.files.push(file);
        number
    }

    fn failure(&self, path: &Path, error: io::Error) -> Fault {
        Fault::from(Cause::Io(error))
            .in_file(&self.describe(path))
            .into()
    }
}

pub(crate) fn missing_file(name: &str) -> Fault {
    let message = format!("the model is incomplete: missing file {name:?}");
    io::Error::new(io::ErrorKind::NotFound, message).into()
}

/// Joins a name from a file to a folder, and refuses one that leaves it.
///
/// The name is checked, not where links lead: the Hugging Face cache links every file of a model to
/// a blob outside the model's folder.
pub(crate) fn path_below(folder: &Path, relative: &str) -> Outcome<PathBuf> {
    let mut path = folder.to_owned();
    for step in Path::new(relative).components() {
        match step {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            _ => {
                return Err(Fault::malformed(format_args!(
                    "it names the path {relative:?}, which may lead outside the model's folder"
                )));
            }
        }
    }
    Ok(path)
}

fn name_in_source(path: &Path) -> String {
    let steps: Vec<_> = path.iter().map(|step| step.to_string_lossy()).collect();
    steps.join("/")
}
