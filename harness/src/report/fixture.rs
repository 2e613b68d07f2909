//! Invented runs for tests.

use crate::model::{Cache, Distribution, Mode, Scenario, Status};
use crate::results::{MIB, Machine, Recording, RunInfo, Sample, StoredRun, summarize};

/// Three samples of `format` on 512 MiB, at `milliseconds` and 2% to either side.
pub fn samples(format: &str, task: Option<(Scenario, Cache)>, milliseconds: u64) -> Vec<Sample> {
    let sample = |percent: u64| {
        let nanoseconds = milliseconds * percent * 10_000;
        let blocks = |value| Some(value).filter(|_| matches!(task, Some((Scenario::Blocks, _))));
        Sample {
            format: format.to_owned(),
            library: format!("lib{format} 1.0"),
            size_mb: Some(512),
            dtype: "f32".to_owned(),
            scenario: task.map(|(scenario, _)| scenario),
            cache: task.map(|(_, cache)| cache),
            mode: task.map(|_| Mode::Owned),
            tensor_count: Some(100),
            data_bytes: Some(512 * MIB),
            selected_bytes: Some(512 * MIB),
            file_bytes: Some(513 * MIB),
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
    [98, 100, 102].map(sample).to_vec()
}

/// A write and a warm full load of each contender, both at its time in milliseconds.
pub fn loads(times: &[(&str, u64)]) -> Recording {
    let tasks = [None, Some((Scenario::FullLoad, Cache::Warm))];
    let each = |&(format, time): &(&str, u64)| tasks.map(|task| samples(format, task, time));
    Recording {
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
pub fn sweep(formats: &[&str]) -> StoredRun {
    let mut recording = loads(&[]);
    let reads = Scenario::ALL[..5]
        .iter()
        .flat_map(|&it| [Cache::Cold, Cache::Warm].map(move |c| Some((it, c))));
    for task in reads.chain([None]) {
        for (index, format) in (1..).zip(formats) {
            for step in [1, 4] {
                for mut sample in samples(format, task, index * index * 10 * step) {
                    if sample.scenario == Some(Scenario::Blocks) {
                        sample.distribution = Distribution::Samples;
                        sample.workers = Some(step as usize);
                    } else {
                        sample.size_mb = Some(128 * step);
                    }
                    if let Ok(status) = format.parse::<Status>() {
                        sample.status = status;
                        sample.note = "a reason that goes on and on ".repeat(9);
                    }
                    sample.file_of = format.strip_prefix("zt_read_").unwrap_or("").to_owned();
                    recording.samples.push(sample);
                }
            }
        }
    }
    stored(recording)
}

pub fn stored(recording: Recording) -> StoredRun {
    StoredRun {
        rows: summarize(&recording.samples),
        info: Some(recording.info),
        ..StoredRun::default()
    }
}
