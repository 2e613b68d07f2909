//! Writing result files, so that a kill at any moment leaves each of them whole.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use super::schema::{SAMPLES, SUMMARY, Schema};
use super::{RUN_FILE, SAMPLES_FILE, SUMMARY_FILE};
use crate::model::{Row, RunInfo, Sample};
use crate::text;

impl Schema {
    pub fn header(&self) -> Vec<u8> {
        let names = Vec::from_iter(self.columns.iter().map(|column| column.name.as_str()));
        (names.join(",") + "\n").into_bytes()
    }

    /// Exactly one line for each record, with no cell that a spreadsheet would evaluate.
    pub fn lines(&self, records: &[impl Serialize]) -> Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for record in records {
            let fields = serde_json::to_value(record)?;
            writer.write_record(
                self.columns
                    .iter()
                    .map(|column| match &fields[&column.name] {
                        Value::Null => String::new(),
                        Value::String(cell) => text::csv_cell(&text::visible(cell)).into_owned(),
                        other => other.to_string(),
                    }),
            )?;
        }
        Ok(writer.into_inner().map_err(|error| error.into_error())?)
    }

    pub fn write(&self, path: &Path, records: &[impl Serialize]) -> Result<()> {
        replace(path, &[self.header(), self.lines(records)?].concat())
    }
}

pub fn write_summary(folder: &Path, rows: &[Row]) -> Result<()> {
    SUMMARY.write(&folder.join(SUMMARY_FILE), rows)
}

pub(super) fn write_info(folder: &Path, info: &RunInfo) -> Result<()> {
    replace(
        &folder.join(RUN_FILE),
        (text::json(info)? + "\n").as_bytes(),
    )
}

/// Writes a whole result folder. `rows` are those that derive from `samples`.
pub fn write_folder(folder: &Path, info: &RunInfo, samples: &[Sample], rows: &[Row]) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    SAMPLES.write(&folder.join(SAMPLES_FILE), samples)?;
    write_summary(folder, rows)?;
    write_info(folder, info)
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
    fn the_summary_starts_with_upstreams_columns_and_has_the_verdicts() {
        let header = String::from_utf8(SUMMARY.header()).unwrap();
        assert!(header.starts_with(
            "Format,SizeMB,Distribution,DataStyle,Scenario,WriteGBs,ReadSeconds,FileSizeGB,\
             DataSizeGB,TensorCount,Cache,Workers,DType,Library,Status,Note,Runs,ReadGBs,\
             ReadMinSeconds,ReadMaxSeconds,DurableWriteGBs,SelectedGB,DiskReadGB,PeakMemoryGB,"
        ));
        for names in [
            ",Baseline,Speedup,SpeedupLow,SpeedupHigh,Verdict,Rank,",
            ",WriteBaseline,WriteSpeedup,WriteSpeedupLow,WriteSpeedupHigh,WriteVerdict,WriteRank,",
            ",Processes,AsIs,ViewsOnly,File,Loader,",
        ] {
            assert!(header.contains(names), "{header}");
        }
    }

    #[test]
    fn outside_text_is_neither_a_formula_nor_a_second_line() {
        let sample = Sample {
            call: "=1+1".into(),
            note: "@x\ny".into(),
            ..Sample::default()
        };
        let line = String::from_utf8(SAMPLES.lines(&[sample]).unwrap()).unwrap();
        assert!(
            line.contains(",'=1+1,") && line.contains(r",'@x\ny,"),
            "{line}"
        );
        assert_eq!(line.lines().count(), 1);
    }

    #[test]
    fn hidden_characters_reach_run_json_only_as_escapes() {
        let folder = tempfile::tempdir().unwrap();
        let info = RunInfo {
            sweep: "a\u{9b}\u{202e}\n\\é".into(),
            ..RunInfo::default()
        };
        write_info(folder.path(), &info).unwrap();
        let path = folder.path().join(RUN_FILE);
        assert!(
            fs::read_to_string(&path)
                .unwrap()
                .contains(r#""a\u009b\u202e\n\\é""#)
        );
        assert_eq!(crate::store::read_info(&path).unwrap(), info);
    }
}
