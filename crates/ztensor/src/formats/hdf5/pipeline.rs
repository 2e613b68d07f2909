//! The filters that a dataset's chunks went through.

use std::sync::Arc;

use super::cursor::Cursor;
use crate::catalog::Filters;
use crate::codec::{Blosc, Filter, Fletcher32, Lz4, Lzf, Shuffle, Stream, Zlib, Zstd};
use crate::fault::{Fault, Outcome};

/// A chunk's filter mask has this many bits.
const MAX_FILTERS: u8 = 32;
/// Lower numbers belong to HDF5 itself.
const FIRST_PLUGIN: usize = 256;

/// The filters, in the order that they are undone.
pub(super) fn read(mut message: Cursor) -> Outcome<Filters> {
    let (version, count) = (message.u8()?, message.u8()?);
    message.ensure(matches!(version, 1 | 2) && count <= MAX_FILTERS)?;
    let is_old = version == 1;
    message.skip_if(is_old, 6)?;
    let mut filters = Filters::new();
    for _ in 0..count {
        let id = message.short()?;
        let name_len = if is_old || id >= FIRST_PLUGIN {
            message.short()?
        } else {
            0
        };
        let (_flags, setting_count) = (message.short()?, message.short()?);
        message.skip(name_len)?;
        let settings = message.part(4 * setting_count)?;
        message.skip_if(is_old && setting_count % 2 == 1, 4)?;
        filters.insert(0, filter(id, settings)?);
    }
    Ok(filters)
}

fn filter(id: usize, mut settings: Cursor) -> Outcome<Arc<dyn Filter>> {
    let name = match id {
        1 => return Ok(Arc::new(Zlib)),
        2 => {
            return Ok(Arc::new(Shuffle {
                element_size: settings.uint(4)? as usize,
            }));
        }
        3 => return Ok(Arc::new(Fletcher32)),
        307 => return Ok(Arc::new(Stream::Bzip2)),
        32000 => return Ok(Arc::new(Lzf)),
        32001 => return Ok(Arc::new(Blosc)),
        32004 => return Ok(Arc::new(Lz4::Hdf5)),
        32015 => return Ok(Arc::new(Zstd)),
        4 => " (szip)",
        5 => " (n-bit)",
        6 => " (scale-offset)",
        32008 => " (bitshuffle)",
        32013 => " (zfp)",
        32026 => " (blosc2)",
        _ => "",
    };
    let plugin = if id < FIRST_PLUGIN {
        ""
    } else {
        ", with HDF5_PLUGIN_PATH set to the filter's folder, such as that of Python's hdf5plugin"
    };
    Err(Fault::unsupported(format_args!(
        "HDF5 filter {id}{name} is not supported; convert the file with \
         `h5repack -f NONE IN.h5 OUT.h5`{plugin}"
    )))
}
