//! Tensor dimensions.

use std::{fmt, ops::Deref};

use smallvec::SmallVec;

use crate::fault::{Fault, Outcome};

/// Dimensions, outermost first. It dereferences to `[u64]`, and equals vectors, slices and arrays.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape(SmallVec<[u64; 4]>);

impl Shape {
    /// The dimensions as a slice.
    pub fn as_slice(&self) -> &[u64] {
        &self.0
    }

    pub(crate) fn push(&mut self, dimension: u64) {
        self.0.push(dimension);
    }
}

pub(crate) fn element_count(shape: &[u64]) -> Outcome<u64> {
    if shape.contains(&0) {
        return Ok(0);
    }
    let count = shape
        .iter()
        .try_fold(1u64, |count, &dimension| count.checked_mul(dimension));
    count.ok_or_else(|| Fault::malformed(format_args!("shape {shape:?} has too many elements")))
}

impl Deref for Shape {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        &self.0
    }
}

impl AsRef<[u64]> for Shape {
    fn as_ref(&self) -> &[u64] {
        self
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}

impl From<&[u64]> for Shape {
    fn from(dimensions: &[u64]) -> Self {
        Self(SmallVec::from_slice(dimensions))
    }
}

impl From<Shape> for Vec<u64> {
    fn from(shape: Shape) -> Self {
        shape.0.into_vec()
    }
}

impl FromIterator<u64> for Shape {
    fn from_iter<I: IntoIterator<Item = u64>>(dimensions: I) -> Self {
        Self(dimensions.into_iter().collect())
    }
}

impl<'a> IntoIterator for &'a Shape {
    type Item = &'a u64;
    type IntoIter = std::slice::Iter<'a, u64>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

macro_rules! equals {
    ($([$($generics:tt)*] $other:ty),*) => {$(
        impl<$($generics)*> PartialEq<$other> for Shape {
            fn eq(&self, other: &$other) -> bool {
                self[..] == other[..]
            }
        }

        impl<$($generics)*> PartialEq<Shape> for $other {
            fn eq(&self, other: &Shape) -> bool {
                self[..] == other[..]
            }
        }
    )*};
}

equals!([] Vec<u64>, [] [u64], [] &[u64], [const N: usize] [u64; N], [const N: usize] &[u64; N]);
