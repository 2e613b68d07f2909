//! The data loader of the `blocks` scenario. A contender supplies only the read of some rows.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ztbench_worker::touch;

use super::{Timer, ValueType, share_out};
use crate::model::{BlockRead, Digest, Dtype, Manifest, Mode};
use crate::platform::memory::Arena;
use crate::protocol::{BlockTimes, Measurement};

pub struct Loader {
    batches: Vec<Batch>,
    workers: usize,
}

struct Batch {
    reads: Vec<BlockRead>,
    /// Known ahead, as a training loop knows the shape of its input.
    bytes: usize,
}

impl Loader {
    pub(super) fn new(
        batches: Vec<Vec<BlockRead>>,
        workers: usize,
        manifest: &Manifest,
    ) -> Result<Self> {
        let tensors = manifest.tensors.iter();
        let shapes: HashMap<_, _> = tensors.map(|t| (&t.name, t.shape.as_slice())).collect();
        let size = |reads: Vec<BlockRead>| {
            let mut values = 0;
            for BlockRead {
                tensors,
                start,
                end,
            } in &reads
            {
                for name in tensors {
                    let shape = shapes.get(name).and_then(|shape| shape.split_first());
                    let shape = shape.filter(|(rows, _)| start <= end && end <= rows);
                    let missing = || format!("tensor {name:?} has no rows {start}..{end}");
                    values +=
                        (end - start) * shape.with_context(missing)?.1.iter().product::<u64>();
                }
            }
            let bytes = (values * Dtype::F32.size()) as usize;
            Ok(Batch { reads, bytes })
        };
        let batches = batches.into_iter().map(size).collect::<Result<_>>()?;
        Ok(Self { batches, workers })
    }

    /// Each tensor that some read needs, once.
    pub(super) fn names(&self) -> Vec<String> {
        let reads = self.batches.iter().flat_map(|batch| &batch.reads);
        let names: BTreeSet<_> = reads.flat_map(|read| &read.tensors).collect();
        names.into_iter().cloned().collect()
    }

    /// Builds every batch. Each thread gets its own reader from `new_reader`; a reader takes the
    /// name of a tensor and a range of its rows, and puts those rows into the sink.
    pub fn run<Reader>(
        &self,
        timer: Timer,
        new_reader: impl Fn() -> Result<Reader> + Sync,
    ) -> Result<Measurement>
    where
        Reader: FnMut(&str, Range<u64>, &mut Sink) -> Result<()>,
    {
        let threads = share_out(self.workers, self.batches.iter().enumerate(), |queue| {
            let (mut reader, mut stages) = (new_reader()?, Stages::default());
            let build = |(index, batch)| Ok((index, stages.build(batch, &mut reader)?));
            let built: Vec<_> = queue.map(build).collect::<Result<_>>()?;
            // Freeing is not timed, and a dropped mapping would count as private memory. Some
            // readers cannot leave their thread, so the end of the process frees them.
            std::mem::forget(reader);
            Ok((built, stages))
        })?;
        let mut measurement = timer.stop();

        let mut times = BlockTimes::default();
        for (built, stages) in threads {
            times.read_ns += stages.times.read_ns;
            times.transform_ns += stages.times.transform_ns;
            times.collate_ns += stages.times.collate_ns;
            times.latencies_ns.extend(stages.times.latencies_ns);
            for (index, values) in built {
                let digest = Digest::of_batch(index, &values);
                measurement.tensors.push(digest);
            }
        }
        Ok(Measurement {
            read_ns: Some(measurement.total_ns - measurement.open_ns.unwrap_or(0)),
            mode: Some(Mode::Owned),
            blocks: Some(times),
            ..measurement
        })
    }
}

/// What one thread keeps from batch to batch.
#[derive(Default)]
struct Stages {
    times: BlockTimes,
    floats: Vec<f32>,
}

impl Stages {
    fn build(
        &mut self,
        batch: &Batch,
        reader: &mut impl FnMut(&str, Range<u64>, &mut Sink) -> Result<()>,
    ) -> Result<Arena> {
        let lap = Instant::now();
        // Huge pages, as numpy gives the Python contenders for an array of this size.
        let mut values = Arena::new(batch.bytes)?;
        let mut sink = Sink {
            room: &mut values,
            stages: self,
            lap,
        };
        sink.stages.times.collate_ns += sink.lap();
        for read in &batch.reads {
            let latency = |sink: &Sink| sink.stages.times.read_ns + sink.stages.times.transform_ns;
            let before = latency(&sink);
            for name in &read.tensors {
                reader(name, read.start..read.end, &mut sink)?;
            }
            let spent = latency(&sink) - before;
            sink.stages.times.latencies_ns.push(spent);
        }
        ensure!(sink.room.is_empty(), "the reads gave too few values");
        Ok(values)
    }
}

/// Takes the rows that a contender has read through the remaining stages.
pub struct Sink<'a> {
    room: &'a mut [u8],
    stages: &'a mut Stages,
    lap: Instant,
}

impl Sink<'_> {
    pub fn put(&mut self, dtype: ValueType, rows: &[u8]) -> Result<()> {
        let dtype = dtype.stored();
        touch(std::iter::once(rows));
        self.stages.times.read_ns += self.lap();

        if dtype != Dtype::F32 {
            self.stages.floats.clear();
            dtype.extend_f32(rows, &mut self.stages.floats);
        }
        self.stages.times.transform_ns += self.lap();

        let floats = match dtype {
            Dtype::F32 => rows,
            _ => bytemuck::cast_slice(&self.stages.floats),
        };
        let place = self.room.split_off_mut(..floats.len());
        let place = place.context("the reads gave too many values")?;
        place.copy_from_slice(floats);
        self.stages.times.collate_ns += self.lap();
        Ok(())
    }

    fn lap(&mut self) -> u64 {
        let start = std::mem::replace(&mut self.lap, Instant::now());
        start.elapsed().as_nanos() as u64
    }
}
