//! The reads of the `blocks` scenario, and the batches that they must deliver.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rayon::prelude::*;

use super::{Dataset, Dtype, Layout, Stream, rng};
use crate::model::{BlockRead, Digest, SpooledTensor};

#[derive(Clone, Debug, PartialEq)]
pub struct BlockPlan {
    pub batches: Vec<Vec<BlockRead>>,
    /// The bytes of all batches, as f32.
    pub delivered_bytes: u64,
}

impl BlockPlan {
    pub const DEFAULT_READS: usize = 64;
    pub const DEFAULT_BATCH: usize = 4;

    /// The share of the bytes read that an earlier read has already fetched.
    pub fn reread_share(&self, layout: &Layout) -> f64 {
        let mut runs: HashMap<&String, Vec<(u64, u64)>> = HashMap::new();
        for read in self.batches.iter().flatten() {
            for name in &read.tensors {
                runs.entry(name).or_default().push((read.start, read.end));
            }
        }
        let (mut all, mut again) = (0, 0);
        for tensor in &layout.tensors {
            let mut runs = runs.remove(&tensor.name).unwrap_or_default();
            runs.sort_unstable();
            let mut reached = 0;
            for (start, end) in runs {
                all += (end - start) * tensor.row_bytes();
                again += end.min(reached).saturating_sub(start) * tensor.row_bytes();
                reached = reached.max(end);
            }
        }
        again as f64 / all.max(1) as f64
    }
}

impl Layout {
    /// Each read takes one random run of a fifth of the rows from every tensor of a random sample.
    pub fn plan_blocks(&self, seed: u64, reads: usize, batch: usize) -> Result<BlockPlan> {
        ensure!(reads > 0 && batch > 0, "`blocks` needs at least one read");
        let has_rows = |tensor: &SpooledTensor| !tensor.shape.is_empty() && tensor.length > 0;
        let samples = self.tensors.chunks(self.tensors_per_sample);
        let samples: Vec<_> = samples.filter(|s| s.iter().all(has_rows)).collect();
        ensure!(!samples.is_empty(), "`blocks` needs a tensor that has rows");

        let mut rng = rng(seed, Stream::Blocks);
        let (mut all, mut values) = (Vec::new(), 0);
        for _ in 0..reads {
            let sample = samples[rng.random_range(0..samples.len() as u64) as usize];
            let rows = sample[0].shape[0];
            let run = (rows / 5).max(1);
            let start = rng.random_range(0..=rows - run);
            let width = |tensor: &SpooledTensor| tensor.shape[1..].iter().product::<u64>();
            values += run * sample.iter().map(width).sum::<u64>();
            all.push(BlockRead {
                tensors: sample.iter().map(|tensor| tensor.name.clone()).collect(),
                start,
                end: start + run,
            });
        }
        Ok(BlockPlan {
            batches: all.chunks(batch).map(<[_]>::to_vec).collect(),
            delivered_bytes: values * Dtype::F32.size(),
        })
    }
}

impl Dataset {
    /// The right answer for each batch, worked out from the values.
    pub fn block_digests(&self, plan: &BlockPlan) -> Result<Vec<Digest>> {
        let rows = self.rows()?;
        let tensors = self.manifest.tensors.iter();
        let by_name: HashMap<_, _> = tensors.map(|t| (t.name.as_str(), t)).collect();

        let digest = |(index, batch): (usize, &Vec<BlockRead>)| {
            let mut values = Vec::new();
            for read in batch {
                for name in &read.tensors {
                    let tensor = by_name.get(name.as_str());
                    let tensor = tensor.with_context(|| format!("no tensor {name:?}"))?;
                    let bytes = rows.read(tensor, read.start..read.end)?;
                    tensor.element_type()?.extend_f32(&bytes, &mut values);
                }
            }
            Ok(Digest::of_batch(
                index,
                bytemuck::cast_slice::<f32, _>(&values),
            ))
        };
        plan.batches.par_iter().enumerate().map(digest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dataset::DatasetSpec;
    use crate::model::Distribution;

    #[test]
    fn rows_that_reads_share_count_as_reread() {
        let spec = DatasetSpec {
            distribution: Distribution::Single,
            elements: 100,
            ..DatasetSpec::default()
        };
        let layout = spec.layout().unwrap();
        let read = |(start, end)| BlockRead {
            tensors: vec![layout.tensors[0].name.clone()],
            start,
            end,
        };
        let plan = BlockPlan {
            batches: vec![[(10, 30), (0, 20), (50, 70), (50, 70)].map(read).to_vec()],
            delivered_bytes: 0,
        };
        assert_eq!(plan.reread_share(&layout), 30.0 / 80.0);
    }
}
