//! Brings a whole model into the page cache while the program does something else.

use std::path::Path;
use std::thread::{self, JoinHandle};
use std::{io, panic};

use crate::source::Extent;
use crate::{Progress, ReadOptions, Result};

/// Starts to read a model's files into the page cache, and returns at once.
///
/// `path` is a file, a shard index or a model's folder. The files are those that a load would
/// read, in its order, as far as they fit in the memory that is free. Any program that reads them
/// afterwards finds them there. Nothing is mapped, so the process's other threads are not held up.
///
/// ```no_run
/// let prefetch = ztensor::prefetch("model.safetensors");
/// // Start up whatever else the program needs, and then:
/// prefetch.wait()?;
/// # Ok::<(), ztensor::Error>(())
/// ```
pub fn prefetch(path: impl AsRef<Path>) -> Prefetch {
    // The program may change its folder before the thread runs.
    let path = path.as_ref();
    let path = (std::path::absolute(path).ok().filter(|_| path.exists())).unwrap_or(path.into());
    let progress = Progress::new();
    let options = ReadOptions::new().progress(progress.clone());
    let fetch = move || {
        let reader = options.open(path)?;
        let files = (0..).zip(reader.file_sizes());
        (reader.engine()).prefetch(
            files.map(|(file, len)| Extent {
                file,
                offset: 0,
                len,
            }),
            false,
        )
    };
    let thread = thread::Builder::new().name("ztensor-prefetch".into());
    Prefetch {
        thread: thread.spawn(fetch),
        progress,
    }
}

/// A [`prefetch`] under way. It goes on if this is dropped.
#[derive(Debug)]
pub struct Prefetch {
    thread: io::Result<JoinHandle<Result<()>>>,
    progress: Progress,
}

impl Prefetch {
    /// Its total is the bytes that were not cached yet, and is known once the model is open.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Stops it. [`wait`](Self::wait) then gives [`Error::Cancelled`](crate::Error::Cancelled),
    /// unless it had finished.
    pub fn cancel(&self) {
        self.progress.cancel();
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_finished(&self) -> bool {
        self.thread.as_ref().map_or(true, JoinHandle::is_finished)
    }

    /// Waits for the end. Gives the error if the model could not be opened or read.
    pub fn wait(self) -> Result<()> {
        (self.thread?.join()).unwrap_or_else(|it| panic::resume_unwind(it))
    }
}
