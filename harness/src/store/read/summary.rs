//! The rows of a summary file, ours or upstream's.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};

use super::grid::Grid;
use super::{columns, list_lines};
use crate::model::{Distribution, Profile, Recording, Row, Status};
use crate::store::schema::SUMMARY;

pub(super) fn parse(bytes: &[u8]) -> Result<Recording> {
    let mut warnings = Vec::new();
    let grid = Grid::parse(bytes, &SUMMARY, &mut warnings)?;
    let from_upstream = !grid.has("Status") && !grid.has("Cache");
    let mut rows: Vec<Row> = Vec::new();
    let mut seen = HashMap::new();
    let mut left_out: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    for (line, mut row) in columns::records::<Row>(&grid, &mut warnings)? {
        row.profile.complete(&row.contender.name);
        row.mode = row.mode.or(Profile::released_mode(&row.contender.name));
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
    Ok(Recording {
        rows,
        from_upstream,
        warnings,
        ..Recording::default()
    })
}

/// Upstream writes 0 for what it did not measure, and names only the contender.
fn adapt_upstream(row: &mut Row) {
    if row.dataset.distribution == Distribution::Llama1b {
        row.dataset.size_mb = None;
    }
    // Its cross-readers have our names, and each format's writer has the format's name.
    let is_cross_read =
        row.profile.role == crate::model::Role::Ours && row.profile.format() != "zt";
    if is_cross_read {
        row.profile.file_of = row.profile.format().to_owned();
    }
    row.write_gbs = row.write_gbs.filter(|&rate| rate > 0.0 && !is_cross_read);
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
