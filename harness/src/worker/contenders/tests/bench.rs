//! A small dataset, and the jobs and right answers that go with it.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::model::{
    BlockRead, Digest, Dtype, Manifest, Mode, RealType, Scenario, Slice, SpooledTensor,
};
use crate::protocol::{self, Action, Contender, Job, Measurement, Reply, Request};

pub const READS: usize = 7;

pub struct Bench {
    pub folder: TempDir,
    pub tensors: Vec<SpooledTensor>,
    /// Of each tensor.
    pub bytes: Vec<Vec<u8>>,
}

impl Bench {
    pub fn new(tensors: &[(&str, Dtype, &[u64])]) -> Self {
        let mut bench = Self {
            folder: TempDir::new().unwrap(),
            tensors: Vec::new(),
            bytes: Vec::new(),
        };
        let mut spool = Vec::new();
        for &(name, dtype, shape) in tensors {
            spool.resize(spool.len().next_multiple_of(64), 0);
            let (offset, length) = (
                spool.len() as u64,
                shape.iter().product::<u64>() * dtype.size(),
            );
            // Small bytes make no NaN in any type, and a period of 61 fits no shape.
            let limit = if dtype == Dtype::Bool { 2 } else { 61 };
            let bytes = Vec::from_iter((offset..offset + length).map(|i| (i % 61 % limit) as u8));
            spool.extend(&bytes);
            bench.bytes.push(bytes);
            bench.tensors.push(SpooledTensor {
                name: name.to_owned(),
                dtype: dtype.to_string(),
                shape: shape.to_vec(),
                offset,
                length,
                ..SpooledTensor::default()
            });
        }
        fs::write(bench.path("spool"), spool).unwrap();
        bench
    }

