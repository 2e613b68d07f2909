//! The `planes` encoding of one block. `docs/zt-format.md` specifies it.
//!
//! In trained weights the exponent is skewed and the mantissa is noise. Splitting values into byte
//! planes lets an entropy coder see the skew, and lets the noise be stored without any work.

mod transpose;

use std::io;

use zstd::bulk::Decompressor;

use super::frames::decode_zstd;
use super::probe;
use super::zstd_frame::ZstdEncoder;
use crate::DType;
use crate::fault::{Fault, Outcome};
use transpose::Layout;

/// Width and rotation, which the planes' stored lengths follow.
const HEADER_LEN: usize = 2;
const RIVAL_ZSTD_LEVEL: i32 = 3;

#[derive(Default)]
pub(super) struct Encoder {
    planes: Vec<u8>,
    rival: Vec<u8>,
}

impl Encoder {
    /// Appends one block. `input` holds whole elements.
    pub(super) fn block(
        &mut self,
        zstd: &mut ZstdEncoder,
        dtype: DType,
        simd: bool,
        input: &[u8],
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let layout = Layout::for_dtype(dtype);
        self.planes.resize(input.len(), 0);
        transpose::split(layout, simd, input, &mut self.planes);
        let start = out.len();
        append_block(layout, &self.planes, out, |plane, out| {
            if probe::is_skewed(plane) {
                zstd.append_entropy_coded(plane, out)
            } else {
                Ok(())
            }
        })?;

        // Entropy coding cannot see repeats, as in pruned or tiled data. Race real zstd there.
        if probe::has_repeats(input, 8) {
            self.rival.clear();
            append_block(Layout::WHOLE, input, &mut self.rival, |all, out| {
                zstd.append(RIVAL_ZSTD_LEVEL, all, out)
            })?;
            if self.rival.len() < out.len() - start {
                out.truncate(start);
                out.extend_from_slice(&self.rival);
            }
        }
        Ok(())
    }
}

/// `compress` appends a zstd frame, or nothing. A plane is stored as it is unless that is smaller.
fn append_block(
    layout: Layout,
    planes: &[u8],
    out: &mut Vec<u8>,
    mut compress: impl FnMut(&[u8], &mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    out.extend([layout.width as u8, u8::from(layout.rotated)]);
    let lengths = out.len();
    out.resize(lengths + 4 * layout.width, 0);
    let plane_len = planes.len() / layout.width;
    for index in 0..layout.width {
        let plane = &planes[index * plane_len..][..plane_len];
        let start = out.len();
        compress(plane, out)?;
        if !(1..plane_len).contains(&(out.len() - start)) {
            out.truncate(start);
            out.extend_from_slice(plane);
        }
        let stored_len = (out.len() - start) as u32;
        out[lengths + 4 * index..][..4].copy_from_slice(&stored_len.to_le_bytes());
    }
    Ok(())
}

pub(super) fn decode_block(
    zstd: &mut Decompressor,
    scratch: &mut Vec<u8>,
    simd: bool,
    stored: &[u8],
    out: &mut [u8],
) -> Outcome<()> {
    let damaged = || Fault::malformed("a block of byte planes is damaged");
    let (&[width, rotated], rest) = stored
        .split_first_chunk::<HEADER_LEN>()
        .ok_or_else(damaged)?;
    let layout =
        Layout::new(width, rotated).filter(|layout| out.len().is_multiple_of(layout.width));
    let layout = layout.ok_or_else(damaged)?;
    let (lengths, mut payload) = rest
        .split_at_checked(4 * layout.width)
        .ok_or_else(damaged)?;

    let plane_len = out.len() / layout.width;
    if scratch.len() < out.len() {
        scratch.resize(out.len(), 0);
    }
    let mut spare = &mut scratch[..];
    let mut planes: [&[u8]; 8] = Default::default();
    for (plane, length) in planes.iter_mut().zip(lengths.as_chunks().0) {
        *plane = payload
            .split_off(..u32::from_le_bytes(*length) as usize)
            .ok_or_else(damaged)?;
        if plane.len() != plane_len {
            let decoded = spare.split_off_mut(..plane_len).ok_or_else(damaged)?;
            decode_zstd(zstd, plane, decoded)?;
            *plane = decoded;
        }
    }
    if !payload.is_empty() {
        return Err(damaged());
    }
    transpose::merge(layout, simd, &planes, out);
    Ok(())
}
