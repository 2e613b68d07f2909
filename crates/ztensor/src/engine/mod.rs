//! The one read path of every format: plan ranges, merge neighbours, read in parallel, decode, verify.

mod batch;
mod direct;
mod execute;
mod fixup;
mod gather;
mod parallel;
mod plan;
mod prefetch;
mod sequential;
mod settings;
mod strided;
mod tiles;
mod verify;

use crate::catalog::Catalog;
use crate::fault::Fault;
use crate::source::{Files, ReadAt};
use crate::{Component, Error, Result};
pub use settings::IoMode;
pub(crate) use settings::Settings;

/// One component of one object of the catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartId {
    pub(crate) object: u32,
    pub(crate) component: u8,
}

/// Memory to fill with a component's bytes, from byte `start` on.
///
/// The range holds whole values, and whole rows unless the component is stored in order. If the
/// component is plain and has no checksum, the range may run on over its followers in the file.
pub(crate) struct Target<'a> {
    pub(crate) part: PartId,
    pub(crate) start: u64,
    pub(crate) out: &'a mut [u8],
}

#[derive(Clone, Copy)]
pub(crate) struct Engine<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) files: &'a Files,
    /// Takes the place of the files, and confines the work to the calling thread.
    pub(crate) stream: Option<&'a dyn ReadAt>,
    pub(crate) options: &'a Settings,
}

impl<'a> Engine<'a> {
    /// Fills every target. The checksum of a component is checked if all of it is read.
    pub(crate) fn fill(self, targets: &mut [Target]) -> Result<()> {
        let mut pieces = self.plan(targets)?;
        let partial_crcs = self.execute(&mut pieces)?;
        drop(pieces);
        self.check_partial_crcs(partial_crcs)?;

        let unfinished = targets.iter_mut().filter(|target| {
            self.component(target.part).recipe().is_some()
                || self.check_for(target).runs_afterwards()
        });
        let unfinished: Vec<_> = unfinished.collect();
        let threads = self.threads_for(
            unfinished
                .iter()
                .map(|target| target.out.len() as u64)
                .sum(),
        );
        self.for_each(unfinished, threads, |engine, (), target| {
            engine.check_afterwards(target)?;
            fixup::apply(engine.component(target.part), target.out);
            Ok(())
        })
    }

    pub(crate) fn component(self, part: PartId) -> &'a Component {
        &self.catalog.object(part.object as usize).components.0[usize::from(part.component)]
    }

    pub(crate) fn name(self, part: PartId) -> &'a str {
        self.catalog.at(part.object as usize).0
    }

    pub(crate) fn file_name(self, part: PartId) -> String {
        self.files.name(self.component(part).extent.file)
    }

    /// Names the file and the tensor that a fault is in.
    pub(crate) fn locate(self, part: PartId, fault: impl Into<Fault>) -> Error {
        fault
            .into()
            .in_tensor(self.name(part))
            .in_file(&self.file_name(part))
    }

    fn shape(self, part: PartId) -> &'a [u64] {
        let own = self
            .component(part)
            .recipe()
            .and_then(|it| it.shape.as_ref());
        own.unwrap_or(&self.catalog.object(part.object as usize).shape)
    }

    /// Bytes in one element of [`shape`](Self::shape).
    fn width(self, part: PartId) -> usize {
        self.component(part).element_type().bits().div_ceil(8) as usize
    }

    fn source(self, file: u32) -> &'a dyn ReadAt {
        (self.files.bytes(file).or(self.stream))
            .expect("the catalog only names files that it opened")
    }
}
