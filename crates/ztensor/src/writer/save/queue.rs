//! Keeps a process's saves to one path in order, so that a slow old one cannot replace a newer one.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crossbeam_channel::{Receiver, Sender};

/// The saves that have not ended, oldest first.
static UNFINISHED: Mutex<Vec<Unfinished>> = Mutex::new(Vec::new());

struct Unfinished {
    /// A forked child inherits the list, but none of the threads that would empty it.
    process: u32,
    path: PathBuf,
    /// Carries nothing, and disconnects when the save ends.
    ended: Receiver<()>,
}

/// A place in the queue for one path. Dropping it lets the next save go.
pub(super) struct Turn {
    earlier: Vec<Receiver<()>>,
    own: Receiver<()>,
    _running: Sender<()>,
}

impl Turn {
    pub(super) fn take(path: &Path) -> Self {
        let (process, path) = (std::process::id(), identity(path));
        let (running, own) = crossbeam_channel::bounded(0);
        let mut unfinished = unfinished();
        let earlier = unfinished
            .iter()
            .filter(|save| save.process == process && save.path == path)
            .map(|save| save.ended.clone())
            .collect();
        unfinished.push(Unfinished {
            process,
            path,
            ended: own.clone(),
        });
        Self {
            earlier,
            own,
            _running: running,
        }
    }

    pub(super) fn wait(&self) {
        for ended in &self.earlier {
            let _ = ended.recv();
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        unfinished().retain(|save| !save.ended.same_channel(&self.own));
    }
}

fn unfinished() -> MutexGuard<'static, Vec<Unfinished>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The same for two spellings of one path, whether or not the file exists yet.
fn identity(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let by_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(by_folder).unwrap_or(path)
}
