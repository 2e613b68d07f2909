//! Real samples for a race. The two sides differ in nothing but the bytes of their binaries.

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Base;
use super::outcome::Figures;
use super::race::{Side, Track};
use crate::plan::Plan;
use crate::protocol::Contender;
use crate::results::CellKey;
use crate::runner::{Miss, Sampler, Scratch, WorkerCommand, Workload, rough_time};
use crate::{text, user_cache};

const DESCRIBE_LIMIT: Duration = Duration::from_secs(60);
const ANNOUNCE_EVERY: Duration = Duration::from_secs(10);

/// A read of a fresh file, or its write if both keys are the same.
#[derive(PartialEq)]
struct Cell<'a> {
    dataset: usize,
    write: &'a CellKey,
    timed: &'a CellKey,
}

pub struct Workers<'a> {
    base: Build,
    new: Build,
    cells: Vec<Cell<'a>>,
    datasets: Vec<(Workload, Sampler)>,
    scratch: &'a Path,
    budget: Duration,
    start: Instant,
    announced: Option<Instant>,
    _binaries: Scratch,
}

impl<'a> Workers<'a> {
    /// Generates the datasets under `scratch`. The budget starts when that is done.
    pub fn new(base: &Base, plan: &'a Plan, scratch: &'a Path, budget: Duration) -> Result<Self> {
        // Not on the disk under test, which may be slow or forbid running programs.
        let binaries = Scratch::create(&user_cache::required()?.join("regress"))?;
        let names: Vec<String> = plan.cells().map(|cell| cell.key.format.clone()).collect();
        let stage = |binary, name| Build::stage(binary, &binaries.path().join(name), &names);
        let ours = WorkerCommand::built_in()?.program;
        let new = stage(&ours, "new").context("cannot start a copy of this build")?;
        let label = &base.label;
        let base = stage(&base.binary, "old")
            .with_context(|| format!("{label} does not work as a ztbench"))?;
        if let Some(is_debug) = base.debug_build {
            let profile = |is_debug| if is_debug { "debug" } else { "release" };
            ensure!(
                is_debug == cfg!(debug_assertions),
                "{label} is a {} build and this is a {} build; build both with --release",
                profile(is_debug),
                profile(!is_debug),
            );
        }

        let cells = cells(plan, &new);
        ensure!(
            !cells.is_empty(),
            "`{}` has no contender that is built into ztbench",
            plan.name
        );
        let mut datasets = Vec::new();
        for (index, dataset) in plan.datasets.iter().enumerate() {
            let scenarios = dataset
                .cells
                .iter()
                .filter_map(|cell| cell.key.scenario)
                .collect();
            let folder = scratch.join(index.to_string());
            let workload = Workload::generate(&dataset.spec, plan.settings, scenarios, &folder)?;
            datasets.push((workload, Sampler::new(dataset.bytes)));
        }
        Ok(Self {
            base,
            new,
            cells,
            datasets,
            scratch,
            budget,
            start: Instant::now(),
            announced: None,
            _binaries: binaries,
        })
    }

    pub fn labels(&self) -> Vec<String> {
        let label = |key: &CellKey| {
            let (contender, task) = (key.contender_label(), key.task_label());
            format!("{contender} {task}, {}", key.dataset_label())
        };
        self.cells.iter().map(|cell| label(cell.timed)).collect()
    }

    fn take(&self, cell: &Cell, build: &Build) -> Result<Figures, Miss> {
        let (workload, sampler) = &self.datasets[cell.dataset];
        build.contender(cell.timed)?;
        let extension = &build.contender(cell.write)?.extension;
        let path = self.scratch.join("store/data").with_extension(extension);
        let job = |key| workload.job(key, &path, None);

        let written = sampler.write(&build.worker, &job(cell.write))?;
        let Some(cache) = cell.timed.cache else {
            return Ok(Figures {
                time_ns: written.durable_ns,
                peak_memory_bytes: written.measurement.peak_memory_bytes,
                file_bytes: Some(written.file_bytes),
            });
        };
        let expected = workload.expected(cell.timed);
        let read = sampler.read(&build.worker, &job(cell.timed), cache, expected)?;
        Ok(Figures {
            time_ns: read.measurement.total_ns,
            peak_memory_bytes: read.measurement.peak_memory_bytes,
            file_bytes: None,
        })
    }
}

