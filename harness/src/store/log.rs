//! `samples.csv` while a run adds to it.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::read::parse_samples;
use super::schema::SAMPLES;
use crate::model::Sample;

/// A sample outlives a killed run at once, and a power cut after this long. A sync for each would
/// take longer than a short sample does.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// The samples of a run, in memory and on disk. Only one run at a time can hold the file.
#[derive(Debug)]
pub struct SampleLog {
    path: PathBuf,
    file: File,
    length: u64,
    synced: Instant,
    samples: Vec<Sample>,
    /// Whether another release or another program has saved the file, so that ours cannot follow.
    needs_rewriting: bool,
}

impl SampleLog {
    /// Opens or creates the file. It is not changed before the first sample is added.
    pub fn open(path: &Path) -> Result<Self> {
        Self::try_open(path).with_context(|| format!("cannot add to {}", path.display()))
    }

    fn try_open(path: &Path) -> Result<Self> {
        let mut file = open_locked(path)?;
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        let header = SAMPLES.header();
        let samples = match header.starts_with(&content) {
            true => Vec::new(),
            false => parse_samples(&content, &mut Vec::new())?,
        };
        Ok(Self {
            path: path.to_owned(),
            file,
            length: content.len() as u64,
            synced: Instant::now(),
            samples,
            needs_rewriting: !content.starts_with(&header) || !content.ends_with(b"\n"),
        })
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    pub fn append(&mut self, sample: Sample) -> Result<()> {
        let line = SAMPLES.lines(std::slice::from_ref(&sample))?;
        (self.write(&line)).with_context(|| format!("cannot add to {}", self.path.display()))?;
        self.samples.push(sample);
        Ok(())
    }

    /// Returns once every sample is on disk.
    pub fn sync(&mut self) -> Result<()> {
        self.synced = Instant::now();
        (self.file.sync_data()).with_context(|| format!("cannot add to {}", self.path.display()))
    }

    fn write(&mut self, line: &[u8]) -> Result<()> {
        if self.needs_rewriting {
            SAMPLES.write(&self.path, &self.samples)?;
            self.file = open_locked(&self.path)?;
            (self.length, self.needs_rewriting) = (self.file.metadata()?.len(), false);
        }
        if let Err(error) = self.file.write_all(line) {
            // A full disk takes part of a line.
            self.file.set_len(self.length).ok();
            return Err(error.into());
        }
        self.length += line.len() as u64;
        match self.synced.elapsed() >= SYNC_INTERVAL {
            true => self.sync(),
            false => Ok(()),
        }
    }
}

fn open_locked(path: &Path) -> Result<File> {
    let file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        bail!("another run is writing to it");
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn samples() -> [Sample; 3] {
        ["=é", "a, \"b\"", "c"].map(|note| {
            let mut sample = Sample {
                note: note.into(),
                verify_ns: Some(123),
                ..Sample::default()
            };
            (sample.cell.contender.name, sample.profile.loader) = ("x".into(), "y".into());
            sample
        })
    }

    fn content(samples: &[Sample]) -> Vec<u8> {
        [SAMPLES.header(), SAMPLES.lines(samples).unwrap()].concat()
    }

    /// Adds the last sample to a file that holds `start`, and gives what the file then holds.
    fn continued(start: &[u8]) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, start).unwrap();
        let mut log = SampleLog::open(file.path()).unwrap();
        assert_eq!(fs::read(&file).unwrap(), start);
        log.append(samples()[2].clone()).unwrap();
        fs::read(&file).unwrap()
    }

    #[test]
    fn a_file_cut_anywhere_keeps_its_whole_lines() {
        let (samples, header) = (samples(), SAMPLES.header().len());
        let whole = content(&samples[..2]);
        let cuts = (header..whole.len())
            .step_by(7)
            .chain([whole.len() - 2, whole.len()]);
        for cut in [0, 7, header - 1].into_iter().chain(cuts) {
            let lines = whole[..cut].iter().filter(|&&byte| byte == b'\n').count();
            let kept = [&samples[..lines.saturating_sub(1)], &samples[2..]].concat();
            assert_eq!(continued(&whole[..cut]), content(&kept), "{cut}");
        }
    }

    #[test]
    fn a_file_that_windows_has_saved_is_continued() {
        let clean = String::from_utf8(content(&samples()[..2])).unwrap();
        let saved = format!(
            "\u{feff}{}",
            clean.replace('\n', "\r\n").replace("false", "FALSE")
        );
        for start in [&*saved, saved.trim_end()] {
            assert_eq!(continued(start.as_bytes()), content(&samples()));
        }
    }

    #[test]
    fn a_file_in_use_or_of_another_kind_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let (ours, theirs) = (folder.path().join("ours"), folder.path().join("theirs"));
        let error = |path| format!("{:#}", SampleLog::open(path).unwrap_err());
        let _first = SampleLog::open(&ours).unwrap();
        assert!(error(&ours).contains("another run"));
        fs::write(&theirs, "name;value").unwrap();
        assert!(error(&theirs).contains("no line has the column names"));
        assert_eq!(fs::read_to_string(&theirs).unwrap(), "name;value");
    }
}
