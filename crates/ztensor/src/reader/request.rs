//! Asks for many tensors in one call, each whole or sliced.

use std::io::{Read, Seek};
use std::ops::Range;

use super::placement::{Placement, Slot};
use super::slice::Slice;
use super::{OwnedTensor, Reader};
use crate::engine::{Engine, Settings, Target};
use crate::fault::Fault;
use crate::platform::Arena;
use crate::source::Extent;
use crate::{Component, Error, Progress, Result};

/// One tensor, whole or sliced. A name converts into a request for the whole tensor.
///
/// ```
/// let columns = ztensor::Request::new("o_proj.weight").range(1, 0..1024);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Request {
    pub(super) name: String,
    pub(super) ranges: Vec<(usize, Range<u64>)>,
}

impl Request {
    /// The whole tensor with this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ranges: Vec::new(),
        }
    }

    /// Keeps only these indices of an axis. Axis 0 is the outermost. A second range for the same
    /// axis replaces the first.
    pub fn range(mut self, axis: usize, range: Range<u64>) -> Self {
        self.ranges.retain(|(other, _)| *other != axis);
        self.ranges.push((axis, range));
        self
    }
}

impl<Name: AsRef<str>> From<Name> for Request {
    fn from(name: Name) -> Self {
        Self::new(name.as_ref())
    }
}

impl From<&Request> for Request {
    fn from(request: &Request) -> Self {
        request.clone()
    }
}

/// Requests that fit their tensors, ready to be loaded. [`Reader::request`] makes them.
#[must_use]
pub struct Requests<'a, R> {
    reader: &'a Reader<R>,
    slices: Vec<Slice>,
    pub(super) settings: Settings,
}

impl<R: Read + Seek> Reader<R> {
    /// Checks requests against the catalog, and reads nothing yet. A tensor may be asked for more
    /// than once.
    ///
    /// Only dense tensors can be sliced. A slice of quantized blocks, or of values of under eight
    /// bits, must start and end on whole blocks or bytes.
    pub fn request(
        &self,
        requests: impl IntoIterator<Item: Into<Request>>,
    ) -> Result<Requests<'_, R>> {
        let slices = requests.into_iter().map(|it| self.resolve(&it.into()));
        Ok(self.requests_of(slices.collect::<Result<_>>()?))
    }

    pub(super) fn requests_of(&self, slices: Vec<Slice>) -> Requests<'_, R> {
        Requests {
            reader: self,
            slices,
            settings: Settings {
                verify_slices: self.options.verify,
                ..self.options.clone()
            },
        }
    }
}

impl<R: Read + Seek> Requests<'_, R> {
    /// Whether a slice is checked against the checksum of its whole tensor. That passes over all of
    /// the tensor, once for each reader. It is on unless the reader checks no checksums at all.
    ///
    /// When it is off, whole tensors are still checked, and so is each chunk that has a checksum of
    /// its own.
    pub fn verify_slices(mut self, verify: bool) -> Self {
        self.settings.verify_slices = verify;
        self.settings.verify |= verify;
        self
    }

    /// Reports to `progress` in place of the reader's.
    pub fn progress(mut self, progress: Progress) -> Self {
        self.settings.progress = progress;
        self
    }

    /// The shape of each result, in the order of the requests.
    pub fn shapes(&self) -> impl ExactSizeIterator<Item = &[u64]> {
        self.slices.iter().map(|slice| &*slice.shape)
    }

    /// The bytes of each result's values, in the order of the requests.
    pub fn byte_lens(&self) -> impl ExactSizeIterator<Item = u64> {
        self.slices.iter().map(|slice| slice.len)
    }

    /// Loads the tensors, and gives them in the order of the requests.
    pub fn load(&self) -> Result<Vec<OwnedTensor>> {
        let catalog = &self.reader.catalog;
        // In stored order, so that neighbours in the file can be read together.
        let mut order = Vec::from_iter(0..self.slices.len());
        order.sort_by_key(|&index| self.slices[index].part);
        let slots = order.iter().map(|&index| {
            let slice = &self.slices[index];
            Slot {
                object: slice.part.object,
                region: slice.region.as_deref(),
            }
        });
        let placement = Placement::new(catalog, slots);
        let file = self.reader.files.name(0);
        let mut arena = Arena::new(placement.len, self.settings.huge_pages)
            .map_err(|error| Fault::from(error).in_file(&file))?;
        self.fill(&mut placement.targets(&mut arena))?;

        let ends = placement.starts.iter().zip(&order).map(|(&start, &index)| {
            let len = self.slices[index].memory_len(catalog);
            start as usize..(start + len) as usize
        });
        let mut buffers = Vec::from_iter(order.iter().zip(arena.split(&Vec::from_iter(ends))));
        buffers.sort_unstable_by_key(|(index, _)| **index);
        let file = file.into();
        let tensors = (self.slices.iter().zip(buffers))
            .map(|(slice, (_, buffer))| OwnedTensor::new(catalog, &file, slice, buffer));
        Ok(tensors.collect())
    }

    /// Loads dense tensors into the caller's buffers: one for each request, of exactly its size.
    pub fn load_into(&self, buffers: &mut [&mut [u8]]) -> Result<()> {
        if buffers.len() != self.slices.len() {
            return Err(Error::InvalidArgument(format!(
                "{} requests need as many buffers, not {}",
                self.slices.len(),
                buffers.len()
            )));
        }
        let targets = self.slices.iter().zip(buffers).map(|(slice, out)| {
            if slice.all_components {
                let problem = "has several components, so it cannot go into one buffer";
                return Err(self.reader.misuse(slice.part, problem));
            }
            if out.len() as u64 != slice.len {
                let problem =
                    format_args!("needs a buffer of {} bytes, not {}", slice.len, out.len());
                return Err(self.reader.misuse(slice.part, problem));
            }
            Ok(Target {
                part: slice.part,
                selection: slice.region.as_deref().into(),
                out,
            })
        });
        self.fill(&mut targets.collect::<Result<Vec<_>>>()?)
    }

    /// Reads the stored bytes of these tensors into the page cache, on several threads, so that a
    /// later load or view of them does not wait for the disk.
    ///
    /// It passes over slices that are not one run of the file, and over files of a
    /// [`Source`](crate::Source).
    pub fn prefetch(&self) -> Result<()> {
        let mut extents = Vec::new();
        for slice in &self.slices {
            let object = self.reader.catalog.object(slice.part.object as usize);
            let data = object.main();
            if slice.region.is_none() {
                let whole = object.components.0.iter().flat_map(Component::extents);
                extents.extend(whole.map(|extent| (slice.part, extent)));
            } else if let Some(run) = slice.run().filter(|_| data.is_viewable()) {
                let extent = Extent {
                    offset: data.extent.offset + run.start,
                    len: slice.len,
                    ..data.extent
                };
                extents.push((slice.part, extent));
            }
        }
        self.engine().prefetch(extents)
    }

    fn engine(&self) -> Engine<'_> {
        Engine {
            options: &self.settings,
            ..self.reader.engine()
        }
    }

    fn fill(&self, targets: &mut [Target]) -> Result<()> {
        let engine = self.engine();
        if self.settings.verify_slices {
            let sliced = self.slices.iter().filter(|slice| slice.region.is_some());
            engine.hash_once(sliced.map(|slice| slice.part))?;
        }
        engine.fill(targets)
    }
}

impl<R> std::fmt::Debug for Requests<'_, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Requests")
            .field("count", &self.slices.len())
            .finish_non_exhaustive()
    }
}
