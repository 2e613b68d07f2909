//! Datasets, and the harness's own contenders to write and read them.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use ztbench::dataset::DatasetSpec;
use ztbench::model::{Manifest, Scenario, SpooledTensor};
use ztbench::protocol::{self, Reply, Request};

pub struct Fixture {
    folder: TempDir,
    pub manifest: Manifest,
}

impl Fixture {
    pub fn generated(spec: &DatasetSpec) -> Self {
        Self::new(|spool| spec.generate(&spool).unwrap().manifest)
    }

    /// Many f32 matrices of 4 by 4, so that a file is little more than its index.
    pub fn tiny_tensors(count: u64) -> Self {
        const BYTES: u64 = 64;
        let tensor = |index| SpooledTensor {
            name: format!("model.layers.{index}.weight"),
            dtype: "f32".to_owned(),
            shape: vec![4, 4],
            offset: index * BYTES,
            length: BYTES,
            ..SpooledTensor::default()
        };
        Self::new(|spool| {
            let values = Vec::from_iter((0..count * BYTES / 4).map(|value| value as f32));
            fs::write(&spool, bytemuck::cast_slice(&values)).unwrap();
            let tensors = (0..count).map(tensor).collect();
            Manifest { spool, tensors }
        })
    }

    fn new(fill: impl FnOnce(PathBuf) -> Manifest) -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let manifest = fill(folder.path().join("spool"));
        let json = serde_json::to_vec(&manifest).unwrap();
        fs::write(folder.path().join("manifest.json"), json).unwrap();
        Self { folder, manifest }
    }

    pub fn path(&self, contender: &str) -> PathBuf {
        self.folder.path().join(contender)
    }

    /// The file of `contender`, which is written on first use.
    pub fn file(&self, contender: &str) -> PathBuf {
        let path = self.path(contender);
        if !path.exists() {
            self.run(contender, None);
        }
        path
    }

    /// The timed part of one sample. Without a scenario, that is a write to a new file.
    pub fn time(&self, contender: &str, scenario: Option<Scenario>) -> Duration {
        match scenario {
            Some(_) => drop(self.file(contender)),
            None => drop(fs::remove_file(self.path(contender))),
        }
        self.run(contender, scenario)
    }

    fn run(&self, contender: &str, scenario: Option<Scenario>) -> Duration {
        let prepare = serde_json::json!({
            "op": "prepare",
            "action": if scenario.is_some() { "read" } else { "write" },
            "contender": contender,
            "scenario": scenario,
            "path": self.path(contender),
            "manifest": self.folder.path().join("manifest.json"),
        });
        let (mut input, mut output) = (Vec::new(), Vec::new());
        protocol::send(&mut input, &prepare).unwrap();
        protocol::send(&mut input, &Request::Go).unwrap();
        ztbench::worker::serve(input.as_slice(), &mut output).unwrap();
        let replies = serde_json::Deserializer::from_slice(&output).into_iter();
        match replies
            .map(Result::unwrap)
            .find(|reply| *reply != Reply::Ready)
        {
            Some(Reply::Done(sample)) => Duration::from_nanos(sample.total_ns),
            reply => panic!("{contender}: {reply:?}"),
        }
    }
}
