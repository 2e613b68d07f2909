use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Round, Sampler, Scheduler};
use crate::client::WorkerCommand;
use crate::measure::Options;
use crate::measure::log::Log;
use crate::measure::progress::Observer;
use crate::model::{GIB, Sample, SampleError};
use crate::plan::{Capacity, Plan, Roster, Sweep};
use crate::protocol::Contender;

/// Each sample moves the clock on by a second for each MiB of its dataset.
struct FakeSampler<'a> {
    plan: &'a Plan,
    clock: &'a Cell<Instant>,
    capacity: Capacity,
    /// By dataset and index.
    files: BTreeSet<(usize, usize)>,
    most_files: usize,
}

/// What a contender or a strategy reports in a round. `noisy` never gets a verdict.
fn milliseconds(name: &str, round: u32) -> u64 {
    match name {
        "quick" => 10,
        "slow" => 100_000,
        "noisy" => (100.0 * (f64::from(round * 37 % 101) / 10.0 - 5.0).exp2()) as u64,
        _ => 100,
    }
}

impl Sampler for FakeSampler<'_> {
    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn open(
        &mut self,
        _: usize,
        _: &BTreeSet<usize>,
        _: &mut Log,
    ) -> Result<Option<BTreeSet<usize>>> {
        Ok(Some(BTreeSet::new()))
    }

    fn switch_race(&mut self) {}

    fn provide_files(&mut self, round: &Round, _: &mut Log) -> Result<()> {
        let files = round.turns.iter().map(|it| round.race.cells[it.cell].file);
        self.files.extend(files.map(|file| (round.dataset, file)));
        self.most_files = self.most_files.max(self.files.len());
        Ok(())
    }

    fn take(&mut self, round: &Round, log: &mut Log) -> Result<Vec<Option<u64>>> {
        let dataset = &self.plan.datasets[round.dataset];
        let mut times = Vec::new();
        for turn in &round.turns {
            let (cell, seconds) = (&round.race.cells[turn.cell], dataset.key.size_mb.unwrap());
            self.clock
                .set(self.clock.get() + Duration::from_secs(seconds));
            let name = turn.strategy.as_ref().unwrap_or(&cell.contender.name);
            let sample = Sample {
                round: round.number,
                trial: round.is_trial,
                strategy: turn.strategy.clone().unwrap_or_default(),
                total_ns: Some(milliseconds(name, round.number) * 1_000_000),
                ..Sample::default()
            };
            times.push(sample.total_ns);
            match name.as_str() {
                "broken" => {
                    log.end(dataset, round.race, cell, &SampleError::Failed("no".into()))?
                }
                _ => log.add(dataset, round.race, cell, sample)?,
            }
        }
        Ok(times)
    }

    fn put_away(&mut self, dataset: usize, file: usize) -> Result<()> {
        self.files.remove(&(dataset, file));
        Ok(())
    }

    fn close(&mut self, dataset: usize) -> Result<()> {
        self.files.retain(|it| it.0 != dataset);
        Ok(())
    }
}

impl Observer for Vec<String> {
    fn announce(&mut self, _: &str, _: f64) {}

    fn say(&mut self, message: String) {
        self.push(message);
    }
}

/// A sweep of warm loads against `base`, with `keys` above its group.
#[derive(Default)]
struct Case<'a> {
    keys: &'a str,
    sizes: &'a [u64],
    formats: &'a [&'a str],
    seconds: Option<u64>,
    /// How many files the disk has room for, if not for all.
    room: Option<u64>,
    earlier: &'a [Sample],
}

struct Outcome {
    samples: Vec<Sample>,
    seconds: u64,
    most_files: usize,
    said: Vec<String>,
}

impl Case<'_> {
    fn plan(&self) -> Plan {
        let Self { keys, formats, .. } = self;
        let sizes = if self.sizes.is_empty() {
            &[1]
        } else {
            self.sizes
        };
        let text = format!(
            "baseline = 'base'\n{keys}\n[[group]]\ncache = 'warm'\ntime_writes = false\n\
             size = {sizes:?}\nformats = {formats:?}"
        );
        let contender = |name: &str| {
            let ways = ["slow", "quick"].into_iter().filter(|_| name == "choosy");
            let ways = ways.map(|name| serde_json::json!({ "name": name, "tasks": ["full_load"] }));
            let fields = serde_json::json!({
                "name": name, "scenarios": ["full_load"], "strategies": Vec::from_iter(ways),
            });
            serde_json::from_value::<Contender>(fields).unwrap()
        };
        let names = ["base", "twin", "quick", "slow", "noisy", "broken", "choosy"];
        let mut roster = Roster::default();
        roster.add(&WorkerCommand::default(), names.map(contender));
        let sweep = Sweep::parse(Path::new("s.toml"), text.as_bytes()).unwrap();
        Plan::new(&sweep, &roster).unwrap()
    }

    fn run(&self) -> Outcome {
        let (plan, start) = (self.plan(), Instant::now());
        let (clock, first) = (Cell::new(start), &plan.datasets[0]);
        let disk = |files| (first.spool_bytes() + files * first.file_bytes()) / 3 * 4 + 4;
        let mut sampler = FakeSampler {
            plan: &plan,
            clock: &clock,
            capacity: Capacity {
                memory: Some(64 * GIB),
                disk: self.room.map(disk),
                disk_is_memory: false,
            },
            files: BTreeSet::new(),
            most_files: 0,
        };
        let options = Options {
            deadline: self.seconds.map(|it| start + Duration::from_secs(it)),
            ..Options::default()
        };
        let (mut samples, mut said) = (Vec::new(), Vec::new());
        let mut record = |sample| {
            samples.push(sample);
            Ok(())
        };
        let log = Log::new(&plan, self.earlier, options, &mut record, &mut said);
        (Scheduler::new(&plan, options, &|| clock.get(), &mut sampler, log).run()).unwrap();
        assert!(sampler.files.is_empty());
        Outcome {
            samples,
            seconds: (clock.get() - start).as_secs(),
            most_files: sampler.most_files,
            said,
        }
    }
}

