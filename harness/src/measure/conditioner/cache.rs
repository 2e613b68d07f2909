//! Setting the cache state of a file, and proving it.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::client::check_interrupt;
use crate::measure::listing::Listing;
use crate::model::{MIB, SampleError};
use crate::platform::usage::Usage;
use crate::platform::{disk, page_cache};
use crate::text;

/// A file that has lost no more than one part in this many still counts as warm.
const WARM_SLACK: u64 = 200;
/// A warm read may fetch one part in this many of the file from storage.
const WARM_FETCH_SLACK: u64 = 50;
/// It may fetch this much besides, since a worker faults in its own code as it goes.
const CODE_BYTES: u64 = 8 * MIB;
/// How much of a file the check of a file system reads.
pub(super) const PROBE_BYTES: u64 = MIB;

/// A cache state holds, and the row gets this note if a proof of it is lacking.
type Proof = Result<Option<String>, SampleError>;

/// Which of the two proofs mean anything on one file system.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    /// The count of bytes from storage tells a second read from a first. It does not on FUSE,
    /// which counts neither, nor on ZFS 2.0 to 2.2, which counts both.
    pub counter: bool,
    /// What has been read shows in the page cache. ZFS keeps it elsewhere.
    pub residency: bool,
    /// The count is that of our mount, and so covers the model's files alone.
    pub is_exact: bool,
}

impl Evidence {
    pub const MOUNT: Self = Self {
        counter: true,
        residency: true,
        is_exact: true,
    };

    /// Reads the start of a file twice, from an empty cache, and sees who notices.
    pub fn of(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let mut buffer = vec![0; file.metadata()?.len().min(PROBE_BYTES) as usize];
        let half = buffer.len().div_ceil(2) as u64;
        // The pages of a file that has just been downloaded cannot be evicted until they are clean.
        file.sync_all().ok();
        page_cache::evict(&file).ok();
        let mut counts_a_read = || {
            let before = Usage::now();
            file.read_exact_at(&mut buffer, 0)?;
            io::Result::Ok(before.growth().disk_read_bytes >= Some(half))
        };
        Ok(Self {
            counter: [counts_a_read()?, counts_a_read()?] == [true, false],
            residency: page_cache::resident_bytes(&file, path, PROBE_BYTES)? >= Some(half),
            is_exact: false,
        })
    }

    /// What a worker's count of bytes from storage is worth, or why it is worth nothing.
    fn fetched(self, reported: Option<u64>) -> Result<u64, &'static str> {
        match self.counter {
            true => reported.ok_or("the worker gave no count of bytes read"),
            false => Err("this file system's count of bytes read does not tell storage from cache"),
        }
    }

    /// Checks that a cold read went to storage. `needed` is about what it had to fetch.
    pub fn prove_cold(self, is_evicted: bool, reported: Option<u64>, needed: u64) -> Proof {
        match (self.fetched(reported), is_evicted && self.residency) {
            (Ok(fetched), _) if fetched < needed / 2 => Err(SampleError::Skipped(format!(
                "not cold: only {} of about {} came from storage",
                text::bytes(fetched),
                text::bytes(needed),
            ))),
            (Ok(_), true) => Ok(None),
            (Ok(_), false) => Ok(Some(
                "cold by bytes read alone: residency is unknown".into(),
            )),
            (Err(why), true) => Ok(Some(format!("cold by residency alone: {why}"))),
            (Err(why), false) => Err(SampleError::Skipped(format!(
                "not cold: residency is unknown, and {why}"
            ))),
        }
    }

    /// Checks that a warm read did not go to storage after all, as direct I/O or a lost page would.
    pub fn prove_warm(self, is_resident: bool, reported: Option<u64>, file_bytes: u64) -> Proof {
        let allowed = file_bytes / WARM_FETCH_SLACK + u64::from(!self.is_exact) * CODE_BYTES;
        match self.fetched(reported) {
            Ok(fetched) if fetched > allowed => Err(SampleError::Spoilt(format!(
                "not warm: {} came from storage, for a file of {}",
                text::bytes(fetched),
                text::bytes(file_bytes),
            ))),
            Err(why) if is_resident && !self.counter => {
                Ok(Some(format!("warm by residency alone: {why}")))
            }
            _ if is_resident => Ok(None),
            Ok(_) => Ok(Some(
                "warm by bytes read alone: residency is unknown".into(),
            )),
            Err(_) => Ok(Some("read through beforehand, but not proven warm".into())),
        }
    }
}

impl Listing {
    fn open_each(&self) -> impl Iterator<Item = io::Result<(File, &Path, u64)>> {
        let with_data = self.files.iter().filter(|(_, length)| *length > 0);
        with_data.map(|(path, length)| Ok((File::open(path)?, path.as_path(), *length)))
    }

    pub(super) fn evict(&self) -> io::Result<()> {
        (self.open_each()).try_for_each(|file| page_cache::evict(&file?.0))
    }

