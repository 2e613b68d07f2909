//! Compression, checksums and filters. Codecs turn bytes into bytes and know nothing of files.

#[cfg(any(feature = "hdf5", feature = "zarr"))]
mod blosc;
mod cast;
#[cfg(feature = "zarr")]
mod checked;
mod checksum;
mod crc;
pub(crate) mod deflate;
mod filter;
#[cfg(any(feature = "hdf5", feature = "zarr"))]
mod fletcher32;
mod frames;
#[cfg(feature = "pickle")]
pub(crate) mod latin1;
#[cfg(any(feature = "hdf5", feature = "zarr"))]
mod lz4;
#[cfg(feature = "hdf5")]
mod lzf;
#[cfg(any(feature = "pickle", feature = "hdf5", feature = "zarr"))]
pub(crate) mod numeric;
mod planes;
mod probe;
pub(crate) mod seek_table;
#[cfg(any(feature = "hdf5", feature = "zarr"))]
mod shuffle;
#[cfg(any(feature = "pickle", feature = "hdf5", feature = "zarr"))]
mod stream;
pub(crate) mod zip_deflate;
#[cfg(any(feature = "hdf5", feature = "zarr"))]
mod zstd_filter;
mod zstd_frame;

pub(crate) use cast::Cast;
#[cfg(feature = "zarr")]
pub(crate) use checked::{Checked, Sum};
pub use checksum::Checksum;
pub(crate) use checksum::{Digest, Hasher};
pub(crate) use crc::{Crc, crc32c};
pub(crate) use filter::{Filter, StreamFilter};
pub use frames::Compression;
pub(crate) use frames::{Decoder, Encoder, Encoding};
#[cfg(feature = "hdf5")]
pub(crate) use lzf::Lzf;
#[cfg(any(feature = "pickle", feature = "hdf5", feature = "zarr"))]
pub(crate) use stream::Stream;
pub(crate) use zstd_frame::{zstd_fault, zstd_stream};
#[cfg(any(feature = "hdf5", feature = "zarr"))]
pub(crate) use {
    blosc::Blosc, deflate::Zlib, fletcher32::Fletcher32, lz4::Lz4, shuffle::Shuffle,
    zstd_filter::Zstd,
};
