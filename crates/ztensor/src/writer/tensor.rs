//! One tensor on its way into a file of any format.

use std::borrow::Cow;
use std::io::{self, Read, Seek, Write};

use smallvec::SmallVec;

use super::{WriteOptions, sparse};
use crate::catalog::{PartSummary, check_parts};
use crate::engine::{Engine, PartId};
use crate::fault::{Fault, Outcome};
use crate::limits::{Limit, Limits};
use crate::model::{DATA_ROLE, check_values};
use crate::{
    Attributes, Checksum, Compression, DType, ElementType, FileFormat, Format, Reader, Result,
    Shape, Skipped, TensorElement, Value,
};

/// Progress is reported, and a cancel noticed, at least this often.
const STEP: usize = 4 << 20;

/// A tensor to be saved: what it is, and where its bytes come from. Nothing is copied or checked
/// until it is written.
#[must_use]
pub struct NewTensor<'a> {
    pub(super) header: Header<'a>,
    /// One for each of the header's parts.
    pub(super) data: SmallVec<[Data<'a>; 1]>,
}

/// All of a tensor but its bytes.
pub(super) struct Header<'a> {
    pub(super) name: Cow<'a, str>,
    pub(super) shape: Shape,
    pub(super) format: Format,
    pub(super) attributes: Attributes,
    pub(super) compression: Option<Compression>,
    pub(super) checksum: Option<Checksum>,
    pub(super) parts: SmallVec<[Part<'a>; 1]>,
}

pub(super) struct Part<'a> {
    pub(super) role: Cow<'a, str>,
    pub(super) element: ElementType,
    pub(super) foreign_type: Option<Cow<'a, str>>,
    pub(super) size: u64,
}

type Producer<'a> = dyn Fn(&mut dyn Write) -> io::Result<()> + 'a;

