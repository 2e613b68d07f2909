//! The one read path of every format: plan ranges, merge neighbours, read in parallel, decode, verify.

mod check;
mod execute;
mod fixup;
mod memory;
mod parallel;
mod placement;
mod plan;
mod prefetch;
mod read_ahead;
mod sequential;
mod settings;
mod streaming;
mod unlisted;

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use crate::catalog::{Catalog, Extent, StoredCrc};
use crate::codec::Cast;
use crate::fault::{Fault, Outcome};
use crate::platform::{self, Pages, ProcessMutex, Simd};
use crate::source::{Files, ReadAt};
use crate::{Component, Error, Result};
use check::{PartialCrcs, StoredCrcs};
use execute::Purpose;
use memory::Memory;
pub(crate) use placement::{Wanted, padded_len};
pub(crate) use plan::Region;
pub(crate) use read_ahead::Backlog;
pub use settings::IoMode;
pub(crate) use settings::Settings;

/// One component of one object of the catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartId {
    pub(crate) object: u32,
    pub(crate) component: u8,
}

/// Memory to fill with a component's bytes.
pub(crate) struct Target<'a> {
    pub(crate) part: PartId,
    pub(crate) selection: Selection<'a>,
    pub(crate) out: Memory<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Selection<'a> {
    /// The bytes from this one on: whole values, and whole rows unless they are stored in order.
    /// If the component is plain and needs no hashing, they may run on over its followers in the file.
    From(u64),
    Region(&'a Region),
}

impl<'a> From<Option<&'a Region>> for Selection<'a> {
    fn from(region: Option<&'a Region>) -> Self {
        region.map_or(Self::From(0), Self::Region)
    }
}

/// What one call leaves for the next.
#[derive(Default)]
pub(crate) struct Memo {
    crcs: StoredCrcs,
    /// Components whose hash was checked for a slice.
    hashed: ProcessMutex<HashSet<PartId>>,
    last_storage: execute::LastStorage,
    read_ahead: ProcessMutex<read_ahead::ReadAhead>,
    background: Arc<ProcessMutex<prefetch::Queue>>,
}

impl Memo {
    pub(crate) fn new(catalog: &Catalog, member_crcs: Vec<StoredCrc>) -> Outcome<Self> {
        Ok(Self {
            crcs: StoredCrcs::new(catalog, member_crcs)?,
            ..Self::default()
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Engine<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) files: &'a Arc<Files>,
    /// Takes the place of the files, and confines the work to the calling thread.
    pub(crate) stream: Option<&'a dyn ReadAt>,
    pub(crate) options: &'a Settings,
    pub(crate) memo: &'a Memo,
    /// Set while a call checks CRCs.
    pub(crate) partial_crcs: Option<&'a PartialCrcs>,
}

impl<'a> Engine<'a> {
    /// Fills every target, and checks the checksums. A hash is only checked for a whole component.
    pub(crate) fn fill(self, targets: &mut [Target]) -> Result<()> {
        self.checking_crcs(|engine| engine.fill_unchecked(targets))
    }

    fn fill_unchecked(self, targets: &mut [Target]) -> Result<()> {
        let progress = &self.options.progress;
        progress.check()?;
        for target in targets.iter_mut() {
            if !target.out.is_empty() && self.is_reshaped(target) {
                self.fill_reshaped(target)?;
                target.out = Memory::default();
            }
        }
        self.fill_unlisted(targets)?;
        let total = targets.iter().map(|target| target.out.len()).sum();
        progress.expect(total);
        let tuning = self.tuning(total);
        let pages = Pages::new(targets.iter().map(|target| target.out.host()));
        let done = self.execute(
            &mut self.plan(targets, tuning)?,
            tuning,
            Purpose::Load(&pages),
        )?;
        let unread = total.saturating_sub(done);

        let unfinished = targets.iter_mut().filter(|target| {
            self.component(target.part).recipe().is_some() || self.hash_to_check(target).is_some()
        });
        let unfinished: Vec<_> = unfinished.collect();
        let threads = self.threads_for(unfinished.iter().map(|target| target.out.len()).sum());
        self.for_each(unfinished, threads, |engine, (), target| {
            engine.check_hash(target)?;
            fixup::apply(engine.component(target.part), target.out.host_mut());
            engine.options.progress.check()
        })?;
        // Fill values and literals come from no read.
        match unread {
            0 => Ok(()),
            _ => progress.advance(unread),
        }
    }

    /// Reads stored bytes and keeps none, for their CRCs.
    fn read_through(self, extents: impl IntoIterator<Item = Extent>) -> Result<()> {
        let extents = Vec::from_iter(extents);
        let tuning = self.tuning(extents.iter().map(|it| it.len).fold(0, u64::saturating_add));
        self.execute(
            &mut plan::passing_over(&extents, tuning),
            tuning,
            Purpose::Load(&Pages::default()),
        )
        .map(drop)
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
        self.locate_in(self.component(part).extent.file, part, fault)
    }

    /// As [`locate`](Self::locate), for a tensor that may lie in several files.
    fn locate_in(
        self,
        file: u32,
        part: impl Into<Option<PartId>>,
        fault: impl Into<Fault>,
    ) -> Error {
        let fault = match part.into() {
            Some(part) => fault.into().in_tensor(self.name(part)),
            None => fault.into(),
        };
        fault.in_file(&self.files.name(file))
    }

    #[inline]
    fn cast(self, part: PartId) -> Option<Cast> {
        let component = self.component(part);
        Some(Cast {
            from: component.cast_from()?,
            to: component.dtype,
            big_endian: component.recipe().is_some_and(|it| it.fixups.big_endian),
            refuses_overflow: self.options.refuse_overflow,
            simd: Simd::widest(self.options.simd),
        })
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

    /// One request, through the page cache where there is one.
    fn read(self, file: u32, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        let progress = &self.options.progress;
        progress.count_request(buffer.len() as u64, false);
        if let Some(local) = self.files.local(file) {
            return local.read(|handle| platform::read_exact_at(handle, offset, buffer));
        }
        (self.files.bytes(file).or(self.stream))
            .expect("the catalog only names files that it opened")
            .read_exact_at(offset, buffer)
    }
}