impl Track for Workers<'_> {
    fn sample(&mut self, cell: usize, side: Side) -> Result<Figures, Miss> {
        let build = match side {
            Side::Base => &self.base,
            Side::New => &self.new,
        };
        // The report gets published, and this folder tells of the user.
        let scratch = format!("{}/", self.scratch.display());
        (self.take(&self.cells[cell], build))
            .map_err(|miss| miss.map(|it| it.replace(&scratch, "")))
    }

    fn out_of_time(&self) -> bool {
        self.start.elapsed() >= self.budget
    }

    fn announce(&mut self, round: usize, open: usize) {
        if self
            .announced
            .is_some_and(|last| last.elapsed() < ANNOUNCE_EVERY)
        {
            return;
        }
        self.announced = Some(Instant::now());
        let left = rough_time(
            self.budget
                .saturating_sub(self.start.elapsed())
                .as_secs_f64(),
        );
        let all = self.cells.len();
        writeln!(
            io::stderr(),
            "round {round}: {open} of {all} cells open, at most {left} left"
        )
        .ok();
    }
}

/// The plan's reads, each after the write of its file if that is timed. The same Python or
/// outside program would run on both sides, so their cells are left out.
fn cells<'a>(plan: &'a Plan, new: &Build) -> Vec<Cell<'a>> {
    let mut cells = Vec::new();
    for (dataset, planned) in plan.datasets.iter().enumerate() {
        for read in &planned.cells {
            if new.find(&read.write).is_none() || new.find(&read.key).is_none() {
                eprintln!(
                    "left out, as not built into ztbench: {}",
                    text::visible(&read.key.to_string())
                );
                continue;
            }
            let write = &read.write;
            let cell = |timed| Cell {
                dataset,
                write,
                timed,
            };
            if read.times_write && !cells.contains(&cell(write)) {
                cells.push(cell(write));
            }
            cells.push(cell(&read.key));
        }
    }
    cells
}

/// One side's worker.
struct Build {
    worker: WorkerCommand,
    contenders: Vec<Contender>,
    debug_build: Option<bool>,
}

impl Build {
    /// Runs from a fresh copy: where a binary lies, how it came into the page cache and the
    /// length of its path can all shift its timings.
    fn stage(binary: &Path, folder: &Path, names: &[String]) -> Result<Self> {
        let copy = folder.join(format!("ztbench{EXE_SUFFIX}"));
        fs::create_dir(folder)?;
        fs::copy(binary, &copy)?;
        // Its write-back would otherwise fall into somebody's sample.
        File::open(&copy)?.sync_all().ok();
        let worker = WorkerCommand::new(copy, ["worker"]);
        let (contenders, debug_build) = worker.describe_build(names, DESCRIBE_LIMIT)?;
        Ok(Self {
            worker,
            contenders,
            debug_build,
        })
    }

    fn find(&self, key: &CellKey) -> Option<&Contender> {
        self.contenders
            .iter()
            .find(|contender| contender.name == key.format)
    }

    /// The contender of `key`, if it can do that task.
    fn contender(&self, key: &CellKey) -> Result<&Contender, Miss> {
        let name = &key.format;
        let unknown = || Miss::Unsupported(format!("there is no contender `{name}`"));
        let contender = self.find(key).ok_or_else(unknown)?;
        match (&contender.unavailable, key.scenario) {
            (Some(reason), _) => Err(Miss::Unsupported(reason.clone())),
            (_, Some(scenario)) if !contender.supports(scenario) => {
                Err(Miss::Unsupported(format!("`{name}` has no `{scenario}`")))
            }
            _ => Ok(contender),
        }
    }
}