    pub fn with_real(mut self, index: usize, dtype: &str, shape: &[u64]) -> Self {
        let (dtype, shape) = (dtype.to_owned(), shape.to_vec());
        self.tensors[index].real = Some(RealType { dtype, shape });
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The tensors as `contender` is told them.
    fn told(&self, contender: &Contender) -> Vec<SpooledTensor> {
        let mut tensors = self.tensors.clone();
        for tensor in &mut tensors {
            tensor
                .real
                .take_if(|real| !contender.real_types.contains(&real.dtype));
        }
        tensors
    }

    /// Without a scenario, the job is the write.
    pub fn job(&self, contender: &Contender, scenario: Option<Scenario>) -> Job {
        let store = self.path(contender.file_of.as_ref().unwrap_or(&contender.name));
        fs::create_dir_all(&store).unwrap();
        let manifest = Manifest {
            spool: self.path("spool"),
            tensors: self.told(contender),
        };
        let manifest_path = self.path(&format!("{}.json", contender.name));
        fs::write(&manifest_path, serde_json::to_vec(&manifest).unwrap()).unwrap();
        let is = |wanted| scenario == Some(wanted);
        Job {
            action: scenario.map_or(Action::Write, |_| Action::Read),
            contender: contender.name.clone(),
            path: store.join("tensors").with_extension(&contender.extension),
            manifest: manifest_path,
            scenario,
            selection: is(Scenario::Selective).then(|| self.selection()),
            slices: is(Scenario::TensorParallel).then(|| self.slices()),
            batches: is(Scenario::Blocks).then(|| self.batches()),
            workers: Some(2),
            chunk_bytes: Some(4096),
            ..Job::default()
        }
    }

    pub fn selection(&self) -> Vec<String> {
        self.tensors
            .iter()
            .step_by(2)
            .map(|it| it.name.clone())
            .collect()
    }

    /// The middle half of each matrix, of every second one by columns.
    fn slices(&self) -> Vec<Slice> {
        let slice = |(index, tensor): (usize, &SpooledTensor)| {
            let by_columns = tensor.shape.len() == 2 && index % 2 == 0;
            let axis = (tensor.shape.len() >= 2).then_some(by_columns.into());
            let extent = axis.map_or(0, |axis: usize| tensor.shape[axis]);
            Slice {
                name: tensor.name.clone(),
                axis,
                start: extent / 4,
                end: extent - extent / 4,
            }
        };
        self.tensors.iter().enumerate().map(slice).collect()
    }

    fn batches(&self) -> Vec<Vec<BlockRead>> {
        let with_rows = self
            .tensors
            .iter()
            .filter(|it| it.length > 0 && !it.shape.is_empty());
        let reads = with_rows
            .cycle()
            .zip(0..READS as u64)
            .map(|(tensor, index)| {
                let (start, end) = (index % tensor.shape[0], tensor.shape[0]);
                BlockRead {
                    tensors: vec![tensor.name.clone()],
                    start,
                    end,
                }
            });
        Vec::from_iter(reads).chunks(3).map(<[_]>::to_vec).collect()
    }

    fn expected(&self, job: &Job) -> Vec<Digest> {
        let manifest: Manifest = serde_json::from_slice(&fs::read(&job.manifest).unwrap()).unwrap();
        let tensors = Vec::from_iter(manifest.tensors.iter().zip(&self.bytes));
        if let Some(batches) = &job.batches {
            let digest = |(index, batch): (usize, &Vec<BlockRead>)| {
                let mut values = Vec::new();
                for read in batch {
                    let (tensor, bytes) = tensors
                        .iter()
                        .find(|it| it.0.name == read.tensors[0])
                        .unwrap();
                    let rows = &bytes[(read.start * tensor.row_bytes()) as usize..];
                    tensor.element_type().unwrap().extend_f32(rows, &mut values);
                }
                Digest::of_batch(index, bytemuck::cast_slice::<f32, _>(&values))
            };
            return batches.iter().enumerate().map(digest).collect();
        }
        let keeps_real = |real: &RealType| job.slices.is_none() || !real.dtype.starts_with("gguf.");
        let mut digests = Vec::new();
        for (index, (tensor, bytes)) in tensors.into_iter().enumerate() {
            let (dtype, mut shape) = match tensor.real.clone().filter(keeps_real) {
                Some(real) => (real.dtype, real.shape),
                None => (tensor.dtype.clone(), tensor.shape.clone()),
            };
            let mut bytes = bytes.clone();
            if let Some(&Slice {
                axis: Some(axis),
                start,
                end,
                ..
            }) = job.slices.as_ref().map(|it| &it[index])
            {
                let step = bytes.len() as u64 / shape[..=axis].iter().product::<u64>().max(1);
                let mut positions = (0..).map(|at| at / step % shape[axis]);
                bytes.retain(|_| (start..end).contains(&positions.next().unwrap()));
                shape[axis] = end - start;
            }
            if job
                .selection
                .as_ref()
                .is_none_or(|names| names.contains(&tensor.name))
            {
                digests.push(Digest {
                    name: tensor.name.clone(),
                    dtype,
                    shape,
                    crc32: crc32fast::hash(&bytes),
                });
            }
        }
        digests
    }

    pub fn verify(&self, job: &Job) -> Measurement {
        let what = (&job.contender, job.scenario, &job.strategy);
        let mut measurement = match ask(job) {
            Reply::Done(measurement) => *measurement,
            reply => panic!("{what:?}: {reply:?}"),
        };
        let mut expected = self.expected(job);
        expected.sort_by(|a, b| a.name.cmp(&b.name));
        measurement.tensors.sort_by(|a, b| a.name.cmp(&b.name));
        assert_eq!(measurement.tensors, expected, "{what:?}");
        if job.scenario != Some(Scenario::Fastest) {
            let views = job.scenario == Some(Scenario::ZeroCopy);
            let views = views || job.contender == "ztensor_zerocopy";
            assert_eq!(measurement.mode == Some(Mode::View), views, "{what:?}");
        }
        let call = measurement.call.as_ref().unwrap();
        assert!(
            call.contains("path") && !call.contains('\n'),
            "{what:?}: {call}"
        );
        measurement
    }
}

/// The scenarios that `contender` claims.
pub fn claimed(contender: &Contender) -> impl Iterator<Item = Scenario> {
    Scenario::ALL
        .iter()
        .copied()
        .filter(|&scenario| contender.supports(scenario))
}

/// The worker's replies to `prepare` and then `requests`.
pub fn converse(job: &Job, requests: &[Request]) -> Vec<Reply> {
    let (mut input, mut output) = (Vec::new(), Vec::new());
    protocol::send(&mut input, &Request::Prepare(Box::new(job.clone()))).unwrap();
    for request in requests {
        protocol::send(&mut input, request).unwrap();
    }
    crate::worker::serve(input.as_slice(), &mut output).unwrap();
    let replies = serde_json::Deserializer::from_slice(&output).into_iter();
    replies.map(Result::unwrap).collect()
}

/// The worker's verdict on `job`: its first reply other than `ready`.
pub fn ask(job: &Job) -> Reply {
    let mut replies = converse(job, &[Request::Go]).into_iter();
    replies.find(|reply| *reply != Reply::Ready).unwrap()
}
