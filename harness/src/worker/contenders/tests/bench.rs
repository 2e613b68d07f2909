//! A small dataset, and the jobs and right answers that go with it.

use std::fs;

use tempfile::TempDir;

use crate::dataset::{BlockPlan, Dataset, Layout};
use crate::model::{Digest, Dtype, Manifest, Mode, Scenario};
use crate::protocol::{self, Action, Contender, Job, Measurement, Reply, Request};

pub const READS: usize = 7;

pub struct Bench {
    folder: TempDir,
    dataset: Dataset,
    plan: BlockPlan,
}

impl Bench {
    pub fn new(tensors: &[(&str, Dtype, &[u64])]) -> Self {
        let layout = Layout::of(tensors);
        // Small bytes make no NaN in any type, and a period of 61 fits no shape.
        let mut bytes = Vec::from_iter((0..layout.spool_bytes()).map(|i| (i % 61) as u8));
        let digests = layout.tensors.iter().map(|tensor| {
            let data = &mut bytes[tensor.offset as usize..][..tensor.length as usize];
            if tensor.dtype == "bool" {
                data.iter_mut().for_each(|byte| *byte %= 2);
            }
            Digest {
                name: tensor.name.clone(),
                dtype: tensor.dtype.clone(),
                shape: tensor.shape.clone(),
                crc32: crc32fast::hash(data),
            }
        });
        let (digests, folder) = (digests.collect(), TempDir::new().unwrap());
        let manifest = Manifest {
            spool: folder.path().join("spool"),
            tensors: layout.tensors.clone(),
        };
        fs::write(&manifest.spool, bytes).unwrap();
        let json = serde_json::to_vec(&manifest).unwrap();
        fs::write(folder.path().join("manifest.json"), json).unwrap();
        Self {
            folder,
            dataset: Dataset { manifest, digests },
            plan: layout.plan_blocks(0, READS, 3).unwrap(),
        }
    }

    /// Without a scenario, the job is the write.
    pub fn job(&self, contender: &Contender, scenario: Option<Scenario>) -> Job {
        let writer = contender.file_of.as_ref().unwrap_or(&contender.name);
        let store = self.folder.path().join(writer);
        fs::create_dir_all(&store).unwrap();
        Job {
            action: scenario.map_or(Action::Write, |_| Action::Read),
            contender: contender.name.clone(),
            path: store.join("tensors").with_extension(&contender.extension),
            manifest: self.folder.path().join("manifest.json"),
            scenario,
            selection: Some(self.selected().map(|digest| digest.name).collect()),
            batches: Some(self.plan.batches.clone()),
            workers: Some(2),
            chunk_bytes: Some(4096),
            backend: None,
            device: None,
            strategy: None,
            ..Job::default()
        }
    }

    fn selected(&self) -> impl Iterator<Item = Digest> {
        self.dataset.digests.iter().step_by(2).cloned()
    }

    pub fn verify(&self, job: &Job) -> Measurement {
        let what = (&job.contender, job.scenario, &job.strategy);
        let mut measurement = match ask(job) {
            Reply::Done(measurement) => *measurement,
            reply => panic!("{what:?}: {reply:?}"),
        };
        let mut expected = match job.scenario.unwrap() {
            Scenario::Selective => self.selected().collect(),
            Scenario::Blocks => self.dataset.block_digests(&self.plan).unwrap(),
            _ => self.dataset.digests.clone(),
        };
        expected.sort_by(|a, b| a.name.cmp(&b.name));
        measurement.tensors.sort_by(|a, b| a.name.cmp(&b.name));
        assert_eq!(measurement.tensors, expected, "{what:?}");
        if job.scenario != Some(Scenario::Fastest) {
            let views = job.scenario == Some(Scenario::ZeroCopy);
            let views = views || job.contender == "ztensor_zerocopy";
            assert_eq!(measurement.mode == Some(Mode::View), views, "{what:?}");
        }
        measurement
    }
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
