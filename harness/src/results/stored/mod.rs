//! Reading a finished run back, from our files, from upstream's, or from what a spreadsheet made
//! of either. Whatever could be read in two ways is an error that names the line.

mod columns;
mod grid;
mod numbers;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};

use super::{RUN_FILE, Row, RunInfo, SCHEMA_VERSION, SUMMARY_FILE};
use crate::model::{Distribution, Status};

/// The cells of a run, and what is known of how it was made.
#[derive(Clone, Debug, Default)]
pub struct StoredRun {
    /// At least one, and one for each cell.
    pub rows: Vec<Row>,
    /// `None` for a CSV file that has no `run.json` beside it.
    pub info: Option<RunInfo>,
    /// Whether upstream's harness wrote it: no cache state, ranges or versions.
    pub from_upstream: bool,
    /// What was left out while reading, and why.
    pub warnings: Vec<String>,
}

impl StoredRun {
    /// Reads a result folder or a summary CSV file.
    pub fn read(path: &Path) -> Result<Self> {
        let csv = if path.is_dir() {
            path.join(SUMMARY_FILE)
        } else {
            path.to_owned()
        };
        let mut run = (fs::read(&csv).map_err(Into::into))
            .and_then(|bytes| Self::parse(&bytes))
            .with_context(|| format!("cannot read {}", csv.display()))?;

        let beside = csv.with_file_name(RUN_FILE);
        if !run.from_upstream && beside.is_file() {
            let info = read_info(&beside)?;
            let known = |row: &Row| info.machines.iter().any(|m| m.id == row.machine);
            // Under another name, the file may have nothing to do with this folder.
            if csv.ends_with(SUMMARY_FILE) || run.rows.iter().all(known) {
                run.info = Some(info);
            }
        }
        Ok(run)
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

    fn parse(bytes: &[u8]) -> Result<Self> {
        let mut warnings = Vec::new();
        let grid = grid::Grid::parse(bytes, &mut warnings)?;
        let from_upstream = !grid.has("Status") && !grid.has("Cache");
        let mut rows: Vec<Row> = Vec::new();
        let mut seen = BTreeMap::new();
        let mut left_out: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
        for (line, mut row) in columns::rows(&grid, &mut warnings)? {
            if from_upstream {
                adapt_upstream(&mut row);
            }
            let reason = if let Some(reason) = measured_nothing(&row) {
                reason
            } else if let Some(&(first_line, index)) = seen.get(&row.key()) {
                // Upstream's sweep measures a cell again for each group that names it.
                ensure!(
                    from_upstream || rows[index] == row,
                    "line {line} gives other figures for the cell of line {first_line} ({}); \
                     keep one of them",
                    crate::text::visible(&row.key().to_string()),
                );
                "the same cell is on an earlier line"
            } else {
                seen.insert(row.key(), (line, rows.len()));
                rows.push(row);
                continue;
            };
            left_out.entry(reason).or_default().push(line);
        }
        for (reason, lines) in left_out {
            warnings.push(format!("{} left out: {reason}", list_lines(&lines)));
        }
        if rows.is_empty() {
            warnings.insert(0, "it holds no results".to_owned());
            bail!(warnings.join("; "));
        }
        Ok(Self {
            rows,
            info: None,
            from_upstream,
            warnings,
        })
    }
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

/// Upstream writes 0 for what it did not measure, and names only the contender.
fn adapt_upstream(row: &mut Row) {
    if row.distribution == Distribution::Llama1b {
        row.size_mb = None;
    }
    let writer = match row.format.strip_prefix("zt_read_") {
        Some("st") => "safetensors",
        Some("pt") => "torch",
        Some("h5") => "hdf5",
        other => other.unwrap_or_default(),
    };
    row.file_of = writer.to_owned();
    row.write_gbs = row
        .write_gbs
        .filter(|&rate| rate > 0.0 && writer.is_empty());
}

fn measured_nothing(row: &Row) -> Option<&'static str> {
    if row.status != Status::Ok {
        None
    } else if row.tensor_count == Some(0) || row.data_size_gb == Some(0.0) {
        Some("the dataset was empty")
    } else if row.read_seconds.is_none_or(|seconds| seconds == 0.0) {
        Some("ReadSeconds is empty, zero or not finite")
    } else {
        None
    }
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
