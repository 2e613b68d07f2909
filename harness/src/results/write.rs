//! Writing result files, so that a kill at any moment leaves each of them whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use super::{Row, RunInfo, Sample};
use crate::text;

/// A row of one of our CSV files.
pub trait Record: Clone + Default + Serialize {
    /// The columns that hold text from outside.
    fn text_cells(&mut self) -> Vec<&mut String>;
}

macro_rules! record {
    ($Type:ty: $($cell:ident)+) => {
        impl Record for $Type {
            fn text_cells(&mut self) -> Vec<&mut String> {
                vec![$(&mut self.$cell),+]
            }
        }
    };
}
record!(Row: format dtype model device note library file_of machine);
record!(Sample: format dtype model device note library file_of machine strategy);

/// The header line of `R`.
pub(super) fn csv_header<R: Record>() -> io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.serialize(R::default())?;
    let lines = writer.into_inner().map_err(|error| error.into_error())?;
    Ok(lines
        .split_inclusive(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default()
        .to_vec())
}

/// Exactly one line for each record, with no cell that a spreadsheet would evaluate.
pub(super) fn csv_lines<R: Record>(records: &[R]) -> io::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(Vec::new());
    for mut record in records.iter().cloned() {
        for cell in record.text_cells() {
            *cell = text::csv_cell(&text::visible(cell)).into_owned();
        }
        writer.serialize(record)?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}

/// Writes a whole `samples.csv` or `sweep_results.csv`.
pub fn write_csv<R: Record>(path: &Path, records: &[R]) -> Result<()> {
    replace(path, &[csv_header::<R>()?, csv_lines(records)?].concat())
}

impl RunInfo {
    pub fn write(&self, path: &Path) -> Result<()> {
        replace(
            path,
            (serde_json::to_string_pretty(self)? + "\n").as_bytes(),
        )
    }
}

/// The temporary name is fixed, so that the next write clears what a killed one left.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let temporary = path.with_added_extension("partial");
    let write = || {
        let mut file = File::create(&temporary)?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(&temporary, path)
    };
    write()
        .inspect_err(|_| drop(fs::remove_file(&temporary)))
        .with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_summary_starts_with_upstreams_columns() {
        let header = String::from_utf8(csv_header::<Row>().unwrap()).unwrap();
        assert!(header.starts_with(
            "Format,SizeMB,Distribution,DataStyle,Scenario,WriteGBs,ReadSeconds,FileSizeGB,\
             DataSizeGB,TensorCount,Cache,Workers,DType,Library,Status,Note,Runs,ReadGBs,\
             ReadMinSeconds,ReadMaxSeconds,DurableWriteGBs,SelectedGB,DiskReadGB,PeakMemoryGB,"
        ));
    }

    #[test]
    fn outside_text_is_neither_a_formula_nor_a_second_line() {
        let sample = Sample {
            model: "=1+1".into(),
            note: "@x\ny".into(),
            ..Sample::default()
        };
        let line = String::from_utf8(csv_lines(&[sample]).unwrap()).unwrap();
        assert!(
            line.contains(",'=1+1,") && line.contains(r",'@x\ny,"),
            "{line}"
        );
        assert_eq!(line.lines().count(), 1);
    }
}
