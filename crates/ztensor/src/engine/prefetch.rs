//! Brings stored bytes into the page cache, now or on a thread of its own.

use std::sync::Arc;
use std::{mem, thread};

use super::execute::{Purpose, cache_room};
use super::{Engine, Settings, plan};
use crate::platform::ProcessMutex;
use crate::source::{Extent, Files, MAX_SKIPPED, Presence};
use crate::{IoMode, Progress, Result};

/// What is yet to be fetched in the background, each with the progress that can cancel it.
#[derive(Default)]
pub(super) struct Queue {
    jobs: Vec<(Vec<Extent>, Progress)>,
    has_thread: bool,
}

impl Engine<'_> {
    /// Reads what is not cached of these extents in local files, as far as it fits in memory.
    /// Only `for_views` does it map a file.
    pub(crate) fn prefetch(
        self,
        extents: impl IntoIterator<Item = Extent>,
        for_views: bool,
    ) -> Result<()> {
        let extents = self.on_disk(extents);
        let options = &Settings {
            io_mode: IoMode::Buffered,
            ..self.options.clone()
        };
        let tuning = self.tuning(0);
        let mut pieces = plan::passing_over(&extents, tuning);
        (Engine { options, ..self }.execute(&mut pieces, tuning, Purpose::Prefetch { for_views }))
            .map(drop)
    }

    /// Asks about a few places first, since planning would be much of the time of a warm view.
    pub(crate) fn prefetch_views(self, extents: impl IntoIterator<Item = Extent>) -> Result<()> {
        let extents = self.on_disk(extents);
        match self.is_cold(&extents) {
            true => self.prefetch(extents, true),
            false => Ok(()),
        }
    }

    /// As [`prefetch`](Self::prefetch), but returns at once, and fetches nothing unless all fits.
    pub(crate) fn prefetch_in_background(
        self,
        extents: impl IntoIterator<Item = Extent>,
        progress: &Progress,
    ) {
        let extents = self.on_disk(extents);
        if !self.is_cold(&extents) {
            return;
        }
        let mut queue = self.memo.background.lock();
        queue.jobs.push((extents, progress.clone()));
        if !queue.has_thread {
            let (files, shared) = (self.files.clone(), self.memo.background.clone());
            let thread = thread::Builder::new().name("ztensor-read-ahead".into());
            queue.has_thread = thread.spawn(move || drain(&files, &shared)).is_ok();
        }
    }

    /// Whether a few places in these extents suggest that reading them would have to wait.
    pub(super) fn is_cold(self, extents: &[Extent]) -> bool {
        const ASKED: u64 = 8;
        let mut asked = extents
            .iter()
            .rev()
            .step_by(extents.len().div_ceil(ASKED as usize).max(1));
        asked.any(|extent| {
            let step = extent.len.div_ceil(ASKED).max(4 << 20);
            let mut starts = (extent.offset..extent.end()).step_by(step as usize);
            (self.files.local(extent.file)).is_some_and(|file| {
                starts.any(|at| file.presence(at..extent.end().min(at + step)) != Presence::Cached)
            })
        })
    }

    /// Those in local files, sorted, and joined where they lie close together.
    fn on_disk(self, extents: impl IntoIterator<Item = Extent>) -> Vec<Extent> {
        let join = |last: &mut Extent, next: Extent| {
            let joins = next.file == last.file
                && (last.offset..=last.end() + MAX_SKIPPED).contains(&next.offset);
            if joins {
                last.len = last.end().max(next.end()) - last.offset;
            }
            joins
        };
        // Most come in order, and are joined before there is a long list to sort.
        let mut all = Vec::new();
        for next in extents.into_iter().filter(|extent| extent.len > 0) {
            if !all.last_mut().is_some_and(|last| join(last, next)) {
                all.push(next);
            }
        }
        all.retain(|extent| self.files.local(extent.file).is_some());
        all.sort_unstable_by_key(|extent| (extent.file, extent.offset));
        all.dedup_by(|next, last| join(last, *next));
        all
    }
}

/// The thread ends with its work, so that an idle reader leaves none behind for a fork to lose.
fn drain(files: &Arc<Files>, queue: &ProcessMutex<Queue>) {
    loop {
        let jobs = {
            let mut queue = queue.lock();
            queue.jobs.retain(|(_, progress)| !progress.is_cancelled());
            queue.has_thread = !queue.jobs.is_empty();
            mem::take(&mut queue.jobs)
        };
        if jobs.is_empty() {
            return;
        }
        let fitting = jobs.into_iter().filter(|(extents, _)| {
            let len = extents.iter().map(|it| it.len).sum();
            len <= cache_room(len)
        });
        let (extents, askers): (Vec<_>, Vec<_>) = fitting.unzip();
        let progress = Progress::with_observer(move |progress| {
            if askers.iter().all(Progress::is_cancelled) {
                progress.cancel();
            }
        });
        let engine = Engine {
            catalog: &Default::default(),
            files,
            stream: None,
            options: &Settings {
                progress,
                ..Settings::default()
            },
            memo: &Default::default(),
            partial_crcs: None,
        };
        // Whoever reads these bytes meets the same failure, and can report it.
        let _ = engine.prefetch(extents.into_iter().flatten(), true);
    }
}
