//! From cells to records.

use anyhow::{Context as _, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::grid::Grid;
use super::list_lines;
use super::numbers::Notation;
use crate::store::schema::{Column, Kind};
use crate::text;

/// Each line's number and record.
pub fn records<R: DeserializeOwned>(
    grid: &Grid,
    warnings: &mut Vec<String>,
) -> Result<Vec<(u64, R)>> {
    let numbers = grid.lines.iter().flat_map(|line| {
        (grid.columns.iter().zip(&line.cells))
            .filter(|(column, _)| matches!(column.kind, Kind::Decimal | Kind::Count))
            .map(|(_, cell)| (line.number, cell.as_str()))
    });
    let notation = Notation::detect(numbers, grid.delimiter)?;

    let mut records = Vec::new();
    let mut not_finite = Vec::new();
    for line in &grid.lines {
        let mut fields = Map::new();
        for (column, cell) in grid.columns.iter().zip(&line.cells) {
            let value = value(grid, column, cell, notation)
                .with_context(|| format!("line {}, column {}", line.number, column.name))?;
            match value {
                Some(Value::Null) => not_finite.push(line.number),
                Some(value) => drop(fields.insert(column.name.clone(), value)),
                None => {}
            }
        }
        let record = serde_json::from_value(Value::Object(fields));
        records.push((
            line.number,
            record.with_context(|| format!("line {}", line.number))?,
        ));
    }
    not_finite.dedup();
    if !not_finite.is_empty() {
        let lines = list_lines(&not_finite);
        warnings.push(format!("{lines}: figures that are inf or NaN left out"));
    }
    Ok(records)
}

/// `None` for an empty cell, and null for a number that is not finite.
fn value(grid: &Grid, column: &Column, cell: &str, notation: Notation) -> Result<Option<Value>> {
    const EMPTY: [&str; 7] = ["na", "n/a", "#n/a", "null", "none", "-", "–"];
    let means_empty = || EMPTY.iter().any(|word| cell.eq_ignore_ascii_case(word));
    if cell.is_empty() || (column.kind != Kind::Text && means_empty()) {
        ensure!(
            !grid.schema.never_empty.contains(&column.name.as_str()),
            "it is empty"
        );
        return Ok(None);
    }
    Ok(Some(match column.kind {
        Kind::Text => text::from_csv_cell(cell).into(),
        Kind::Name => cell.to_lowercase().into(),
        Kind::Decimal => notation.decimal(cell)?.into(),
        Kind::Count => notation.count(cell)?.into(),
        Kind::Flag => match cell.to_lowercase().as_str() {
            "true" | "1" => true.into(),
            "false" | "0" => false.into(),
            _ => bail!("`{}` is neither true nor false", cell.escape_debug()),
        },
    }))
}
