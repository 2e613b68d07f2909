//! Invented runs for tests.

use crate::analysis::Run;
use crate::model::{
    Cache, CellKey, ContenderKey, Distribution, MIB, Machine, Mode, Profile, Role, RunInfo, Sample,
    Scenario, Status, Task,
};

#[derive(Clone)]
pub struct Recorded {
    pub info: RunInfo,
    pub samples: Vec<Sample>,
}

impl Recorded {
    pub fn write(&self, folder: &std::path::Path) -> anyhow::Result<()> {
        let rows = Run::of_samples(Some(&self.info), &self.samples).rows;
        crate::store::write_folder(folder, &self.info, &self.samples, &rows)
    }
}

/// Three samples of `format` on 512 MiB, at `milliseconds` and 2% to either side.
pub fn samples(format: &str, task: Option<(Scenario, Cache)>, milliseconds: u64) -> Vec<Sample> {
    let mut cell = CellKey {
        task: task.map_or(Task::WRITE, |(scenario, cache)| Task::read(scenario, cache)),
        contender: ContenderKey::named(format),
        ..CellKey::default()
    };
    (cell.dataset.size_mb, cell.dataset.dtype) = (Some(512), "f32".to_owned());
    let mut profile = Profile {
        library: format!("lib{format} 1.0"),
        ..Profile::default()
    };
    profile.complete(format);
    if format == "control" {
        profile.role = Role::Control;
    }
    let sample = |(round, percent): (u32, u64)| {
        let nanoseconds = milliseconds * percent * 10_000;
        let blocks = |value| Some(value).filter(|_| matches!(task, Some((Scenario::Blocks, _))));
        Sample {
            cell: cell.clone(),
            profile: profile.clone(),
            baseline: "safetensors".to_owned(),
            round,
            mode: task.map(|_| Profile::released_mode(format).unwrap_or(Mode::Owned)),
            tensor_count: Some(100),
            data_bytes: Some(512 * MIB),
            selected_bytes: Some(512 * MIB),
            file_bytes: Some(if format.contains("zstd") { 400 } else { 513 } * MIB),
            total_ns: Some(nanoseconds),
            durable_ns: task.is_none().then_some(2 * nanoseconds),
            cpu_ns: Some(nanoseconds),
            disk_read_bytes: Some(513 * MIB),
            peak_memory_bytes: Some(520 * MIB),
            block_reads: blocks(64),
            stage_read_ns: blocks(nanoseconds / 2),
            stage_transform_ns: blocks(nanoseconds / 4),
            stage_collate_ns: blocks(nanoseconds / 4),
            machine: "m1".to_owned(),
            ..Sample::default()
        }
    };
    (0..).zip([98, 100, 102]).map(sample).collect()
}

/// A write and a warm full load of each contender, both at its time in milliseconds.
pub fn loads(times: &[(&str, u64)]) -> Recorded {
    let tasks = [None, Some((Scenario::FullLoad, Cache::Warm))];
    let each = |&(format, time): &(&str, u64)| tasks.map(|task| samples(format, task, time));
    Recorded {
        samples: times.iter().flat_map(each).flatten().collect(),
        info: RunInfo {
            schema_version: 1,
            version: "0.1.0".to_owned(),
            date: "2030-01-02T03:04:05Z".to_owned(),
            sweep: "test".to_owned(),
            runs: 3,
            complete: true,
            machines: vec![Machine {
                id: "m1".to_owned(),
                cpu: "Test CPU".to_owned(),
                cores: 2,
                ..Machine::default()
            }],
            ..RunInfo::default()
        },
    }
}

/// Every scenario at two sizes or worker counts. `failed` and `unsupported` end as they are named.
pub fn sweep(formats: &[&str]) -> Run {
    let mut recording = loads(&[]);
    let reads = Scenario::ALL[..5]
        .iter()
        .flat_map(|&it| [Cache::Cold, Cache::Warm].map(move |c| Some((it, c))));
    for task in reads.chain([None]) {
        for (index, format) in (1..).zip(formats) {
            for step in [1, 4] {
                for mut sample in samples(format, task, index * index * 10 * step) {
                    if sample.cell.task.scenario == Some(Scenario::Blocks) {
                        sample.cell.dataset.distribution = Distribution::Samples;
                        sample.cell.task.workers = Some(step as usize);
                    } else {
                        sample.cell.dataset.size_mb = Some(128 * step);
                    }
                    if let Ok(status) = format.parse::<Status>() {
                        sample.status = status;
                        sample.note = "a reason that goes on and on ".repeat(9);
                    }
                    if format.starts_with("zt_read_") {
                        sample.profile.file_of = sample.profile.file.clone();
                    }
                    recording.samples.push(sample);
                }
            }
        }
    }
    stored(recording)
}

/// Like [`loads`], with nine rounds, which are enough for verdicts.
pub fn judged(times: &[(&str, u64)]) -> Recorded {
    let mut recording = loads(times);
    let thrice = |sample: &Sample| {
        [0, 3, 6].map(|later| Sample {
            round: sample.round + later,
            ..sample.clone()
        })
    };
    recording.samples = recording.samples.iter().flat_map(thrice).collect();
    recording
}

pub fn stored(recording: Recorded) -> Run {
    Run::of_samples(Some(&recording.info), &recording.samples)
}
