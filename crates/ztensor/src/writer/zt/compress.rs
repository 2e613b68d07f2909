//! The job that compression threads take: one frame of a large tensor, or many small tensors.

use std::io;
use std::ops::Range;

use super::blobs::BlobPlan;
use crate::codec::Encoder;
use crate::writer::pipeline::Job;

/// Decoded bytes in a frame. Larger frames barely compress weights better, and a read of a few
/// rows decodes whole frames.
pub(super) const FRAME_LEN: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Batch {
    simd: bool,
    /// It keeps its length from one use to the next, so that it is not cleared again.
    staged: Vec<u8>,
    output: Vec<u8>,
    segments: Vec<Segment>,
}

/// One frame.
pub(super) struct Segment {
    pub(super) plan: BlobPlan,
    pub(super) decoded_len: usize,
    pub(super) ends_blob: bool,
    staged: Range<usize>,
    /// The frame is this much of its staged bytes, and then its output.
    kept: usize,
    output: Range<usize>,
}

impl Batch {
    /// Copies a frame's values, so that the caller's next tensor is compressed beside this one.
    pub(super) fn add(&mut self, plan: BlobPlan, simd: bool, values: &[u8], ends_blob: bool) {
        let start = self.len();
        let end = start + Encoder::staged_len(plan.compression, plan.dtype, values.len());
        if self.staged.len() < end {
            self.staged.resize(end, 0);
        }
        Encoder::stage(
            plan.compression,
            plan.dtype,
            simd,
            values,
            &mut self.staged[start..end],
        );
        self.simd = simd;
        self.segments.push(Segment {
            plan,
            decoded_len: values.len(),
            ends_blob,
            staged: start..end,
            kept: 0,
            output: 0..0,
        });
    }

    pub(super) fn len(&self) -> usize {
        self.segments.last().map_or(0, |last| last.staged.end)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// Empties a batch that has run, and gives each frame in two parts.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = (Segment, [&[u8]; 2])> {
        self.segments.drain(..).map(|segment| {
            let kept = &self.staged[segment.staged.start..][..segment.kept];
            let output = &self.output[segment.output.clone()];
            (segment, [kept, output])
        })
    }
}

impl Job for Batch {
    type Scratch = Encoder;

    fn run(&mut self, encoder: &mut Encoder) -> io::Result<()> {
        self.output.clear();
        for segment in &mut self.segments {
            let (
                BlobPlan {
                    compression, dtype, ..
                },
                start,
            ) = (segment.plan, self.output.len());
            let staged = &mut self.staged[segment.staged.clone()];
            segment.kept =
                encoder.frame(compression, dtype, self.simd, staged, &mut self.output)?;
            segment.output = start..self.output.len();
        }
        Ok(())
    }
}
