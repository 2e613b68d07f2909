//! A source in memory that notes what it is asked, and fails on demand.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ztensor::{ReadOptions, Reader, Source, SourceEntry, SourceFile};

#[derive(Clone, Default)]
pub struct Store {
    pub files: BTreeMap<String, Arc<[u8]>>,
    pub latency: Duration,
    /// As on a web server.
    pub cannot_list: bool,
    pub request_size: Option<u64>,
    pub log: Arc<Log>,
}

#[derive(Default)]
pub struct Log {
    /// Opens, listings and reads.
    pub requests: AtomicUsize,
    /// The length of each read.
    pub reads: Mutex<Vec<u64>>,
    /// The number of the one request that fails, from 1.
    pub failing: AtomicUsize,
    pub changed: AtomicBool,
}

impl Log {
    fn note(&self) -> io::Result<()> {
        if self.requests.fetch_add(1, SeqCst) + 1 == self.failing.load(SeqCst) {
            return Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the line was cut",
            ));
        }
        Ok(())
    }
}

impl Store {
    pub fn of(name: &str, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self {
            files: [(name.to_owned(), bytes.into())].into(),
            ..Self::default()
        }
    }

    /// Everything in a folder on disk and below it.
    pub fn copy_of(folder: &Path) -> Self {
        let (mut store, mut folders) = (Self::default(), vec![folder.to_owned()]);
        while let Some(next) = folders.pop() {
            for path in next.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if let Ok(bytes) = std::fs::read(&path) {
                    let name = path.strip_prefix(folder).unwrap().to_str().unwrap();
                    store.files.insert(name.replace('\\', "/"), bytes.into());
                }
            }
        }
        store
    }

    /// It only claims the latency, and answers at once.
    pub fn remote(self) -> Self {
        Self {
            latency: Duration::from_millis(20),
            ..self
        }
    }

    pub fn reader(&self, name: &str) -> ztensor::Result<Reader> {
        ReadOptions::new().open_source(Arc::new(self.clone()), name)
    }
}

impl Source for Store {
    fn open(&self, name: &str) -> io::Result<Box<dyn SourceFile>> {
        self.log.note()?;
        let bytes = self.files.get(name).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(Logged(bytes.clone(), self.log.clone())))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<SourceEntry>> {
        if self.cannot_list {
            return Err(io::ErrorKind::Unsupported.into());
        }
        self.log.note()?;
        let prefix = format!("{folder}/");
        let entries = self.files.iter().filter_map(|(name, bytes)| {
            let below = name.strip_prefix(prefix.trim_start_matches('/'))?;
            Some(match below.split_once('/') {
                Some((folder, _)) => SourceEntry::folder(folder),
                None => SourceEntry::file(below, bytes.len() as u64),
            })
        });
        Ok(BTreeSet::from_iter(entries).into_iter().collect())
    }

    fn describe(&self, name: &str) -> String {
        format!("store://{name}")
    }

    fn latency(&self) -> Duration {
        self.latency
    }

    fn request_size(&self) -> u64 {
        self.request_size.unwrap_or(8 << 20)
    }

    fn concurrency(&self) -> usize {
        4
    }
}

struct Logged(Arc<[u8]>, Arc<Log>);

impl SourceFile for Logged {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        assert!(!buffer.is_empty() && offset + buffer.len() as u64 <= self.size());
        self.1.note()?;
        self.1.reads.lock().unwrap().push(buffer.len() as u64);
        self.0.read_at(offset, buffer)
    }

    fn has_changed(&self) -> io::Result<bool> {
        Ok(self.1.changed.load(SeqCst))
    }
}
