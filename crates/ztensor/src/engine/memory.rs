//! Where a target's bytes go.

use crate::Result;

/// Takes some bytes of one result: its number, where in it they belong, and the bytes.
pub(crate) type Visit<'a> = dyn Fn(usize, u64, &[u8]) -> Result<()> + Sync + 'a;

pub(crate) enum Memory<'a> {
    Host(&'a mut [u8]),
    /// Out of the engine's reach, as on a GPU. Only for values that arrive in runs, and finished.
    Elsewhere {
        visit: &'a &'a Visit<'a>,
        result: u32,
        start: u64,
        len: u64,
    },
}

impl Default for Memory<'_> {
    fn default() -> Self {
        Self::Host(&mut [])
    }
}

impl<'a> From<&'a mut [u8]> for Memory<'a> {
    fn from(bytes: &'a mut [u8]) -> Self {
        Self::Host(bytes)
    }
}

impl<'a> Memory<'a> {
    #[inline]
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Host(bytes) => bytes.len() as u64,
            Self::Elsewhere { len, .. } => *len,
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// No bytes, if they are elsewhere.
    #[inline]
    pub(crate) fn host(&self) -> &[u8] {
        match self {
            Self::Host(bytes) => bytes,
            Self::Elsewhere { .. } => &[],
        }
    }

    #[inline]
    pub(crate) fn host_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Host(bytes) => bytes,
            Self::Elsewhere { .. } => &mut [],
        }
    }

    pub(super) fn reborrow(&mut self) -> Memory<'_> {
        match *self {
            Self::Host(ref mut bytes) => Memory::Host(bytes),
            Self::Elsewhere {
                visit,
                result,
                start,
                len,
            } => Memory::Elsewhere {
                visit,
                result,
                start,
                len,
            },
        }
    }

    /// Cuts off its first `count` bytes, which it must have.
    #[inline]
    pub(super) fn take_front(&mut self, count: u64) -> Self {
        match self {
            Self::Host(bytes) => {
                Self::Host(bytes.split_off_mut(..count as usize).unwrap_or_default())
            }
            Self::Elsewhere {
                visit,
                result,
                start,
                len,
            } => {
                (*start, *len) = (*start + count, *len - count);
                Self::Elsewhere {
                    visit,
                    result: *result,
                    start: *start - count,
                    len: count,
                }
            }
        }
    }
}
