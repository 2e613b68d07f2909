//! The start of the HDF5 data: field widths, the file's length and the root group.

use super::checksum;
use super::cursor::{Cursor, Widths};
use super::file::File;
use crate::fault::{Fault, Outcome};
use crate::limits::Limits;
use crate::source::Input;

pub(super) const SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1A\n";
const WHAT: &str = "the superblock";
const MIN_USER_BLOCK: u64 = 512;

pub(super) struct Superblock {
    pub(super) root: u64,
    /// An object header with settings for the whole file.
    pub(super) extension: Option<u64>,
}

/// The superblock is at the start, or after a user block whose size is a power of two.
pub(super) fn find(input: &Input) -> Outcome<Option<u64>> {
    let mut offset = 0u64;
    while input.require(offset, SIGNATURE.len() as u64, WHAT).is_ok() {
        if input.read_array(offset, WHAT)? == *SIGNATURE {
            return Ok(Some(offset));
        }
        offset = offset.saturating_mul(2).max(MIN_USER_BLOCK);
    }
    Ok(None)
}

pub(super) fn read<'a>(input: &Input<'a>, limits: Limits) -> Outcome<(File<'a>, Superblock)> {
    let base = find(input)?.ok_or_else(|| Fault::malformed("it has no HDF5 signature"))?;
    let start: [u8; 16] = input.read_array(base, WHAT)?;
    let version = start[8];
    let (widths_at, fixed_len) = match version {
        0 => (13, 24),
        1 => (13, 28),
        2 | 3 => (9, 12),
        _ => {
            return Err(Fault::unsupported(format_args!(
                "HDF5 superblock version {version} is not supported"
            )));
        }
    };
    let widths = Widths {
        address: start[widths_at].into(),
        length: start[widths_at + 1].into(),
    };
    let Widths {
        address: address @ (2 | 4 | 8),
        length: length @ (2 | 4 | 8),
    } = widths
    else {
        return Err(Fault::unsupported(
            "only HDF5 addresses and lengths of 2, 4 or 8 bytes are supported",
        ));
    };
    let is_old = version < 2;
    let len = fixed_len
        + 4 * address
        + if is_old {
            length + address
        } else {
            checksum::LEN
        };
    let bytes = input.read(base, len as u64, WHAT)?;
    let mut cursor = Cursor::new(&bytes[fixed_len..], widths, WHAT);
    let (stated_base, extension, stated_end) = (
        cursor.address()?,
        cursor.optional_address()?,
        cursor.address()?,
    );
    let mut driver = None;
    if is_old {
        driver = cursor.optional_address()?;
        cursor.skip(length)?;
    }
    let root = cursor.address()?;
    if !is_old {
        checksum::verify(&bytes[..len - checksum::LEN], cursor.rest, WHAT)?;
    }
    // A user block that was put in front later moves everything, and changes no field.
    let end = stated_end.saturating_sub(stated_base).saturating_add(base);
    if end > input.len() {
        return Err(match driver {
            Some(_) => {
                Fault::unsupported("it is truncated, or one member of a family of HDF5 files")
            }
            None => Fault::truncated(format_args!(
                "byte {end}, where its superblock says that it ends"
            )),
        });
    }
    let superblock = Superblock {
        root,
        extension: extension.filter(|_| !is_old),
    };
    Ok((File::new(input, base, widths, limits), superblock))
}
