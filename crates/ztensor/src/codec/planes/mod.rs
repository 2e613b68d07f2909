//! One block of the `planes` and `planes2` encodings. `docs/library/zt-format.md` specifies them.
//!
//! In trained weights the exponent is skewed and the mantissa is noise. Splitting values into byte
//! planes lets a coder see the skew, and lets the noise be stored without any work.

mod decode;
mod encode;
mod ranking;
mod tiers;
mod transpose;

pub(super) use decode::Decoder;
pub(super) use encode::{Encoder, header_len, stage};

/// A block's flag: each value was rotated left by one bit.
const ROTATED: u8 = 1;
/// A block's flag: the top plane is in the tiered code.
const TIERED: u8 = 2;
