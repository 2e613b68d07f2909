//! The timed download that comes before the load, for a contender that reads no URLs.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::figures::Laps;
use crate::client::check_interrupt;
use crate::measure::bucket::RemoteFile;
use crate::measure::listing::remove_folder;
use crate::model::{Sample, SampleError, join_notes};
use crate::platform::usage::Usage;
use crate::remote::{self, Traffic};

const NOTE: &str = "the time includes a download to the page cache, by parallel ranged reads";

/// A local copy, which is removed when this is dropped.
pub(super) struct Download {
    file: RemoteFile,
    folder: PathBuf,
    total_ns: u64,
    cpu_ns: Option<u64>,
    traffic: Traffic,
}

impl Download {
    /// Makes the files in `folder`, all empty.
    pub fn prepare(file: &RemoteFile, folder: PathBuf) -> Result<Self, SampleError> {
        let download = Self {
            file: file.clone(),
            folder,
            total_ns: 0,
            cpu_ns: None,
            traffic: Traffic::default(),
        };
        for path in download.files() {
            fs::create_dir_all(path.parent().unwrap_or(&download.folder))?;
            File::create(path)?;
        }
        Ok(download)
    }

    /// Where the model will lie.
    pub fn path(&self) -> Result<PathBuf, SampleError> {
        let location = remote::locate(&self.file.url).map_err(failed)?;
        Ok(self.folder.join(location.name()))
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.file
            .names
            .iter()
            .map(|it| self.folder.join(it))
            .collect()
    }

    /// Fetches and writes all files. Nothing is synced, since nobody waits for that before a load.
    pub fn run(&mut self) -> Result<(), SampleError> {
        let (paths, usage, traffic) = (self.files(), Usage::now(), remote::traffic());
        let mut laps = Laps::start();
        let fetched = remote::locate(&self.file.url).and_then(|location| {
            remote::fetch(
                &*location.source(),
                &self.file.names,
                |index, offset, bytes| write(&paths[index], offset, bytes),
            )
        });
        self.total_ns = laps.lap();
        self.cpu_ns = usage.growth().cpu_ns;
        self.traffic = remote::traffic().since(traffic).unwrap_or_default();
        check_interrupt()?;
        fetched.map_err(failed)
    }

    /// Counts it as a part of opening the file.
    pub fn add_to(&self, sample: &mut Sample) {
        sample.total_ns = sample.total_ns.map(|it| it + self.total_ns);
        sample.open_ns = Some(sample.open_ns.unwrap_or(0) + self.total_ns);
        sample.cpu_ns = sample.cpu_ns.zip(self.cpu_ns).map(|(load, own)| load + own);
        sample.requests = Some(self.traffic.requests);
        sample.fetched_bytes = Some(self.traffic.bytes);
        sample.note = join_notes([Some(NOTE), Some(&*sample.note)]);
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        remove_folder(&self.folder).ok();
    }
}

/// Opens the file anew for each piece, since a model may have more files than a process can hold.
fn write(path: &Path, offset: u64, bytes: &[u8]) -> Result<()> {
    check_interrupt()?;
    Ok((File::options().write(true).open(path)?).write_all_at(bytes, offset)?)
}

fn failed(error: anyhow::Error) -> SampleError {
    SampleError::Failed(format!("downloading: {error:#}"))
}
