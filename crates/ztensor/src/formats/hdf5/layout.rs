//! The data layout message: where a dataset's values are.

use super::cursor::Cursor;
use super::dataspace::Dimensions;
use crate::fault::{Fault, Outcome};

const COMPACT: u8 = 0;
const CONTIGUOUS: u8 = 1;
const CHUNKED: u8 = 2;
const VIRTUAL: u8 = 3;

pub(super) enum Layout {
    /// In one run, which for compact data is inside the message. Old files do not give its length.
    Run {
        address: u64,
        len: Option<u64>,
    },
    Chunked(Chunked),
    /// Nothing was ever written.
    Unwritten,
}

pub(super) struct Chunked {
    /// The shape of a chunk, and then the size of an item.
    pub(super) dimensions: Dimensions,
    pub(super) index: Index,
    pub(super) address: u64,
    /// Chunks that reach past the dataset's edge are stored without filters.
    pub(super) raw_edges: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Index {
    BTree1,
    /// With its stored length and filter mask, if it is filtered.
    Single(Option<(u64, u64)>),
    Implicit,
    FixedArray,
    ExtensibleArray,
    BTree2,
}

impl Layout {
    /// `end_address` is where the message ends in the file.
    pub(super) fn read(mut message: Cursor, end_address: u64) -> Outcome<Self> {
        let message = &mut message;
        let version = match message.u8()? {
            1 | 2 => return Self::read_old(message, end_address),
            version @ 3..=5 => version,
            0 => return Err(message.damaged()),
            version => {
                return Err(Fault::unsupported(format_args!(
                    "HDF5 layout version {version} is not known"
                )));
            }
        };
        match message.u8()? {
            COMPACT => compact(message, 2, end_address),
            CONTIGUOUS => {
                let (address, len) = (message.optional_address()?, Some(message.length()?));
                Ok(address.map_or(Self::Unwritten, |address| Self::Run { address, len }))
            }
            CHUNKED if version == 3 => {
                let (count, address) = (message.u8()?, message.optional_address()?);
                Ok(chunked(
                    dimensions(message, count, 4)?,
                    Index::BTree1,
                    address,
                    false,
                ))
            }
            CHUNKED => Self::read_indexed(message),
            VIRTUAL => Err(Fault::unsupported(
                "it is a virtual dataset, made of parts of others",
            )),
            _ => Err(message.damaged()),
        }
    }

    /// Before HDF5 1.6.3.
    fn read_old(message: &mut Cursor, end_address: u64) -> Outcome<Self> {
        let (count, class) = (message.u8()?, message.u8()?);
        message.skip(5)?;
        let address = if class == COMPACT {
            None
        } else {
            message.optional_address()?
        };
        let dimensions = dimensions(message, count, 4)?;
        match class {
            COMPACT => compact(message, 4, end_address),
            CONTIGUOUS => {
                Ok(address.map_or(Self::Unwritten, |address| Self::Run { address, len: None }))
            }
            CHUNKED => Ok(chunked(dimensions, Index::BTree1, address, false)),
            _ => Err(message.damaged()),
        }
    }

    /// Since HDF5 1.10. The settings of each index are repeated in its own header.
    fn read_indexed(message: &mut Cursor) -> Outcome<Self> {
        let (flags, count, width) = (message.u8()?, message.u8()?, message.u8()?);
        let dimensions = dimensions(message, count, width.into())?;
        let (index, settings_len) = match message.u8()? {
            1 if flags & 2 != 0 => (
                Index::Single(Some((message.length()?, message.uint(4)?))),
                0,
            ),
            1 => (Index::Single(None), 0),
            2 => (Index::Implicit, 0),
            3 => (Index::FixedArray, 1),
            4 => (Index::ExtensibleArray, 5),
            5 => (Index::BTree2, 6),
            other => {
                return Err(Fault::unsupported(format_args!(
                    "HDF5 chunk index type {other} is not known"
                )));
            }
        };
        message.skip(settings_len)?;
        Ok(chunked(
            dimensions,
            index,
            message.optional_address()?,
            flags & 1 != 0,
        ))
    }
}

fn compact(message: &mut Cursor, len_width: usize, end_address: u64) -> Outcome<Layout> {
    let len = message.uint(len_width)?;
    let address = end_address - message.rest.len() as u64;
    message.take_stated(len)?;
    Ok(Layout::Run {
        address,
        len: Some(len),
    })
}

fn chunked(dimensions: Dimensions, index: Index, address: Option<u64>, raw_edges: bool) -> Layout {
    address.map_or(Layout::Unwritten, |address| {
        Layout::Chunked(Chunked {
            dimensions,
            index,
            address,
            raw_edges,
        })
    })
}

fn dimensions(message: &mut Cursor, count: u8, width: usize) -> Outcome<Dimensions> {
    (0..count).map(|_| message.uint(width)).collect()
}
