//! `samples.csv` while a run adds to it.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Sample;
use super::write::{Record, csv_header, csv_lines};
use crate::text;

/// The samples of a run, in memory and on disk. Only one run at a time can hold the file.
#[derive(Debug)]
pub struct SampleLog {
    path: PathBuf,
    file: File,
    length: u64,
    samples: Vec<Sample>,
}

impl SampleLog {
    /// Opens or creates the file. A last line that a crash cut short is dropped.
    pub fn open(path: &Path) -> Result<Self> {
        Self::try_open(path).with_context(|| format!("cannot add to {}", path.display()))
    }

    fn try_open(path: &Path) -> Result<Self> {
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!("another run is writing to it");
        }
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        let header = csv_header::<Sample>()?;
        ensure!(
            content.starts_with(&header) || header.starts_with(&content),
            "another program, or another version of ztbench, has saved it"
        );
        let whole = content
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |end| end + 1);
        let samples = parse(&content[..whole])?;
        if whole < content.len() {
            file.set_len(whole as u64)?;
        }
        let mut log = Self {
            path: path.to_owned(),
            file,
            length: whole as u64,
            samples,
        };
        if whole == 0 {
            log.write(&header)?;
        }
        Ok(log)
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// Returns once the sample is on disk.
    pub fn append(&mut self, sample: Sample) -> Result<()> {
        let line = csv_lines(std::slice::from_ref(&sample))?;
        self.write(&line)
            .with_context(|| format!("cannot add to {}", self.path.display()))?;
        self.samples.push(sample);
        Ok(())
    }

    fn write(&mut self, line: &[u8]) -> Result<()> {
        if let Err(error) = self
            .file
            .write_all(line)
            .and_then(|()| self.file.sync_data())
        {
            // A full disk takes part of a line.
            self.file.set_len(self.length).ok();
            return Err(error.into());
        }
        self.length += line.len() as u64;
        Ok(())
    }
}

/// Reads the `samples.csv` of any version, without taking it over or changing it.
pub fn read_samples(path: &Path) -> Result<Vec<Sample>> {
    let read = || {
        let content = std::fs::read(path)?;
        ensure!(
            content.starts_with(b"Format,SizeMB,"),
            "another program has saved it"
        );
        ensure!(content.ends_with(b"\n"), "its last line is cut short");
        parse(&content)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn parse(content: &[u8]) -> Result<Vec<Sample>> {
    let mut reader = csv::Reader::from_reader(content);
    let mut samples: Vec<Sample> = reader.deserialize().collect::<Result<_, _>>()?;
    for cell in samples.iter_mut().flat_map(Record::text_cells) {
        *cell = text::from_csv_cell(cell).to_owned();
    }
    Ok(samples)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_cut_anywhere_keeps_its_whole_lines() {
        let folder = tempfile::tempdir().unwrap();
        let samples = ["=é", "a, \"b\""].map(|note| Sample {
            note: note.into(),
            ..Sample::default()
        });
        let content = [
            csv_header::<Sample>().unwrap(),
            csv_lines(&samples).unwrap(),
        ]
        .concat();
        let header = csv_header::<Sample>().unwrap().len();
        for cut in [0, 7, header - 1].into_iter().chain(header..=content.len()) {
            let path = folder.path().join(cut.to_string());
            fs::write(&path, &content[..cut]).unwrap();
            let lines = content[..cut].iter().filter(|&&byte| byte == b'\n').count();
            let kept = &samples[..lines.saturating_sub(1)];
            assert_eq!(SampleLog::open(&path).unwrap().samples(), kept);
            let length = header + csv_lines(kept).unwrap().len();
            assert_eq!(fs::read(&path).unwrap(), content[..length]);
        }
    }

    #[test]
    fn a_file_in_use_or_of_another_kind_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let (ours, theirs) = (folder.path().join("ours"), folder.path().join("theirs"));
        let _first = SampleLog::open(&ours).unwrap();
        assert!(format!("{:#}", SampleLog::open(&ours).unwrap_err()).contains("another run"));
        fs::write(&theirs, "name;value").unwrap();
        assert!(format!("{:#}", SampleLog::open(&theirs).unwrap_err()).contains("another program"));
        assert_eq!(fs::read_to_string(&theirs).unwrap(), "name;value");
    }
}
