//! Compression, checksums and filters. Codecs turn bytes into bytes and know nothing of files.

#[cfg(feature = "hdf5")]
mod blosc;
mod checksum;
mod crc32c;
#[cfg(any(feature = "npz", feature = "pickle", feature = "hdf5"))]
pub(crate) mod deflate;
mod filter;
#[cfg(feature = "hdf5")]
mod fletcher32;
mod frames;
#[cfg(feature = "pickle")]
pub(crate) mod latin1;
#[cfg(feature = "hdf5")]
mod lz4;
#[cfg(feature = "hdf5")]
mod lzf;
mod planes;
mod probe;
pub(crate) mod seek_table;
#[cfg(feature = "hdf5")]
mod shuffle;
#[cfg(feature = "hdf5")]
mod zstd_filter;
mod zstd_frame;

pub use checksum::Checksum;
pub(crate) use checksum::{Digest, Hasher};
pub(crate) use crc32c::{crc32c, crc32c_extend, crc32c_join};
pub(crate) use filter::Filter;
pub use frames::Compression;
pub(crate) use frames::{Decoder, Encoder, Encoding, zstd_fault, zstd_stream};
#[cfg(feature = "hdf5")]
pub(crate) use {
    blosc::Blosc, deflate::Zlib, fletcher32::Fletcher32, lz4::Lz4, lzf::Lzf, shuffle::Shuffle,
    zstd_filter::Zstd,
};
