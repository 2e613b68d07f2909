//! A tensor on its way to or from a library.

use std::borrow::Cow;
use std::ops::{Deref, Range};

use anyhow::{Context, Result};
use bytemuck::NoUninit;
use ztbench_worker::Delivered;

use crate::model::{Digest, Dtype, SpooledTensor};

/// Inline, so that describing a tensor costs a library no allocation inside the timer.
pub type Shape = smallvec::SmallVec<[u64; 4]>;

/// What the bytes of a tensor stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValueType {
    Plain(Dtype),
    /// The name of a [`RealType`](crate::model::RealType).
    Real(&'static str),
    /// Something that the manifest of a user's model lists as plain arrays, such as complex numbers.
    Other,
}

impl ValueType {
    /// The real type of `tensor` if that is among those `taken`, and otherwise its plain one.
    pub fn of(tensor: &SpooledTensor, taken: &[&'static str]) -> Result<Self> {
        let real = tensor.real.as_ref();
        match real.and_then(|real| taken.iter().find(|name| **name == real.dtype)) {
            Some(name) => Ok(Self::Real(name)),
            None => tensor.element_type().map(Self::Plain),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain(dtype) => dtype.name(),
            Self::Real(name) => name,
            Self::Other => "other",
        }
    }

    /// The type of the elements that store it.
    pub fn stored(self) -> Dtype {
        match self {
            Self::Plain(dtype) => dtype,
            Self::Real(_) | Self::Other => Dtype::U8,
        }
    }
}

impl From<Dtype> for ValueType {
    fn from(dtype: Dtype) -> Self {
        Self::Plain(dtype)
    }
}

pub struct Tensor<'a, Data> {
    pub name: Cow<'a, str>,
    pub dtype: ValueType,
    pub shape: Shape,
    pub data: Data,
}

impl<'a, Data: AsRef<[u8]>> Tensor<'a, Data> {
    pub fn new(
        name: impl Into<Cow<'a, str>>,
        dtype: impl Into<ValueType>,
        shape: impl IntoIterator<Item = u64>,
        data: Data,
    ) -> Self {
        Self {
            name: name.into(),
            dtype: dtype.into(),
            shape: shape.into_iter().collect(),
            data,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        self.data.as_ref()
    }

    pub fn dimensions(&self) -> Vec<usize> {
        self.shape.iter().map(|&extent| extent as usize).collect()
    }

    pub fn borrowed(&self) -> Tensor<'_, &[u8]> {
        let shape = self.shape.iter().copied();
        Tensor::new(&*self.name, self.dtype, shape, self.bytes())
    }

    /// Gives quantized blocks the form that slices count in: rows of `u8`, as in the manifest.
    pub fn flatten_blocks(&mut self) {
        let len = self.bytes().len() as u64;
        if let (true, Some((last, outer))) = (
            self.dtype.name().starts_with("gguf."),
            self.shape.split_last_mut(),
        ) {
            *last = len.checked_div(outer.iter().product()).unwrap_or(0);
            self.dtype = Dtype::U8.into();
        }
    }

    pub fn rows(&self, rows: Range<u64>) -> Result<&[u8]> {
        let row = self.bytes().len() as u64 / self.shape.first().map_or(1, |&rows| rows.max(1));
        let bytes = (rows.start * row) as usize..(rows.end * row) as usize;
        let found = self.bytes().get(bytes);
        found.with_context(|| format!("tensor {:?} has no rows {rows:?}", self.name))
    }
}

impl<'a> Delivered<'a> for Tensor<'_, &'a [u8]> {
    fn data(&self) -> &'a [u8] {
        self.data
    }

    fn digest(&self) -> Digest {
        Digest {
            name: self.name.to_string(),
            dtype: self.dtype.name().to_owned(),
            shape: self.shape.to_vec(),
            crc32: crc32fast::hash(self.data),
        }
    }
}

impl<'a, Data: AsRef<[u8]>> Delivered<'a> for &'a Tensor<'_, Data> {
    fn data(&self) -> &'a [u8] {
        self.data.as_ref()
    }

    fn digest(&self) -> Digest {
        self.borrowed().digest()
    }
}

/// Bytes in a container whose type is known only at run time.
pub struct AnyBytes(Box<dyn AsRef<[u8]>>);

impl AnyBytes {
    pub fn new<T: NoUninit>(container: impl Deref<Target = [T]> + 'static) -> Self {
        let bytes = size_of_val(&*container);
        Self(Box::new(Elements { container, bytes }))
    }
}

impl AsRef<[u8]> for AnyBytes {
    fn as_ref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

/// A typed container, seen as bytes.
pub struct Elements<Container> {
    container: Container,
    bytes: usize,
}

impl Elements<Vec<u64>> {
    /// Aligned for every element type.
    pub fn zeroed(bytes: usize) -> Self {
        let container = vec![0; bytes.div_ceil(8)];
        Self { container, bytes }
    }
}

impl<T: NoUninit, Container: Deref<Target = [T]>> AsRef<[u8]> for Elements<Container> {
    fn as_ref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.container)[..self.bytes]
    }
}

impl AsMut<[u8]> for Elements<Vec<u64>> {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.container)[..self.bytes]
    }
}
