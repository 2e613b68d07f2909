//! Reading a run back, from our files, from upstream's, or from what a spreadsheet made of either.
//! Whatever could be read in two ways is an error that names the line.

mod columns;
mod grid;
mod numbers;
mod summary;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use self::grid::Grid;
use super::schema::SAMPLES;
use super::{RUN_FILE, SAMPLES_FILE, SUMMARY_FILE};
use crate::model::{Recording, RunInfo, SCHEMA_VERSION, Sample};

/// Reads a result folder or one of its CSV files. A folder's summary counts only if it has no
/// samples.
pub fn read(path: &Path) -> Result<Recording> {
    let samples = path.join(SAMPLES_FILE);
    let csv = match path.is_dir() {
        true if samples.exists() => samples,
        true => path.join(SUMMARY_FILE),
        false => path.to_owned(),
    };
    let mut run = (fs::read(&csv).map_err(Into::into))
        .and_then(|bytes| parse(&bytes))
        .with_context(|| format!("cannot read {}", csv.display()))?;

    let beside = csv.with_file_name(RUN_FILE);
    if !run.from_upstream && beside.is_file() {
        let info = read_info(&beside)?;
        let of_rows = run.rows.iter().map(|row| &row.machine);
        let mut machines = of_rows.chain(run.samples.iter().map(|sample| &sample.machine));
        let is_known = |id: &String| info.machines.iter().any(|machine| machine.id == *id);
        // Under another name, the file may have nothing to do with this folder.
        if csv.ends_with(SUMMARY_FILE) || csv.ends_with(SAMPLES_FILE) || machines.all(is_known) {
            run.info = Some(info);
        }
    }
    Ok(run)
}

/// The two files of a result folder from which the rest derives.
pub fn read_whole(folder: &Path) -> Result<(RunInfo, Vec<Sample>)> {
    let (info, path) = (
        read_info(&folder.join(RUN_FILE))?,
        folder.join(SAMPLES_FILE),
    );
    let read = || match fs::read(&path)? {
        // A shard may have got no dataset.
        bytes if bytes.is_empty() => Ok(Vec::new()),
        bytes => parse_samples(&bytes, &mut Vec::new()),
    };
    Ok((
        info,
        read().with_context(|| format!("cannot read {}", path.display()))?,
    ))
}

/// The result folders directly inside `parent`, oldest first. A missing `parent` has none.
pub fn folders_in(parent: &Path) -> Result<Vec<PathBuf>> {
    if !parent.exists() {
        return Ok(Vec::new());
    }
    let listing = fs::read_dir(parent);
    let mut dated = Vec::new();
    for entry in listing.with_context(|| format!("cannot list {}", parent.display()))? {
        let folder = entry?.path();
        let hidden = folder.file_name().map(|name| name.as_encoded_bytes()[0]) == Some(b'.');
        if !hidden && folder.join(SUMMARY_FILE).is_file() && folder.join(RUN_FILE).is_file() {
            dated.push((read_info(&folder.join(RUN_FILE))?.date, folder));
        }
    }
    dated.sort();
    Ok(dated.into_iter().map(|(_, folder)| folder).collect())
}

/// Reads a `run.json`.
pub fn read_info(path: &Path) -> Result<RunInfo> {
    let read = || {
        let info: RunInfo = serde_json::from_str(&grid::decode(&fs::read(path)?)?.0)?;
        ensure!(
            info.schema_version <= SCHEMA_VERSION,
            "it has schema version {}, and this ztbench reads up to {SCHEMA_VERSION}",
            info.schema_version,
        );
        Ok(info)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn parse(bytes: &[u8]) -> Result<Recording> {
    if !Grid::names_column(bytes, &SAMPLES, "TotalNs")? {
        return summary::parse(bytes);
    }
    let mut run = Recording::default();
    run.samples = parse_samples(bytes, &mut run.warnings)?;
    ensure!(!run.samples.is_empty(), "it holds no results");
    Ok(run)
}

pub(super) fn parse_samples(mut bytes: &[u8], warnings: &mut Vec<String>) -> Result<Vec<Sample>> {
    // We end every line, so in a file as we write it, one without an end was cut by a crash.
    let whole = bytes
        .iter()
        .rposition(|&byte| byte == b'\n')
        .map_or(0, |end| end + 1);
    if whole < bytes.len() && bytes.starts_with(b"Format,SizeMB,") && !bytes.contains(&b'\r') {
        warnings.push("the last line is left out: it is cut short".to_owned());
        bytes = &bytes[..whole];
    }
    let grid = Grid::parse(bytes, &SAMPLES, warnings)?;
    let complete = |(_, mut sample): (u64, Sample)| {
        sample.profile.complete(&sample.cell.contender.name);
        sample
    };
    Ok(columns::records(&grid, warnings)?
        .into_iter()
        .map(complete)
        .collect())
}

/// Such as `line 4` or `lines 2, 7-9`.
fn list_lines(lines: &[u64]) -> String {
    let ranges: Vec<String> = (lines.chunk_by(|a, b| a + 1 == *b))
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        })
        .collect();
    let plural = if lines.len() == 1 { "" } else { "s" };
    format!("line{plural} {}", ranges.join(", "))
}