pub(super) enum Data<'a> {
    Bytes(Cow<'a, [u8]>),
    Produced(Box<Producer<'a>>),
    Stored(&'a dyn Origin, PartId),
}

/// An open model that tensors are copied from.
pub(super) trait Origin {
    fn engine(&self) -> Engine<'_>;
    fn check_unchanged(&self) -> Result<()>;
    fn file_format(&self) -> FileFormat;
    fn skipped(&self) -> &[Skipped];
}

impl<R: Read + Seek> Origin for Reader<R> {
    fn engine(&self) -> Engine<'_> {
        Reader::engine(self)
    }

    fn check_unchanged(&self) -> Result<()> {
        Reader::check_unchanged(self)
    }

    fn file_format(&self) -> FileFormat {
        Reader::file_format(self)
    }

    fn skipped(&self) -> &[Skipped] {
        Reader::skipped(self)
    }
}

impl<'a> NewTensor<'a> {
    /// A dense tensor.
    pub fn new<T: TensorElement>(
        name: impl Into<Cow<'a, str>>,
        shape: &[u64],
        values: &'a [T],
    ) -> Self {
        Self::object(name, shape, Format::Dense).component(DATA_ROLE, values)
    }

    /// A dense tensor of any type, from row-major little-endian bytes, borrowed or owned.
    pub fn from_bytes(
        name: impl Into<Cow<'a, str>>,
        shape: &[u64],
        element: impl Into<ElementType>,
        bytes: impl Into<Cow<'a, [u8]>>,
    ) -> Self {
        Self::object(name, shape, Format::Dense).component_bytes(DATA_ROLE, element, bytes)
    }

    /// A dense tensor whose bytes `produce` writes when their turn comes, on the thread that
    /// saves. This keeps memory bounded for tensors that must first be gathered or fetched from a
    /// device.
    pub fn from_fn(
        name: impl Into<Cow<'a, str>>,
        shape: &[u64],
        element: impl Into<ElementType>,
        produce: impl Fn(&mut dyn Write) -> io::Result<()> + 'a,
    ) -> Self {
        let element = element.into();
        // A shape that overflows is refused when the tensor is checked.
        let size = crate::catalog::dense_len(&Format::Dense, shape, element).unwrap_or(0);
        let data = Data::Produced(Box::new(produce));
        Self::object(name, shape, Format::Dense).part(DATA_ROLE.into(), element, size, data)
    }

    /// A copy of a reader's tensor, with its attributes. The data is streamed, and its checksums
    /// are checked on the way.
    pub fn from_reader<R: Read + Seek>(reader: &'a Reader<R>, name: &str) -> Result<Self> {
        Ok(Self::copy_of(reader, reader.position(name)?))
    }

    /// An object of any format, such as a sparse tensor or ggml's blocks, whose components follow.
    pub fn object(name: impl Into<Cow<'a, str>>, shape: &[u64], format: Format) -> Self {
        let header = Header {
            name: name.into(),
            shape: shape.into(),
            // By its name, because that is all a reader sees of `Format::Other("dense")`.
            format: Format::from_name(format.as_str()),
            attributes: Attributes::new(),
            compression: None,
            checksum: None,
            parts: SmallVec::new(),
        };
        let data = SmallVec::new();
        Self { header, data }
    }

    pub(super) fn copy_of(origin: &'a dyn Origin, position: usize) -> Self {
        let (name, object) = origin.engine().catalog.at(position);
        let mut copy = Self::object(name, &object.shape, object.format.clone());
        copy.header.attributes = object.attributes().clone();
        for (index, (role, component)) in object.components.iter().enumerate() {
            // `.zt` 1.2 holds sparse indices as `u64`.
            let widen = sparse::is_index(&object.format, role) && component.dtype.byte_size() == 4;
            let (element, size) = if widen {
                (DType::U64.into(), 2 * component.size)
            } else {
                (component.element_type(), component.size)
            };
            copy.header.parts.push(Part {
                role: role.into(),
                element,
                foreign_type: component.foreign_type().map(Cow::from),
                size,
            });
            let id = PartId {
                object: position as u32,
                component: index as u8,
            };
            copy.data.push(Data::Stored(origin, id));
        }
        copy
    }

    /// Adds a component.
    pub fn component<T: TensorElement>(
        self,
        role: impl Into<Cow<'a, str>>,
        values: &'a [T],
    ) -> Self {
        self.component_bytes(role, T::DTYPE, bytemuck::cast_slice::<T, u8>(values))
    }

    /// Adds a component of any type, from little-endian bytes.
    pub fn component_bytes(
        self,
        role: impl Into<Cow<'a, str>>,
        element: impl Into<ElementType>,
        bytes: impl Into<Cow<'a, [u8]>>,
    ) -> Self {
        let bytes = bytes.into();
        let size = bytes.len() as u64;
        self.part(role.into(), element.into(), size, Data::Bytes(bytes))
    }

    /// Marks the component that was added last as holding a logical type that this library does not
    /// know. Only `.zt` stores such a name.
    pub fn foreign_type(mut self, name: impl Into<Cow<'a, str>>) -> Self {
        if let Some(part) = self.header.parts.last_mut() {
            part.foreign_type = Some(name.into());
        }
        self
    }

    /// Gives the tensor another name.
    pub fn rename(mut self, name: impl Into<Cow<'a, str>>) -> Self {
        self.header.name = name.into();
        self
    }

    /// Sets one item of the tensor's metadata, which only `.zt` holds.
    pub fn attribute(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.header.attributes.insert(key.into(), value.into());
        self
    }

    /// Compresses this tensor in a `.zt` file, whatever the save's options say.
    pub fn compress(mut self, compression: Compression) -> Self {
        self.header.compression = Some(compression);
        self
    }

    /// Chooses this tensor's checksum in a `.zt` file, whatever the save's options say.
    pub fn checksum(mut self, checksum: Checksum) -> Self {
        self.header.checksum = Some(checksum);
        self
    }

    fn part(mut self, role: Cow<'a, str>, element: ElementType, size: u64, data: Data<'a>) -> Self {
        self.header.parts.push(Part {
            role,
            element,
            foreign_type: None,
            size,
        });
        self.data.push(data);
        self
    }

    pub(super) fn name(&self) -> &str {
        &self.header.name
    }

    /// Bytes in all components.
    pub(super) fn byte_len(&self) -> u64 {
        let sizes = self.header.parts.iter().map(|part| part.size);
        sizes.fold(0, u64::saturating_add)
    }

    /// Checks what every format requires.
    pub(super) fn check(&self, limits: &Limits) -> Outcome<()> {
        let Header { shape, parts, .. } = &self.header;
        limits.check(Limit::Rank, shape.len() as u64)?;
        let summaries = parts.iter().map(|part| PartSummary {
            role: &part.role,
            element: part.element,
            size: part.size,
        });
        check_parts(&self.header.format, shape, summaries)?;
        sparse::check_indices(&self.header.format, shape, |role| {
            let index = parts.iter().position(|part| part.role == role)?;
            match &self.data[index] {
                Data::Bytes(bytes) => Some((parts[index].element.dtype(), &bytes[..])),
                _ => None,
            }
        })
    }

    /// Hands over the bytes of one part in order, and counts them as progress.
    pub(super) fn stream(
        &self,
        index: usize,
        options: &WriteOptions,
        feed: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> Outcome<()> {
        let dtype = self.header.parts[index].element.dtype();
        self.for_each_piece(index, &mut |piece| {
            piece.chunks(STEP).try_for_each(|step| {
                check_values(dtype, step)?;
                feed(step)?;
                Ok(options.progress.advance(step.len() as u64)?)
            })
        })
    }

    /// Hands over the bytes of one part in order: just as many as the header says, or an error.
    pub(super) fn for_each_piece(
        &self,
        index: usize,
        visit: &mut dyn FnMut(&[u8]) -> Outcome<()>,
    ) -> Outcome<()> {
        let part = &self.header.parts[index];
        match &self.data[index] {
            Data::Bytes(bytes) => visit(bytes),
            Data::Produced(produce) => Produced::run(produce, part.size, visit),
            &Data::Stored(origin, id) => {
                let engine = origin.engine();
                let widen = engine.component(id).size != part.size;
                engine.for_each_piece(id, |bytes| match part.element.dtype() {
                    _ if widen => visit(&sparse::widen(bytes)),
                    // numpy and torch take any byte but zero for true, and save it as it is.
                    DType::Bool => visit(&Vec::from_iter(bytes.iter().map(|&byte| byte.min(1)))),
                    _ => visit(bytes),
                })
            }
        }
    }
}

impl std::fmt::Debug for NewTensor<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NewTensor")
            .field("name", &self.header.name)
            .field("shape", &self.header.shape)
            .finish_non_exhaustive()
    }
}

