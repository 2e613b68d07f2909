//! What the three kinds of URL have in common, as a source for the reader.

use std::io;
use std::time::Duration;

use ztensor::{Source, SourceEntry, SourceFile};

/// Usual for an object store. The reader needs it before any request could measure it.
const LATENCY: Duration = Duration::from_millis(30);
/// Long enough that waiting for the first byte takes a tenth of the time, or less.
const REQUEST_SIZE: u64 = 16 << 20;

/// The files of one folder, bucket or repository.
pub(crate) trait Files: Send + Sync {
    fn open(&self, name: &str) -> io::Result<Box<dyn SourceFile>>;

    fn list(&self, folder: &str) -> io::Result<Vec<SourceEntry>>;

    /// A URL that opens this file or folder. It may hold secrets.
    fn url(&self, name: &str) -> String;

    /// What messages call it.
    fn describe(&self, name: &str) -> String {
        ztensor::display_name(self.url(name))
    }
}

pub(crate) struct Remote {
    pub(crate) files: Box<dyn Files>,
    pub(crate) connections: usize,
}

impl Source for Remote {
    fn open(&self, name: &str) -> io::Result<Box<dyn SourceFile>> {
        self.files.open(name)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<SourceEntry>> {
        self.files.list(folder)
    }

    fn describe(&self, name: &str) -> String {
        self.files.describe(name)
    }

    fn latency(&self) -> Duration {
        LATENCY
    }

    fn request_size(&self) -> u64 {
        REQUEST_SIZE
    }

    fn concurrency(&self) -> usize {
        self.connections
    }
}
