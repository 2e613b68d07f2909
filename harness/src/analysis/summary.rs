//! From samples to one row for each read cell.

use super::cells::{Cell, cells};
use super::select::beats_raw;
use super::standings::{BEATS_RAW, standings};
use crate::model::{Cache, CellKey, GIB, Row, Sample, Standing, Status, join_notes};
use crate::stats::{Rule, median_interval};

/// Stands in the note of every row of such a race.
const DISTRUSTED: &str = "this race cannot be trusted: the control differs from its twin";

/// One row for each read cell that has a timed sample or a reason for having none, in key order.
pub fn summarize(samples: &[Sample], rule: Rule) -> Vec<Row> {
    let cells = cells(samples);
    let standings = standings(&cells, rule);
    let standing = |key: &CellKey| standings.get(key).cloned().unwrap_or_default();
    let reads = cells.iter().filter(|(key, _)| !key.task.is_write());
    let row = |(&key, read): (&&CellKey, &Cell)| {
        let mut row = identity(read.last);
        if row.status != Status::Ok {
            return row;
        }
        add_read(&mut row, read, standing(key));
        // A write to the local disk says nothing about a store.
        if key.task.cache != Some(Cache::Remote)
            && let Some((&key, write)) = cells.get_key_value(&key.write())
        {
            add_write(&mut row, write, standing(key));
        }
        row
    };
    reads.map(row).collect()
}

/// What a row says even without figures.
fn identity(sample: &Sample) -> Row {
    Row {
        dataset: sample.cell.dataset.clone(),
        task: sample.cell.task,
        contender: sample.cell.contender.clone(),
        profile: sample.profile.clone(),
        machine: sample.machine.clone(),
        status: sample.status,
        note: sample.note.clone(),
        tensor_count: sample.tensor_count,
        data_size_gb: sample.data_bytes.map(|bytes| gib(bytes as f64)),
        ..Row::default()
    }
}

fn add_read(row: &mut Row, read: &Cell, standing: Standing) {
    let seconds = |column| read.median(column).map(|time| time / 1e9);
    let size = |column| read.median(column).map(gib);
    let peaks = || read.values(|it| it.peak_memory_bytes).map(gib);
    [
        row.read_seconds,
        row.read_min_seconds,
        row.read_max_seconds,
        row.read_low_seconds,
        row.read_high_seconds,
    ] = spread(read, |it| it.total_ns);
    (row.note, row.standing) = (note(read, &standing), standing);
    (row.runs, row.mode) = (Some(read.timed.len() as u64), read.mode());
    row.call.clone_from(&read.last.call);
    row.file_size_gb = size(|it| it.file_bytes);
    row.selected_gb = size(|it| it.selected_bytes);
    row.read_gbs = per_second(row.selected_gb, row.read_seconds);
    row.open_seconds = seconds(|it| it.open_ns);
    row.touch_seconds = seconds(|it| it.touch_ns);
    row.read_cpu_seconds = seconds(|it| it.cpu_ns);
    row.disk_read_gb = size(|it| it.disk_read_bytes);
    row.requests = read.median(|it| it.requests).map(|it| it.round() as u64);
    row.fetched_gb = size(|it| it.fetched_bytes);
    row.peak_memory_gb = size(|it| it.peak_memory_bytes);
    row.peak_memory_min_gb = peaks().reduce(f64::min);
    row.peak_memory_max_gb = peaks().reduce(f64::max);
    row.private_memory_gb = size(|it| it.private_memory_bytes);
    row.samples_per_second = per_second(read.median(|it| it.block_reads), row.read_seconds);
    row.latency_p50_seconds = seconds(|it| it.latency_p50_ns);
    row.latency_p95_seconds = seconds(|it| it.latency_p95_ns);
    row.stage_read_seconds = seconds(|it| it.stage_read_ns);
    row.stage_transform_seconds = seconds(|it| it.stage_transform_ns);
    row.stage_collate_seconds = seconds(|it| it.stage_collate_ns);
}

fn add_write(row: &mut Row, write: &Cell, standing: Standing) {
    [
        row.write_seconds,
        row.write_min_seconds,
        row.write_max_seconds,
        row.write_low_seconds,
        row.write_high_seconds,
    ] = spread(write, |it| it.total_ns);
    [
        row.durable_seconds,
        row.durable_min_seconds,
        row.durable_max_seconds,
        row.durable_low_seconds,
        row.durable_high_seconds,
    ] = spread(write, |it| it.durable_ns);
    [
        row.stall_seconds,
        row.stall_min_seconds,
        row.stall_max_seconds,
        row.stall_low_seconds,
        row.stall_high_seconds,
    ] = spread(write, |it| it.stall_ns);
    row.note = Row::note_of(&row.note, &note(write, &standing));
    row.write_standing = standing;
    row.write_runs = Some(write.timed.len() as u64).filter(|&runs| runs > 0);
    row.write_call.clone_from(&write.last.call);
    row.write_gbs = per_second(row.data_size_gb, row.write_seconds);
    row.durable_write_gbs = per_second(row.data_size_gb, row.durable_seconds);
    row.write_cpu_seconds = write.median(|it| it.cpu_ns).map(|time| time / 1e9);
}

