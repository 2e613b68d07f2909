//! From cells to rows. The columns and their types are learnt from [`Row`] itself.

use std::sync::LazyLock;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Map, Value, json};

use super::grid::Grid;
use super::list_lines;
use super::numbers::Notation;
use crate::results::Row;
use crate::text;

/// Upstream's columns, which every results file has.
pub const REQUIRED: [&str; 10] = [
    "Format",
    "SizeMB",
    "Distribution",
    "DataStyle",
    "Scenario",
    "WriteGBs",
    "ReadSeconds",
    "FileSizeGB",
    "DataSizeGB",
    "TensorCount",
];

/// The columns that a row cannot leave empty, since a default would name another cell or outcome.
const NEVER_EMPTY: [&str; 5] = ["Format", "Distribution", "DataStyle", "Scenario", "Status"];

pub struct Column {
    pub name: String,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Decimal,
    Count,
    Text,
    /// One of a closed set of lower-case names.
    Name,
}

static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
    let Ok(Value::Object(fields)) = serde_json::to_value(Row::default()) else {
        unreachable!("a row is a struct");
    };
    let column = |name: String| {
        let takes = |value: Value| serde_json::from_value::<Row>(json!({ &name: value })).is_ok();
        let kind = match () {
            () if takes(json!(0.5)) => Kind::Decimal,
            () if takes(json!(1)) => Kind::Count,
            () if takes(json!("?")) => Kind::Text,
            () => Kind::Name,
        };
        Column { name, kind }
    };
    fields.into_iter().map(|(name, _)| column(name)).collect()
});

impl Column {
    /// The column that `header` means, whatever its case, spacing and punctuation.
    pub fn named(header: &str) -> Option<&'static Self> {
        if header.len() > 64 {
            return None;
        }
        let letters: String = header.chars().filter(|c| c.is_alphanumeric()).collect();
        (COLUMNS.iter()).find(|column| column.name.eq_ignore_ascii_case(&letters))
    }

    fn is_numeric(&self) -> bool {
        matches!(self.kind, Kind::Decimal | Kind::Count)
    }
}

/// Each line's number and row.
pub fn rows(grid: &Grid, warnings: &mut Vec<String>) -> Result<Vec<(u64, Row)>> {
    let numbers = grid.lines.iter().flat_map(|line| {
        (grid.columns.iter().zip(&line.cells))
            .filter(|(column, _)| column.is_numeric())
            .map(|(_, cell)| (line.number, cell.as_str()))
    });
    let notation = Notation::detect(numbers, grid.delimiter)?;

    let mut rows = Vec::new();
    let mut not_finite = Vec::new();
    for line in &grid.lines {
        let mut fields = Map::new();
        for (column, cell) in grid.columns.iter().zip(&line.cells) {
            let value = value(column, cell, notation)
                .with_context(|| format!("line {}, column {}", line.number, column.name))?;
            match value {
                Some(Value::Null) => not_finite.push(line.number),
                Some(value) => drop(fields.insert(column.name.clone(), value)),
                None => {}
            }
        }
        let row = serde_json::from_value(Value::Object(fields));
        let row = row.with_context(|| format!("line {}", line.number))?;
        rows.push((line.number, row));
    }
    not_finite.dedup();
    if !not_finite.is_empty() {
        let lines = list_lines(&not_finite);
        warnings.push(format!("{lines}: figures that are inf or NaN left out"));
    }
    Ok(rows)
}

/// `None` for an empty cell, and null for a number that is not finite.
fn value(column: &Column, cell: &str, notation: Notation) -> Result<Option<Value>> {
    let lower = cell.to_lowercase();
    let means_empty = ["na", "n/a", "#n/a", "null", "none", "-", "–"].contains(&lower.as_str());
    if cell.is_empty() || (means_empty && column.kind != Kind::Text) {
        ensure!(!NEVER_EMPTY.contains(&column.name.as_str()), "it is empty");
        return Ok(None);
    }
    Ok(Some(match column.kind {
        Kind::Text => text::from_csv_cell(cell).into(),
        Kind::Name => lower.into(),
        Kind::Decimal => notation.decimal(cell)?.into(),
        Kind::Count => notation.count(cell)?.into(),
    }))
}
