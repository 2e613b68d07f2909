//! A save that copies the data, and finishes on another thread.

use std::borrow::Cow;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::{io, mem};

use super::memory::SnapshotMemory;
use super::queue::{self, THREAD_NAME};
use super::{Checkpoint, SaveOptions, Saved, Turn};
use crate::fault::{Fault, Outcome};
use crate::model::GgufTypes;
use crate::platform;
use crate::writer::tensor::{Data, Header};
use crate::writer::{NewTensor, WriteOptions};
use crate::{Attributes, Result};

/// What one thread copies at a time.
const COPY_STEP: usize = 8 << 20;

/// A save that is finishing on another thread. [`wait`](Self::wait) gives its result.
///
/// Dropping this waits too, and prints a failure to standard error, since nobody is left to take it.
#[derive(Debug)]
#[must_use = "only `wait` tells whether the save succeeded"]
pub struct BackgroundSave(Option<JoinHandle<Result<Saved>>>);

impl BackgroundSave {
    pub(super) fn start(options: &SaveOptions, model: &Checkpoint, path: &Path) -> Result<Self> {
        let warnings = options.plan(model, path)?.warnings;
        let locate = |fault: Fault| fault.in_file(&crate::display_name(path));
        // The caller may change its folder while the save runs.
        let path = std::path::absolute(path).map_err(|error| locate(error.into()))?;
        // Before the turn, since a save that has its memory may be waiting for that.
        let memory = SnapshotMemory::take(model.byte_len(), &options.write.progress);
        let memory = memory.map_err(locate)?;
        let turn = Turn::take(&path, true);
        let snapshot = Snapshot::take(model, memory, &options.write);
        model.check_origins()?;
        let mut snapshot = snapshot.map_err(locate)?;
        options.write.progress.expect(model.byte_len());
        let options = options.clone();
        let thread = thread::Builder::new().name(THREAD_NAME.to_owned());
        let thread = thread.spawn(move || {
            let model = snapshot.restore();
            let saved = options.plan(&model, &path).and_then(|mut plan| {
                plan.warnings = warnings;
                options.carry_out(&model, plan, &path, &turn)
            });
            if let (Err(error), true) = (&saved, queue::is_exiting()) {
                report(error);
            }
            saved
        });
        Ok(Self(Some(thread.map_err(|error| locate(error.into()))?)))
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_finished(&self) -> bool {
        self.0.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits until the save has ended, and returns what [`SaveOptions::save`] would have.
    pub fn wait(mut self) -> Result<Saved> {
        self.join()
    }

    fn join(&mut self) -> Result<Saved> {
        let ended = self.0.take().and_then(|thread| thread.join().ok());
        ended.unwrap_or_else(|| Err(io::Error::other("the saving thread failed").into()))
    }
}

impl Drop for BackgroundSave {
    fn drop(&mut self) {
        if self.0.is_some()
            && let Err(error) = self.join()
        {
            report(&error);
        }
    }
}

fn report(error: &crate::Error) {
    eprintln!("ztensor: a background save failed: {error}");
}

/// A model that borrows nothing.
struct Snapshot {
    headers: Vec<Header<'static>>,
    /// Every part of every tensor, end to end.
    data: SnapshotMemory,
    attributes: Attributes,
    gguf_types: GgufTypes,
    declares_attributes: bool,
    is_from_torch: bool,
}

impl Snapshot {
    fn take(model: &Checkpoint, mut data: SnapshotMemory, options: &WriteOptions) -> Outcome<Self> {
        let (mut free, mut copies) = (data.bytes(), Vec::new());
        for tensor in &model.tensors {
            for (index, part) in tensor.header.parts.iter().enumerate() {
                let mut out = take(&mut free, part.size as usize);
                if let Data::Bytes(bytes) = &tensor.data[index] {
                    copies.extend(bytes.chunks(COPY_STEP).zip(out.chunks_mut(COPY_STEP)));
                    continue;
                }
                let filled = tensor.for_each_piece(index, &mut |piece| {
                    take(&mut out, piece.len()).copy_from_slice(piece);
                    Ok(options.progress.check()?)
                });
                filled.map_err(|fault| fault.in_tensor(tensor.name()))?;
            }
        }
        copy_in_parallel(copies, options)?;
        options.progress.check()?;
        let headers = model.tensors.iter().map(|tensor| tensor.header.detach());
        Ok(Self {
            headers: headers.collect(),
            data,
            attributes: model.attributes.clone(),
            gguf_types: model.gguf_types.clone(),
            declares_attributes: model.declares_attributes,
            is_from_torch: model.is_from_torch,
        })
    }

    fn restore(&mut self) -> Checkpoint<'_> {
        let mut rest = &*self.data.bytes();
        let tensors = self.headers.drain(..).map(|header| {
            let header = header.detach();
            let data = header.parts.iter().map(|part| {
                let bytes;
                (bytes, rest) = rest.split_at(part.size as usize);
                Data::Bytes(Cow::Borrowed(bytes))
            });
            NewTensor {
                data: data.collect(),
                header,
            }
        });
        Checkpoint {
            tensors: tensors.collect(),
            attributes: mem::take(&mut self.attributes),
            gguf_types: mem::take(&mut self.gguf_types),
            declares_attributes: self.declares_attributes,
            origins: Vec::new(),
            is_from_torch: self.is_from_torch,
        }
    }
}

fn take<'m>(memory: &mut &'m mut [u8], len: usize) -> &'m mut [u8] {
    let taken;
    (taken, *memory) = mem::take(memory).split_at_mut(len);
    taken
}

/// The caller waits for this copy, which one core cannot do at the speed of the memory.
fn copy_in_parallel(copies: Vec<(&[u8], &mut [u8])>, options: &WriteOptions) -> Result<()> {
    let len: usize = copies.iter().map(|(from, _)| from.len()).sum();
    let threads = options.threads.unwrap_or_else(platform::cores);
    platform::share(copies, threads.min(len / COPY_STEP), |(), (from, to)| {
        to.copy_from_slice(from);
        options.progress.check()
    })
}