fn note(cell: &Cell, standing: &Standing) -> String {
    let distrust = (standing.trusted == Some(false)).then_some(DISTRUSTED);
    let unranked = beats_raw(&cell.last.profile, standing).then_some(BEATS_RAW);
    join_notes([distrust, unranked, Some(&*cell.last.note)])
}

/// In seconds: the median, the least, the most, and the two ends of the median's interval.
fn spread(cell: &Cell, column: fn(&Sample) -> Option<u64>) -> [Option<f64>; 5] {
    let interval = median_interval(cell.values(column), Rule::default().error);
    let figures = [
        cell.median(column),
        cell.values(column).reduce(f64::min),
        cell.values(column).reduce(f64::max),
        interval.map(|it| it.low),
        interval.map(|it| it.high),
    ];
    figures.map(|time| Some(time? / 1e9))
}

fn per_second(amount: Option<f64>, time: Option<f64>) -> Option<f64> {
    Some(amount? / time.filter(|&time| time > 0.0)?)
}

fn gib(bytes: f64) -> f64 {
    bytes / GIB as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cache, Mode, Role, Scenario, Task, Verdict};

    const COLD: Task = Task::read(Scenario::Selective, Cache::Cold);
    const WARM: Task = Task::read(Scenario::Selective, Cache::Warm);

    fn sample(name: &str, task: Task, milliseconds: u64) -> Sample {
        let mut sample = Sample {
            total_ns: Some(milliseconds * 1_000_000),
            durable_ns: task.is_write().then_some(milliseconds * 2_000_000),
            data_bytes: Some(4 * GIB),
            selected_bytes: task.cache.map(|_| GIB),
            ..Sample::default()
        };
        (sample.cell.contender.name, sample.cell.task) = (name.into(), task);
        sample.profile.complete(name);
        if name == "control" {
            (sample.profile.role, sample.baseline) = (Role::Control, "safetensors".into());
        }
        sample
    }

    fn rows(samples: &[Sample]) -> Vec<Row> {
        summarize(samples, Rule::default())
    }

    /// So many rounds of each contender at its time, on a host that gets slower and slower.
    fn race(rounds: u32, task: Task, times: &[(&str, u64)]) -> Vec<Sample> {
        let round = |round: u32| {
            times.iter().map(move |&(name, time)| Sample {
                round,
                ..sample(name, task, time * u64::from(round + 1))
            })
        };
        (0..rounds).flat_map(round).collect()
    }

    fn outcomes(samples: &[Sample]) -> Vec<String> {
        let outcome = |row: &Row| {
            let (it, name) = (&row.standing, &row.contender.name);
            let verdict = it.verdict.map_or("-", Verdict::name);
            format!("{name} {verdict} {}", it.rank.unwrap_or(0))
        };
        rows(samples).iter().map(outcome).collect()
    }

    #[test]
    fn a_writes_note_can_be_told_from_a_reads() {
        for notes in [
            ("", ""),
            ("copied", ""),
            ("", "synced; hashed"),
            ("copied", "synced"),
        ] {
            let mut samples = [sample("a", WARM, 1), sample("a", Task::WRITE, 1)];
            (samples[0].note, samples[1].note) = (notes.0.into(), notes.1.into());
            assert_eq!(rows(&samples)[0].notes(), notes);
        }
    }

    #[test]
    fn figures_are_medians_of_timed_samples_and_writes_stand_on_both_rows() {
        let mut samples = vec![sample("a", Task::WRITE, 1000), sample("a", WARM, 125)];
        samples.extend([500, 4000, 250].map(|time| sample("a", COLD, time)));
        samples.extend([COLD, Task::WRITE].map(|task| Sample {
            warmup: true,
            ..sample("a", task, 9000)
        }));

        let [cold, warm] = &rows(&samples)[..] else {
            panic!("two cells make two rows");
        };
        assert_eq!((cold.runs, cold.read_seconds), (Some(3), Some(0.5)));
        assert_eq!(
            (cold.read_min_seconds, cold.read_max_seconds),
            (Some(0.25), Some(4.0))
        );
        assert_eq!((cold.read_gbs, warm.read_gbs), (Some(2.0), Some(8.0)));
        for row in [cold, warm] {
            assert_eq!(
                (row.write_gbs, row.durable_write_gbs),
                (Some(4.0), Some(2.0))
            );
            assert_eq!((row.peak_memory_gb, row.read_low_seconds), (None, None));
        }
    }

    #[test]
    fn one_failure_even_in_warm_up_leaves_a_cell_no_figures_until_it_is_retried() {
        let failure = Sample {
            warmup: true,
            status: Status::Failed,
            note: "wrong bytes".into(),
            ..sample("a", WARM, 1)
        };
        let mut samples = vec![sample("a", Task::WRITE, 1), failure, sample("a", WARM, 1)];
        let row = &rows(&samples)[0];
        assert_eq!(
            (row.status, row.note.as_str()),
            (Status::Failed, "wrong bytes")
        );
        assert_eq!(
            (row.read_seconds, row.write_gbs, row.runs),
            (None, None, None)
        );
        samples.push(Sample {
            attempt: 1,
            ..sample("a", WARM, 7)
        });
        assert_eq!(rows(&samples)[0].read_seconds, Some(0.007));
    }

    const FIELD: [(&str, u64); 6] = [
        ("raw", 10),
        ("gguf", 50),
        ("npz", 51),
        ("onnx", 300),
        ("safetensors", 100),
        ("control", 101),
    ];

    #[test]
    fn verdicts_come_from_ratios_within_rounds_and_ranks_count_the_faster() {
        let samples = race(7, WARM, &FIELD);
        assert_eq!(
            outcomes(&samples),
            [
                "control same 0",
                "gguf faster 1",
                "npz faster 1",
                "onnx slower 4",
                "raw faster 0",
                "safetensors - 3"
            ]
        );
        let rows = rows(&samples);
        let [gguf, baseline] = [&rows[1].standing, &rows[5].standing];
        for ratio in [
            gguf.speedup,
            gguf.speedup_low,
            gguf.speedup_high,
            gguf.of_raw.map(|it| it * 10.0),
        ] {
            assert!((ratio.unwrap() - 2.0).abs() < 1e-9);
        }
        assert_eq!(
            (&*gguf.baseline, baseline.speedup, gguf.trusted),
            ("safetensors", Some(1.0), Some(true))
        );
    }

    #[test]
    fn cells_of_different_waves_are_ranked_by_way_of_the_baseline() {
        let mut samples = race(7, WARM, &[FIELD[1], FIELD[4]]);
        let later = race(14, WARM, &[("npz", 10), FIELD[3], FIELD[4]]);
        samples.extend(later.into_iter().filter(|it| it.round >= 7));
        assert_eq!(
            outcomes(&samples),
            [
                "gguf faster 2",
                "npz faster 1",
                "onnx slower 4",
                "safetensors - 3"
            ]
        );
    }

    #[test]
    fn a_writer_of_wrong_bytes_takes_no_rank() {
        let mut samples = race(7, Task::WRITE, &[FIELD[1], FIELD[4]]);
        samples.extend(race(7, WARM, &[FIELD[4]]));
        samples.push(Sample {
            status: Status::Failed,
            ..sample("gguf", WARM, 1)
        });
        assert_eq!(rows(&samples)[1].write_standing.rank, Some(1));
    }

    #[test]
    fn a_read_that_beats_raw_is_ranked_only_if_it_had_less_to_do() {
        let ranks = |cache, edit: fn(&mut Sample)| {
            let task = Task::read(Scenario::Fastest, cache);
            let mut samples = race(7, task, &[("raw", 19), ("lazy", 10), FIELD[4]]);
            for sample in &mut samples {
                (sample.file_bytes, sample.disk_read_bytes) = (Some(GIB), Some(GIB));
                if sample.cell.contender.name == "lazy" {
                    edit(sample);
                }
            }
            let rows = rows(&samples);
            assert_eq!(rows[0].note == BEATS_RAW, rows[0].standing.rank.is_none());
            [0, 2].map(|it| rows[it].standing.rank)
        };
        let (unranked, first) = ([None, Some(1)], [Some(1), Some(2)]);
        let reads_nothing = |it: &mut Sample| it.disk_read_bytes = Some(0);
        assert_eq!(ranks(Cache::Cold, |_| ()), unranked);
        assert_eq!(ranks(Cache::Cold, reads_nothing), unranked);
        assert_eq!(ranks(Cache::Reload, reads_nothing), first);
        assert_eq!(ranks(Cache::Cold, |it| it.mode = Some(Mode::View)), first);
        assert_eq!(ranks(Cache::Cold, |it| it.file_bytes = Some(1)), first);
    }

    #[test]
    fn too_few_rounds_name_no_winner() {
        assert_eq!(
            outcomes(&race(6, WARM, &FIELD[3..5])),
            ["onnx undecided 1", "safetensors - 1"]
        );
    }

    #[test]
    fn a_control_that_differs_from_its_twin_marks_every_row_of_its_race() {
        let times = [("safetensors", 100), ("control", 120)];
        let rows = rows(&[race(7, WARM, &times), race(7, COLD, &FIELD[4..])].concat());
        for row in rows {
            let is_marked = (row.standing.trusted == Some(false), row.note == DISTRUSTED);
            assert_eq!(is_marked, (row.task == WARM, row.task == WARM));
        }
    }

    #[test]
    fn views_meet_owned_loads_only_under_fastest() {
        let outcomes = |scenario| {
            let mut samples = race(
                7,
                Task::read(scenario, Cache::Warm),
                &[("a", 1), ("b", 9), ("c", 90)],
            );
            for sample in &mut samples {
                sample.mode = Some(if sample.cell.contender.name == "a" {
                    Mode::View
                } else {
                    Mode::Owned
                });
            }
            outcomes(&samples)
        };
        assert_eq!(
            outcomes(Scenario::FullLoad),
            ["a - 0", "b - 1", "c slower 2"]
        );
        assert_eq!(
            outcomes(Scenario::Fastest),
            ["a - 1", "b slower 2", "c slower 3"]
        );
    }
}
