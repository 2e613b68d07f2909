//! The result folder of a run in progress.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};

use super::{
    RUN_FILE, Row, RunInfo, SAMPLES_FILE, SUMMARY_FILE, SampleLog, read_info, summarize, write_csv,
};

#[derive(Debug)]
pub struct RunFolder {
    pub path: PathBuf,
    pub info: RunInfo,
    pub log: SampleLog,
}

/// Makes a folder under `parent` that is named for `date` and `suffix`, and that nobody else has.
pub fn new_folder(parent: &Path, date: &str, suffix: &str) -> Result<PathBuf> {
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
        if !resume && (has(SAMPLES_FILE) || has(SUMMARY_FILE) || has(RUN_FILE)) {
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
        info.write(&path.join(RUN_FILE))?;
        let path = path.to_owned();
        Ok(Self { path, info, log })
    }

    /// Writes the summary of the samples so far.
    pub fn finish(&mut self, complete: bool) -> Result<Vec<Row>> {
        let rows = summarize(self.log.samples());
        write_csv(&self.path.join(SUMMARY_FILE), &rows)?;
        self.info.complete = complete;
        self.info.write(&self.path.join(RUN_FILE))?;
        Ok(rows)
    }
}

/// `old`, if the samples that `new` would add are comparable with its own.
fn continued(old: RunInfo, new: RunInfo) -> Result<RunInfo> {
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
    Ok(RunInfo { commit, ..old })
}