impl Outcome {
    /// The timed samples of `name` on each dataset, from the smallest.
    fn timed(&self, name: &str) -> Vec<usize> {
        let mut counts = BTreeMap::new();
        for it in (self.samples.iter()).filter(|it| it.cell.contender.name == name) {
            *counts.entry(it.cell.dataset.size_mb).or_default() += it.counted_ns().iter().len();
        }
        counts.into_values().collect()
    }
}

#[test]
fn a_cell_stops_at_its_verdict_and_its_partners_run_on_for_the_others() {
    let race = |formats| {
        Case {
            formats,
            seconds: Some(300),
            ..Case::default()
        }
        .run()
    };
    let clear = race(&["base", "slow"]);
    assert_eq!((clear.timed("slow"), clear.seconds), (vec![7], 16));

    let unclear = race(&["base", "slow", "noisy"]);
    assert_eq!(unclear.timed("slow"), [7]);
    assert_eq!(unclear.timed("base"), unclear.timed("noisy"));
    assert!(
        (298..=300).contains(&unclear.seconds),
        "{}",
        unclear.seconds
    );
}

#[test]
fn only_the_first_rounds_overrun_the_budget_and_none_is_taken_that_cannot_bring_an_interval() {
    let rounds = |keys, seconds| {
        let formats = &["base", "slow"];
        Case {
            keys,
            formats,
            seconds,
            ..Case::default()
        }
        .run()
        .timed("slow")
    };
    assert_eq!(rounds("", Some(0)), [3]);
    assert_eq!(rounds("", Some(15)), [3]);
    assert_eq!(rounds("", Some(16)), [7]);
    assert_eq!(rounds("runs = 9", None), [9]);
}

#[test]
fn short_time_goes_to_the_cheap_race_and_spare_time_is_shared_evenly() {
    let race = |seconds| {
        let (sizes, formats) = (&[4, 1], &["base", "noisy"]);
        Case {
            sizes,
            formats,
            seconds: Some(seconds),
            ..Case::default()
        }
        .run()
    };
    // The first rounds take 40 s, and the first intervals 8 and 32 more.
    assert_eq!(race(48).timed("noisy"), [7, 3]);
    let ample = race(800);
    let [cheap, dear] = ample.timed("noisy")[..] else {
        panic!("two datasets");
    };
    assert!((3 * dear..=5 * dear).contains(&cheap), "{cheap} {dear}");
    assert!(ample.seconds <= 800 && ample.most_files == 4);
}

#[test]
fn files_that_do_not_fit_come_in_waves_and_the_baseline_runs_in_each() {
    let race = |room| {
        let (keys, formats) = ("runs = 7", &["base", "twin", "quick", "slow", "noisy"]);
        Case {
            keys,
            formats,
            sizes: &[8],
            room: Some(room),
            ..Case::default()
        }
        .run()
    };
    for (room, waves) in [(5, 1), (3, 2), (2, 4)] {
        let outcome = race(room);
        assert_eq!(outcome.most_files, room as usize);
        assert_eq!(outcome.timed("base"), [7 * waves]);
        assert_eq!([outcome.timed("quick"), outcome.timed("noisy")], [[7]; 2]);
    }
}

#[test]
fn a_cell_that_fails_leaves_its_race() {
    let (keys, formats) = ("runs = 2", &["base", "broken"]);
    let outcome = Case {
        keys,
        formats,
        ..Case::default()
    }
    .run();
    assert_eq!((outcome.timed("base"), outcome.samples.len()), (vec![2], 4));
    assert_eq!(
        outcome.said,
        ["failed: broken on mixed 1 MiB random f32: no"]
    );
}

#[test]
fn strategies_are_raced_first_and_the_winner_takes_every_sample() {
    let formats = &["base", "choosy"];
    let outcome = Case {
        formats,
        seconds: Some(1000),
        ..Case::default()
    }
    .run();
    let own = (outcome.samples.iter()).filter(|it| it.cell.contender.name == "choosy");
    let (trials, samples): (Vec<_>, Vec<_>) = own.partition(|it| it.trial);
    assert_eq!((trials.len(), samples.len()), (2 * 7, 1 + 7));
    assert!(samples.iter().all(|it| it.strategy == "quick"));
}

#[test]
fn a_run_that_is_cut_anywhere_resumes_to_the_same_rounds() {
    let whole = Case {
        keys: "runs = 3",
        formats: &["base", "quick", "slow"],
        ..Case::default()
    };
    let all = whole.run().samples;
    let rounds = |samples: &[Sample]| {
        let each = (samples.iter()).map(|it| (it.round, it.warmup, it.cell.contender.name.clone()));
        (samples.len(), BTreeSet::from_iter(each))
    };
    for cut in 0..=all.len() {
        let earlier = &all[..cut];
        let later = Case { earlier, ..whole }.run().samples;
        assert_eq!(rounds(&[earlier, &later].concat()), rounds(&all), "{cut}");
    }
}