impl Header<'_> {
    /// A copy that borrows nothing.
    pub(super) fn detach<'b>(&self) -> Header<'b> {
        let owned = |text: &Cow<str>| Cow::Owned(text.to_string());
        let parts = self.parts.iter().map(|part| Part {
            role: owned(&part.role),
            element: part.element,
            foreign_type: part.foreign_type.as_ref().map(owned),
            size: part.size,
        });
        Header {
            name: owned(&self.name),
            shape: self.shape.clone(),
            format: self.format.clone(),
            attributes: self.attributes.clone(),
            compression: self.compression,
            checksum: self.checksum,
            parts: parts.collect(),
        }
    }
}

/// What the function of [`NewTensor::from_fn`] writes to.
struct Produced<'v> {
    visit: &'v mut dyn FnMut(&[u8]) -> Outcome<()>,
    left: u64,
    /// Kept here, since the function may wrap or ignore the error that it is given.
    fault: Option<Fault>,
}

impl Produced<'_> {
    fn run(
        produce: &Producer,
        size: u64,
        visit: &mut dyn FnMut(&[u8]) -> Outcome<()>,
    ) -> Outcome<()> {
        let mut out = Produced {
            visit,
            left: size,
            fault: None,
        };
        let produced = produce(&mut out);
        match (out.fault, produced, out.left) {
            (Some(fault), ..) => Err(fault),
            // The caller's own error goes back as it is.
            (_, Err(error), _) => Err(crate::Error::Io(error).into()),
            (.., 0) => Ok(()),
            (.., left) => Err(Fault::malformed(format_args!(
                "its function wrote {} of the {size} bytes that its shape needs",
                size - left
            ))),
        }
    }
}

impl Write for Produced<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.fault.is_none() {
            self.fault = match self.left.checked_sub(bytes.len() as u64) {
                Some(left) => {
                    self.left = left;
                    (self.visit)(bytes).err()
                }
                None => Some(Fault::malformed(
                    "its function wrote more bytes than its shape holds",
                )),
            };
        }
        match &self.fault {
            Some(fault) => Err(io::Error::other(fault.to_string())),
            None => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
