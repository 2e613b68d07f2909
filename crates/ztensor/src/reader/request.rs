//! Asks for many tensors in one call, each whole or sliced.

use std::io::{Read, Seek};
use std::ops::Range;

use super::slice::Slice;
use super::{OwnedTensor, Reader};
use crate::engine::{Backlog, Engine, Settings, Target};
use crate::platform::Buffer;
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
        let file = self.reader.files.name(0).into();
        if let Some(buffer) = self.take_ahead()? {
            return Ok(vec![OwnedTensor::new(
                catalog,
                &file,
                &self.slices[0],
                buffer,
            )]);
        }
        // In stored order, so that neighbours in the file can be read together.
        let mut order = Vec::from_iter(0..self.slices.len());
        order.sort_by_key(|&index| self.slices[index].part);
        let wanted = order.iter().map(|&index| self.slices[index].wanted());
        self.hash_slices()?;
        let buffers = self.engine().load_apart(&Vec::from_iter(wanted))?;
        let mut buffers = Vec::from_iter(order.iter().zip(buffers));
        buffers.sort_unstable_by_key(|(index, _)| **index);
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
            self.check_dense(slice)?;
            if out.len() as u64 != slice.len {
                let problem =
                    format_args!("needs a buffer of {} bytes, not {}", slice.len, out.len());
                return Err(self.reader.misuse(slice.part, problem));
            }
            Ok(Target {
                part: slice.part,
                selection: slice.region.as_deref().into(),
                out: (&mut **out).into(),
            })
        });
        let mut targets = targets.collect::<Result<Vec<_>>>()?;
        if let Some(buffer) = self.take_ahead()? {
            targets[0].out.host_mut().copy_from_slice(&buffer);
            return Ok(());
        }
        self.hash_slices()?;
        self.engine().fill(&mut targets)
    }

    /// Loads dense tensors for memory that the library cannot reach, such as a GPU's.
    ///
    /// `visit` gets the number of a request, an offset in its result, and the bytes that belong
    /// there. It is called from many threads and in any order, and its error ends the load. Every
    /// stored byte is read once, as by [`load`](Self::load). Tensors that have to be rearranged are
    /// put together in memory first, about 256 MiB of them at a time.
    ///
    /// A checksum mismatch may only be found after the bytes were handed over.
    pub fn stream(&self, visit: impl Fn(usize, u64, &[u8]) -> Result<()> + Sync) -> Result<()> {
        self.slices
            .iter()
            .try_for_each(|slice| self.check_dense(slice))?;
        if let Some(buffer) = self.take_ahead()? {
            return visit(0, 0, &buffer);
        }
        self.hash_slices()?;
        let wanted = Vec::from_iter(self.slices.iter().map(Slice::wanted));
        self.engine().stream_out(&wanted, &visit)
    }

    /// Reads the stored bytes of these tensors into the page cache, on several threads, so that a
    /// later load or view of them does not wait for the disk.
    ///
    /// It stops at the memory that is free. It passes over slices that are not one run of the file,
    /// and over files of a [`Source`](crate::Source).
    pub fn prefetch(&self) -> Result<()> {
        self.engine().prefetch(self.extents(), false)
    }

    /// As [`prefetch`](Self::prefetch), for views that are about to be used, but returns at once.
    /// Cancelling the [`progress`](Self::progress) stops it. It fetches nothing unless all fits.
    ///
    /// A series of such calls for one tensor each also fetches the following tensors.
    pub fn prefetch_in_background(&self) {
        /// A page fault reads about this much by itself.
        const MIN_FETCH: u64 = 4 << 20;
        let engine = self.engine();
        if self.settings.read_ahead && self.byte_lens().fold(0, u64::saturating_add) >= MIN_FETCH {
            engine.prefetch_in_background(self.extents(), &self.settings.progress);
        }
        (self.lone_tensor().into_iter()).for_each(|object| engine.view_ahead(object));
    }

    fn check_dense(&self, slice: &Slice) -> Result<()> {
        let problem = "has several components, so it cannot go into one buffer";
        match slice.all_components {
            true => Err(self.reader.misuse(slice.part, problem)),
            false => Ok(()),
        }
    }

    fn extents(&self) -> Vec<Extent> {
        let mut extents = Vec::new();
        for slice in &self.slices {
            let object = self.reader.catalog.object(slice.part.object as usize);
            let data = object.main();
            if slice.region.is_none() {
                extents.extend(object.components.0.iter().flat_map(Component::extents));
            } else if let Some(run) = slice.run().filter(|_| data.is_viewable()) {
                extents.push(Extent {
                    offset: data.extent.offset + run.start,
                    len: slice.len,
                    ..data.extent
                });
            }
        }
        extents
    }

    /// A call for many tensors says all that the caller wants, and a slice says little.
    fn lone_tensor(&self) -> Option<u32> {
        let [only] = &self.slices[..] else {
            return None;
        };
        let is_dense = self
            .reader
            .catalog
            .object(only.part.object as usize)
            .is_dense();
        (is_dense && only.region.is_none()).then_some(only.part.object)
    }

    fn take_ahead(&self) -> Result<Option<Buffer>> {
        let take = |object| self.engine().take_ahead(object, Backlog::Growing);
        self.lone_tensor().map_or(Ok(None), take)
    }

    fn engine(&self) -> Engine<'_> {
        Engine {
            options: &self.settings,
            ..self.reader.engine()
        }
    }

    fn hash_slices(&self) -> Result<()> {
        let is_due = |slice: &&Slice| self.settings.verify_slices && slice.region.is_some();
        let sliced = self.slices.iter().filter(is_due);
        self.engine().hash_once(sliced.map(|slice| slice.part))
    }
}

impl<R> std::fmt::Debug for Requests<'_, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Requests")
            .field("count", &self.slices.len())
            .finish_non_exhaustive()
    }
}
