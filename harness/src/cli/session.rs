//! What every measuring command shares: from a plan to a result folder.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::output::{say, warn};
use super::{Exit, releases};
use crate::analysis::Run;
use crate::client::check_interrupt;
use crate::dataset::Checkpoint;
use crate::measure::{self, Scratch, detect_machine};
use crate::model::{GIB, RunInfo, SCHEMA_VERSION, Sample};
use crate::plan::{DatasetPlan, Plan};
use crate::platform::{disk, signals};
use crate::render::{self, LOCAL_PLOTS, REPORT_FILE};
use crate::stats::{LEAST_ROUNDS, Rule};
use crate::store::{LOCAL_RESULTS, RunFolder};
use crate::text;

/// A run, or the part of it that one command takes.
#[derive(Clone, Copy, Debug)]
pub struct Session<'a> {
    /// The budget counts from here.
    pub start: Instant,
    pub rule: Rule,
    /// The folder on the disk under test.
    pub dir: &'a Path,
    /// The URL of the store under test. `dir` then takes the files on their way there and back.
    pub store: Option<&'a Path>,
    pub out: Option<&'a Path>,
    pub draws_charts: bool,
    pub resume: bool,
    pub retry_failed: bool,
    pub keep: bool,
    pub reuse: bool,
    pub timeout: Option<Duration>,
    pub disk_limit: Option<u64>,
    /// Samples that served to make the plan, and are stored with its own.
    pub trials: &'a [Sample],
}

/// A run whose folder is written.
pub struct Finished {
    pub folder: PathBuf,
    pub samples: Vec<Sample>,
    pub run: Run,
}

pub fn check_is_free(out: &Path) -> Result<()> {
    ensure!(
        !crate::store::holds_results(out),
        "{} already holds results; choose another --out",
        out.display()
    );
    Ok(())
}

impl<'a> Session<'a> {
    /// Starts the clock of a new run. `dir` may be the URL of a store.
    pub fn new(dir: &'a Path, out: Option<&'a Path>) -> Self {
        let store = ztensor::is_url(dir).then_some(dir);
        Self {
            start: Instant::now(),
            rule: Rule::default(),
            dir: store.map_or(dir, |_| Path::new(".")),
            store,
            out,
            draws_charts: true,
            resume: false,
            retry_failed: false,
            keep: false,
            reuse: false,
            timeout: None,
            disk_limit: None,
            trials: &[],
        }
    }

    /// Refuses an `out` that holds results, for a command that cannot resume them.
    pub fn check_out_is_free(&self) -> Result<()> {
        self.out.map_or(Ok(()), check_is_free)
    }

    /// Makes the scratch folder. From then on there is something to clean up after Ctrl-C.
    pub fn scratch(&self) -> Result<Scratch> {
        let is_new = !self.dir.exists();
        signals::catch_stop_requests();
        let mut scratch = Scratch::create(self.dir)?;
        self.store.map_or(Ok(()), |it| scratch.extend_to(it))?;
        if is_new {
            let system =
                disk::file_system(self.dir).unwrap_or_else(|| "an unknown file system".into());
            let device = disk::device(self.dir).map_or(String::new(), |it| format!(" of {}", it.0));
            warn([format!(
                "--dir {} did not exist and has been made, so the disk under test is {system}{device}",
                self.dir.display()
            )]);
        }
        if cfg!(debug_assertions) {
            warn([
                "this build is not optimised, so its figures mean nothing; build with --release",
            ]);
        }
        Ok(scratch)
    }

    /// Takes the samples of `plan`, and writes their summary.
    pub fn measure(&self, plan: &Plan, scratch: Scratch) -> Result<Finished> {
        let info = self.describe(plan, &scratch);
        check_interrupt()?;
        let mut folder = self.open_folder(info?)?;
        self.trials
            .iter()
            .try_for_each(|sample| folder.log.append(sample.clone()))?;
        let (earlier, machine) = (
            folder.log.samples().to_vec(),
            folder.info.machines[0].id.clone(),
        );
        let options = self.options(plan, &machine);
        let mut record = |sample| folder.log.append(sample);
        let outcome = measure::run(plan, &scratch, &earlier, &mut record, options);
        drop(scratch);

        // Whatever ended the run, the samples so far get their summary.
        folder.info.complete = outcome.is_ok();
        let run = Run::of_samples(Some(&folder.info), folder.log.samples());
        let written = folder.finish(&run.rows);
        if let Err(error) = outcome.and(written) {
            say(&format!(
                "The samples so far are in {}.",
                folder.path.display()
            ));
            return Err(Exit::Failed.because(error));
        }
        Ok(Finished {
            samples: folder.log.samples().to_vec(),
            folder: folder.path,
            run,
        })
    }

