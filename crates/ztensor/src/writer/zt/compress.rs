//! The job that compression threads take: one frame of a large tensor, or many small tensors.

use std::io;

use super::blobs::BlobPlan;
use crate::codec::Encoder;
use crate::writer::pipeline::Job;

/// Decoded bytes in a frame. Larger frames barely compress weights better, and a read of a few
/// rows decodes whole frames.
pub(super) const FRAME_LEN: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Batch {
    pub(super) simd: bool,
    pub(super) input: Vec<u8>,
    pub(super) output: Vec<u8>,
    pub(super) segments: Vec<Segment>,
}

/// One frame.
pub(super) struct Segment {
    pub(super) plan: BlobPlan,
    pub(super) input_len: usize,
    pub(super) output_len: usize,
    pub(super) ends_blob: bool,
}

impl Job for Batch {
    type Scratch = Encoder;

    fn run(&mut self, encoder: &mut Encoder) -> io::Result<()> {
        self.output.clear();
        let mut input = &self.input[..];
        for segment in &mut self.segments {
            let (frame, rest) = input.split_at(segment.input_len);
            let start = self.output.len();
            encoder.frame(
                segment.plan.compression,
                segment.plan.dtype,
                self.simd,
                frame,
                &mut self.output,
            )?;
            segment.output_len = self.output.len() - start;
            input = rest;
        }
        Ok(())
    }
}
