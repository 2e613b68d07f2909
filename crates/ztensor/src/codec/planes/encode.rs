//! Chooses how each plane of a block is coded.

use std::io;

use super::transpose::{self, Layout};
use super::{ROTATED, TIERED, tiers};
use crate::DType;
use crate::codec::probe;
use crate::codec::zstd_frame::ZstdEncoder;
use crate::platform::Simd;

const RIVAL_ZSTD_LEVEL: i32 = 3;
/// The tiered code decodes so much quicker than zstd that it may cost this part of a block's size.
const SLACK_DIVISOR: usize = 128;

/// Width, flags, and the length of each plane.
pub(in crate::codec) fn header_len(dtype: DType) -> usize {
    2 + 4 * dtype.byte_size()
}

/// Puts the planes of `values` behind the room for a header.
pub(in crate::codec) fn stage(dtype: DType, simd: Simd, values: &[u8], staged: &mut [u8]) {
    let planes = &mut staged[header_len(dtype)..];
    transpose::split(Layout::for_dtype(dtype), simd, values, planes);
}

#[derive(Default)]
pub(in crate::codec) struct Encoder {
    tiers: tiers::Coder,
    rival: Vec<u8>,
    values: Vec<u8>,
}

impl Encoder {
    /// Makes a block of a start of `staged`, whose length it gives, and what it appends to `out`.
    pub(in crate::codec) fn block(
        &mut self,
        zstd: &mut ZstdEncoder,
        dtype: DType,
        simd: Simd,
        staged: &mut [u8],
        out: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let layout = Layout::for_dtype(dtype);
        let (header, all) = staged.split_at_mut(header_len(dtype));
        let plane_len = all.len() / layout.width;
        let planes: [&[u8]; 8] =
            std::array::from_fn(|at| all.get(at * plane_len..(at + 1) * plane_len).unwrap_or(&[]));
        let used = &planes[..layout.width];

        let (start, slack, mut is_tiered) = (out.len(), all.len() / SLACK_DIVISOR, false);
        let mut kept = code(layout, used, header, out, |is_top, plane, out| {
            is_tiered = is_top && !plane.is_empty() && self.tiers.encode(simd, plane, slack, out);
            match is_tiered {
                true => Ok(()),
                false => append_if_skewed(zstd, plane, out),
            }
        })?;
        header[1] |= u8::from(is_tiered) * TIERED;
        if !probe::planes_have_repeats(used) {
            return Ok(kept);
        }

        // A code for single bytes cannot see repeats, as in pruned or tiled data. Race zstd there.
        let mut to_beat = (kept + out.len() - start).saturating_sub(usize::from(is_tiered) * slack);
        let mut race = |layout, planes: &[&[u8]], compress: &mut Compress| {
            let mut own = vec![0; 2 + 4 * planes.len()];
            self.rival.clear();
            let own_kept = code(layout, planes, &mut own, &mut self.rival, compress)?;
            if own_kept + self.rival.len() < to_beat {
                (to_beat, kept) = (own_kept + self.rival.len(), 0);
                out.truncate(start);
                out.extend_from_slice(&own);
                let stored = &planes[..(own_kept - own.len()) / planes[0].len()];
                stored.iter().for_each(|plane| out.extend_from_slice(plane));
                out.extend_from_slice(&self.rival);
            }
            io::Result::Ok(())
        };
        if is_tiered {
            race(layout, used, &mut |_, plane, out| {
                append_if_skewed(zstd, plane, out)
            })?;
        }
        self.values.resize(all.len(), 0);
        transpose::merge(layout, simd, &planes, &mut self.values);
        race(Layout::WHOLE, &[&self.values], &mut |_, values, out| {
            zstd.append(RIVAL_ZSTD_LEVEL, values, out)
        })?;
        Ok(kept)
    }
}

fn append_if_skewed(zstd: &mut ZstdEncoder, plane: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    match probe::is_skewed(plane) {
        true => zstd.append_entropy_coded(plane, out),
        false => Ok(()),
    }
}

/// Is told whether a plane is the top one, and appends its code or nothing.
type Compress<'a> = dyn FnMut(bool, &[u8], &mut Vec<u8>) -> io::Result<()> + 'a;

/// Fills `header`, and appends the planes from the first on that gets smaller. Gives the length of
/// the header and the planes before that one, which are stored as they are.
fn code(
    layout: Layout,
    planes: &[&[u8]],
    header: &mut [u8],
    out: &mut Vec<u8>,
    mut compress: impl FnMut(bool, &[u8], &mut Vec<u8>) -> io::Result<()>,
) -> io::Result<usize> {
    let (first, mut kept) = (out.len(), header.len());
    header[..2].copy_from_slice(&[layout.width as u8, u8::from(layout.rotated) * ROTATED]);
    for (index, (plane, length)) in planes.iter().zip(header[2..].as_chunks_mut().0).enumerate() {
        let start = out.len();
        compress(index + 1 == planes.len(), plane, out)?;
        let mut stored_len = out.len() - start;
        if !(1..plane.len()).contains(&stored_len) {
            out.truncate(start);
            stored_len = plane.len();
            match start == first {
                true => kept += stored_len,
                false => out.extend_from_slice(plane),
            }
        }
        *length = (stored_len as u32).to_le_bytes();
    }
    Ok(kept)
}
