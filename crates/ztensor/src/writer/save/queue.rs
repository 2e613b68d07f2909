//! The unfinished saves of a process. Those to one path keep their order, so that a slow old one
//! cannot replace a newer one, and the process does not exit before those in the background end.

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender};

use crate::platform::process::{self, ProcessMutex};

pub(super) const THREAD_NAME: &str = "ztensor-save";

/// Oldest first.
static UNFINISHED: ProcessMutex<Vec<Unfinished>> = ProcessMutex::new();
static EXITING: AtomicBool = AtomicBool::new(false);

struct Unfinished {
    path: PathBuf,
    in_background: bool,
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
    pub(super) fn take(path: &Path, in_background: bool) -> Self {
        if in_background {
            static HOOK: Once = Once::new();
            HOOK.call_once(|| process::at_exit(wait_at_exit));
        }
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let (running, own) = crossbeam_channel::bounded(0);
        let mut unfinished = UNFINISHED.lock();
        let earlier = unfinished
            .iter()
            .filter(|save| save.path == path || identity(&save.path) == identity(&path))
            .map(|save| save.ended.clone())
            .collect();
        unfinished.push(Unfinished {
            path,
            in_background,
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
        UNFINISHED
            .lock()
            .retain(|save| !save.ended.same_channel(&self.own));
    }
}

/// Whether nobody is left to take the result of a save.
pub(super) fn is_exiting() -> bool {
    EXITING.load(Relaxed)
}

extern "C" fn wait_at_exit() {
    EXITING.store(true, Relaxed);
    // An observer of a save's progress may be what exits.
    if std::thread::current().name() != Some(THREAD_NAME) {
        let ending = |save: &Unfinished| save.in_background.then(|| save.ended.clone());
        let saves = Vec::from_iter(UNFINISHED.lock().iter().filter_map(ending));
        for ended in saves {
            let _ = ended.recv();
        }
    }
}

/// The same for two spellings of one path, whether or not the file exists yet.
fn identity(path: &Path) -> PathBuf {
    let by_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let found = path.canonicalize().ok().or_else(by_folder);
    found.unwrap_or_else(|| path.to_owned())
}