    pub fn options<'m>(&self, plan: &Plan, machine: &'m str) -> measure::Options<'m> {
        // What follows the last sample: deleting the files, the summary, and the charts.
        let gib = plan.datasets.last().map_or(0, DatasetPlan::scratch_bytes) as f64 / GIB as f64;
        let charts =
            f64::from(self.draws_charts) * (1.5 + 0.03 * plan.reads().count() as f64).min(20.0);
        let closing = Duration::from_secs_f64(0.5 + 0.2 * gib + charts);
        let time = plan.settings.time_limit();
        measure::Options {
            rule: self.rule,
            deadline: time.map(|time| self.start + time.saturating_sub(closing)),
            keep: self.keep,
            reuse: self.reuse,
            retry_failed: self.retry_failed,
            timeout: self.timeout,
            disk_limit: self.disk_limit,
            machine,
        }
    }

    /// Draws the charts and the report, and says where everything is.
    pub fn report(&self, finished: &Finished) -> Result<()> {
        say(&format!("Results: {}", finished.folder.display()));
        // A shard may have got no dataset.
        if self.draws_charts && !finished.run.rows.is_empty() {
            let plots = self.out.unwrap_or(Path::new(LOCAL_PLOTS));
            let charts = render::write(&finished.run, &finished.folder, plots);
            let charts = charts.map_err(|error| Exit::Failed.because(error))?;
            say(&format!("Charts:  {} ({charts})", plots.display()));
            say(&format!(
                "Report:  {}",
                finished.folder.join(REPORT_FILE).display()
            ));
        }
        Ok(())
    }

    fn describe(&self, plan: &Plan, scratch: &Scratch) -> Result<RunInfo> {
        let settings = &plan.settings;
        let checkpoints = plan.datasets.iter().filter_map(|it| it.checkpoint.as_ref());
        let writes = plan.datasets.iter().any(DatasetPlan::needs_spool);
        let is_in_place = |it: &&Checkpoint| !writes && it.info.store.is_none();
        let read_in_place = checkpoints.clone().next().filter(is_in_place);
        let mut inputs = plan.inputs().map_err(|error| Exit::Failed.because(error))?;
        inputs.insert("the choice of --reuse".into(), self.reuse.to_string());
        let Rule {
            margin,
            tolerance,
            error,
        } = self.rule;
        Ok(RunInfo {
            schema_version: SCHEMA_VERSION,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            commit: option_env!("ZTBENCH_COMMIT").map(str::to_owned),
            subjects: releases::subjects(plan),
            debug_build: cfg!(debug_assertions),
            date: format!("{:.0}", jiff::Timestamp::now()),
            sweep: plan.name.clone(),
            seed: settings.seed,
            runs: settings.runs.unwrap_or(LEAST_ROUNDS as u32),
            warmup: settings.warmup,
            precision: settings.time_limit().map(|_| settings.precision),
            budget: settings.time_limit().map(|_| settings.minutes()),
            rule: (plan.is_gate || self.rule != Rule::default())
                .then_some([margin, tolerance, error]),
            shard: plan.shard.map(|shard| shard.to_string()),
            plan: plan.digest.clone(),
            inputs,
            complete: false,
            libraries: plan.libraries(),
            models: checkpoints.map(|it| it.info.clone()).collect(),
            emulator: (plan.has_cell(|_, task, _| !task.storage.is_local()))
                .then(|| scratch.emulator().ok())
                .flatten(),
            machines: vec![detect_machine(
                read_in_place.map_or(scratch.path(), |it| &it.path),
                self.store,
            )],
        })
    }

    fn open_folder(&self, info: RunInfo) -> Result<RunFolder> {
        let local = Path::new(LOCAL_RESULTS);
        let latest = || RunFolder::latest_under(local, &info).filter(|_| self.resume);
        let folder = match self.out.map(Path::to_owned).or_else(latest) {
            Some(path) => RunFolder::open(&path, info, self.resume)?,
            None => RunFolder::create_under(local, &text::slug(&info.sweep), info)?,
        };
        if self.resume {
            say(&match folder.log.samples().len() {
                0 => {
                    "There is no earlier run of these cells and settings; starting anew.".to_owned()
                }
                count => format!("Resuming {} after {count} samples.", folder.path.display()),
            });
        }
        Ok(folder)
    }
}
