//! The shape of a dataset or an attribute.

use smallvec::SmallVec;

use super::cursor::Cursor;
use crate::fault::{Fault, Outcome};

pub(super) type Dimensions = SmallVec<[u64; 4]>;

/// In `max_shape`, an axis that can grow without bound.
pub(super) const UNLIMITED: u64 = u64::MAX;

pub(super) struct Dataspace {
    pub(super) shape: Dimensions,
    pub(super) max_shape: Dimensions,
}

impl Dataspace {
    pub(super) fn read(mut message: Cursor) -> Outcome<Self> {
        const NULL: u8 = 2;
        let (version, rank, flags) = (message.u8()?, message.u8()?, message.u8()?);
        match (version, message.u8()?) {
            (1, _) => message.skip(4)?,
            (2, NULL) => {
                return Err(Fault::unsupported(
                    "it has a null dataspace: no shape and no values",
                ));
            }
            (2, _) => {}
            _ => return Err(message.damaged()),
        }
        let mut shape = Dimensions::new();
        for _ in 0..rank {
            shape.push(message.length()?);
        }
        let mut max_shape = Dimensions::from_slice(&shape);
        if flags & 1 != 0 {
            for most in &mut max_shape {
                let stated = message
                    .optional(message.widths.length)?
                    .unwrap_or(UNLIMITED);
                message.ensure(stated >= *most)?;
                *most = stated;
            }
        }
        Ok(Self { shape, max_shape })
    }
}
