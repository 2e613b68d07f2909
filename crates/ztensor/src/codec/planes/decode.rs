//! Decodes a block straight into its destination.

use super::TIERED;
use super::tiers::{self, RUN_LEN};
use super::transpose::{self, Layout};
use crate::DType;
use crate::codec::zstd_frame::ZstdDecoder;
use crate::fault::{Fault, Outcome};
use crate::platform::Simd;

#[derive(Default)]
pub(in crate::codec) struct Decoder {
    /// The planes that zstd decoded.
    planes: Vec<u8>,
    tiers: tiers::Coder,
}

impl Decoder {
    pub(in crate::codec) fn block(
        &mut self,
        zstd: &mut ZstdDecoder,
        simd: Simd,
        stored: &[u8],
        out: &mut [u8],
    ) -> Outcome<()> {
        let (&[width, flags], rest) = stored.split_first_chunk().ok_or_else(damaged)?;
        let layout = Layout::new(width, flags & !TIERED)
            .filter(|layout| out.len().is_multiple_of(layout.width))
            .ok_or_else(damaged)?;
        let (lengths, mut payload) = rest
            .split_at_checked(4 * layout.width)
            .ok_or_else(damaged)?;
        let mut planes: [&[u8]; 8] = Default::default();
        for (plane, length) in planes.iter_mut().zip(lengths.as_chunks().0) {
            *plane = payload
                .split_off(..u32::from_le_bytes(*length) as usize)
                .ok_or_else(damaged)?;
        }
        if !payload.is_empty() {
            return Err(damaged());
        }

        let (is_tiered, plane_len) = (flags & TIERED != 0, out.len() / layout.width);
        let others = &mut planes[..layout.width - usize::from(is_tiered)];
        let needed = others.iter().filter(|it| it.len() != plane_len).count() * plane_len;
        if self.planes.len() < needed {
            self.planes.resize(needed, 0);
        }
        let mut spare = &mut self.planes[..];
        for plane in others.iter_mut().filter(|it| it.len() != plane_len) {
            let decoded = spare.split_off_mut(..plane_len).ok_or_else(damaged)?;
            zstd.decode(plane, decoded)?;
            *plane = decoded;
        }
        if !is_tiered {
            transpose::merge(layout, simd, &planes, out);
            return Ok(());
        }

        let mut tiered = planes[layout.width - 1];
        for (index, out) in out.chunks_mut(RUN_LEN * layout.width).enumerate() {
            let (start, len) = (index * RUN_LEN, out.len() / layout.width);
            let bf16 = (layout == Layout::for_dtype(DType::BF16))
                .then(|| (&planes[0][start..], &mut *out));
            let top = self
                .tiers
                .decode_run(simd, &mut tiered, len, bf16)
                .ok_or_else(damaged)?;
            let complete = len - top.len();
            let mut rest = planes.map(|plane| plane.get(start + complete..).unwrap_or_default());
            rest[layout.width - 1] = top;
            transpose::merge(layout, simd, &rest, &mut out[complete * layout.width..]);
        }
        tiered.is_empty().then_some(()).ok_or_else(damaged)
    }
}

fn damaged() -> Fault {
    Fault::malformed("a block of byte planes is damaged")
}