    fn resident_bytes(&self) -> io::Result<Option<u64>> {
        let resident = |(file, path, length)| page_cache::resident_bytes(&file, path, length);
        self.open_each().map(|file| file.and_then(resident)).sum()
    }

    /// Empties the cache of these files. Tells whether the kernel confirmed that.
    pub(super) fn make_cold(&self) -> Result<bool, SampleError> {
        let evict = || {
            let refused = |error| format!("not cold: cannot evict files: {error}");
            self.evict()
                .map_err(|error| SampleError::Skipped(refused(error)))?;
            Ok::<_, SampleError>(self.resident_bytes()?)
        };
        let mut resident = evict()?;
        // Our writes are synced, but a file that someone has just copied can still be dirty.
        for _ in 0..2 {
            if resident.is_some_and(|bytes| bytes > 0) {
                self.sync().ok();
                resident = evict()?;
            }
        }
        let Some(bytes @ 1..) = resident else {
            return Ok(resident.is_some());
        };
        let place = self.files.first().map_or(Path::new(""), |(path, _)| path);
        let remedy = match disk::is_in_memory(place) {
            true => "point --dir at a disk",
            false => "another program may have the file mapped",
        };
        Err(SampleError::Skipped(format!(
            "not cold: {} stayed in memory after eviction, on {}; {remedy}",
            text::bytes(bytes),
            disk::file_system(place)
                .as_deref()
                .unwrap_or("this file system"),
        )))
    }

    /// Reads the files through. They are evicted first, because the size of cached pages depends
    /// on who brought them in, and that changes the speed of whoever reads them next.
    pub(super) fn read_through(&self) -> Result<(), SampleError> {
        self.evict().ok();
        let mut buffer = vec![0; 1 << 20];
        for file in self.open_each() {
            let (file, _, length) = file?;
            let mut start = file.take(length);
            while start.read(&mut buffer)? > 0 {
                check_interrupt()?;
            }
        }
        Ok(())
    }

    /// How much too little of the files is in memory: 0 if they are warm. `None` if unknown.
    pub(super) fn shortfall(&self) -> io::Result<Option<u64>> {
        let total = self.bytes();
        let missing = self
            .resident_bytes()?
            .map(|bytes| total.saturating_sub(bytes));
        Ok(missing.map(|bytes| if bytes > total / WARM_SLACK { bytes } else { 0 }))
    }

    /// Checks that the files are in memory. Tells whether the kernel confirmed that.
    pub(super) fn confirm_resident(&self) -> Result<bool, SampleError> {
        let mut shortfall = self.shortfall()?;
        if shortfall > Some(0) {
            for file in self.open_each() {
                file.and_then(|(file, _, length)| page_cache::fault_in(&file, length))?;
            }
            shortfall = self.shortfall()?;
        }
        match shortfall {
            Some(bytes @ 1..) => Err(SampleError::Spoilt(format!(
                "not warm: {} of {} would not stay in memory",
                text::bytes(bytes),
                text::bytes(self.bytes()),
            ))),
            shortfall => Ok(shortfall.is_some()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn evidence(counter: bool, residency: bool) -> Evidence {
        Evidence {
            counter,
            residency,
            is_exact: false,
        }
    }
    const EXT4: Evidence = evidence(true, true);
    const FUSE: Evidence = evidence(false, true);
    const ZFS: Evidence = evidence(false, false);

    fn said(proof: Proof) -> String {
        proof.map_or_else(|error| error.to_string(), Option::unwrap_or_default)
    }

    #[test]
    fn warm_allows_little_from_storage_and_notes_a_lacking_proof() {
        let (file, allowed) = (100 * MIB, 10 * MIB);
        let warm = |on: Evidence, resident, fetched| said(on.prove_warm(resident, fetched, file));
        assert_eq!(warm(EXT4, true, Some(allowed)), "");
        assert!(warm(EXT4, true, Some(allowed + 1)).starts_with("not warm"));
        assert!(warm(Evidence::MOUNT, true, Some(allowed)).starts_with("not warm"));
        assert!(warm(EXT4, false, Some(0)).starts_with("warm by bytes read alone"));
        assert!(warm(EXT4, false, None).ends_with("not proven warm"));
        assert!(warm(ZFS, true, Some(file)).starts_with("warm by residency alone"));
    }

    #[test]
    fn cold_needs_one_proof_that_can_tell_and_no_disproof() {
        let cold = |on: Evidence, evicted, fetched| said(on.prove_cold(evicted, fetched, 4096));
        assert_eq!(cold(EXT4, true, Some(4096)), "");
        assert!(cold(EXT4, false, Some(4096)).starts_with("cold by bytes read alone"));
        assert!(cold(EXT4, true, None).starts_with("cold by residency alone"));
        assert!(cold(EXT4, false, None).starts_with("not cold"));
        assert_eq!(
            cold(EXT4, true, Some(0)),
            "not cold: only 0 B of about 4 KiB came from storage"
        );
        assert!(cold(FUSE, true, Some(0)).starts_with("cold by residency alone: this file system"));
        assert!(cold(ZFS, true, Some(4096)).starts_with("not cold"));
    }
}
