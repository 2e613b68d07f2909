//! The result folder of a run in progress.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};

use super::log::SampleLog;
use super::write::write_info;
use super::{RUN_FILE, SAMPLES_FILE, SUMMARY_FILE, read_info, write_summary};
use crate::model::{Row, RunInfo};

#[derive(Debug)]
pub struct RunFolder {
    pub path: PathBuf,
    pub info: RunInfo,
    pub log: SampleLog,
}

pub fn holds_results(folder: &Path) -> bool {
    [SAMPLES_FILE, SUMMARY_FILE, RUN_FILE]
        .iter()
        .any(|name| folder.join(name).exists())
}

/// Makes a folder under `parent` that is named for `date` and `suffix`, and that nobody else has.
fn new_folder(parent: &Path, date: &str, suffix: &str) -> Result<PathBuf> {
    let cannot = || format!("cannot make a result folder in {}", parent.display());
    fs::create_dir_all(parent).with_context(cannot)?;
    let time = date.replace(':', "").replace('T', "-").replace('Z', "");
    let mut path = parent.join(format!("{time}-{suffix}"));
    for number in 2.. {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => {
                outcome.with_context(cannot)?;
                break;
            }
        }
        path = parent.join(format!("{time}-{suffix}-{number}"));
    }
    Ok(path)
}

impl RunFolder {
    /// Starts a run in a new folder under `parent`, whose name ends in `suffix`.
    pub fn create_under(parent: &Path, suffix: &str, info: RunInfo) -> Result<Self> {
        let path = new_folder(parent, &info.date, suffix)?;
        Self::open(&path, info, false)
    }

    /// The newest folder under `parent` that holds a run of the same cells and settings.
    pub fn latest_under(parent: &Path, info: &RunInfo) -> Option<PathBuf> {
        let folders = fs::read_dir(parent)
            .ok()?
            .flatten()
            .map(|entry| entry.path());
        let runs =
            folders.filter_map(|folder| Some((read_info(&folder.join(RUN_FILE)).ok()?, folder)));
        let alike = runs.filter(|(old, _)| (&old.plan, &old.shard) == (&info.plan, &info.shard));
        alike
            .map(|(old, folder)| (old.date, folder))
            .max()
            .map(|(_, folder)| folder)
    }

    /// Starts a run in `path`. Results that are there are continued if `resume`, and else refused.
    pub fn open(path: &Path, mut info: RunInfo, resume: bool) -> Result<Self> {
        let shown = path.display();
        let has = |name| path.join(name).exists();
        if !resume && holds_results(path) {
            bail!(
                "{shown} already holds results; continue them with --resume, or choose another --out"
            );
        }
        ensure!(
            has(SAMPLES_FILE) || !(has(SUMMARY_FILE) || has(RUN_FILE)),
            "cannot resume {shown}: it has no {SAMPLES_FILE}"
        );
        fs::create_dir_all(path).with_context(|| format!("cannot make {shown}"))?;
        let log = SampleLog::open(&path.join(SAMPLES_FILE))?;
        // A run that was killed before its first sample has nothing to agree with.
        if !log.samples().is_empty() {
            let resumed = read_info(&path.join(RUN_FILE)).and_then(|old| continued(old, info));
            info = resumed.with_context(|| format!("cannot resume {shown}"))?;
        }
        write_info(path, &info)?;
        let path = path.to_owned();
        Ok(Self { path, info, log })
    }

    /// Stores `rows`, the summary of the samples so far.
    pub fn finish(&mut self, rows: &[Row]) -> Result<()> {
        self.log.sync()?;
        write_summary(&self.path, rows)?;
        write_info(&self.path, &self.info)
    }
}

/// The first input that both runs name, and that differs between them.
pub(super) fn changed_input<'a>(old: &'a RunInfo, new: &RunInfo) -> Option<&'a String> {
    let mut inputs = old.inputs.iter();
    let changed =
        inputs.find(|&(name, digest)| new.inputs.get(name).is_some_and(|it| it != digest));
    changed.map(|(name, _)| name)
}

/// `old`, if the samples that `new` would add are comparable with its own.
fn continued(old: RunInfo, new: RunInfo) -> Result<RunInfo> {
    ensure!(
        !old.inputs.is_empty() || new.inputs.is_empty(),
        "it was begun by a release that measured in another way; finish it with that release, or \
         choose another --out"
    );
    ensure!(
        (&old.plan, &old.shard) == (&new.plan, &new.shard),
        "it holds other cells or settings (sweep `{}`, {} runs, seed {}{}); repeat the command that \
         started it, with the same contenders installed",
        old.sweep.escape_debug(),
        old.runs,
        old.seed,
        old.shard
            .as_ref()
            .map(|shard| format!(", shard {}", shard.escape_debug()))
            .unwrap_or_default(),
    );
    let ids = |info: &RunInfo| {
        info.machines
            .iter()
            .map(|it| it.id.clone())
            .collect::<Vec<_>>()
    };
    ensure!(
        ids(&old) == ids(&new),
        "it was measured on another machine, kernel or file system"
    );
    // The kernel may number the disks otherwise after a restart.
    let disk = |info: &RunInfo| {
        info.machines
            .first()?
            .disk
            .clone()
            .map(|it| (it.model, it.bytes))
    };
    ensure!(
        disk(&old)
            .zip(disk(&new))
            .is_none_or(|(old, new)| old == new),
        "it was measured on another disk"
    );
    if let Some(input) = changed_input(&old, &new) {
        bail!("its samples would not be comparable, since this has changed: {input}");
    }
    ensure!(
        (&old.version, old.debug_build, &old.libraries)
            == (&new.version, new.debug_build, &new.libraries),
        "it was measured with another build of ztbench, or other library versions"
    );
    let commit = match (old.commit.clone(), new.commit) {
        (Some(old), Some(new)) if !old.split(' ').any(|it| it == new) => {
            Some(format!("{old} {new}"))
        }
        (old, new) => old.or(new),
    };
    Ok(RunInfo {
        commit,
        inputs: new.inputs,
        precision: new.precision,
        budget: new.budget,
        ..old
    })
}
