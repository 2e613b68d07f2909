//! Compression, checksums and filters. Codecs turn bytes into bytes and know nothing of files.

mod checksum;
mod filter;
mod frames;
mod planes;
pub(crate) mod seek_table;

pub use checksum::Checksum;
pub(crate) use checksum::{Digest, Hasher, crc32c, crc32c_join};
pub(crate) use filter::Filter;
pub use frames::Compression;
pub(crate) use frames::{Decoder, Encoder, Encoding, zstd_fault, zstd_stream};
