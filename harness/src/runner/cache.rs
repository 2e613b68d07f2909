//! Setting the cache state of a store, and proving it.

use std::fs::File;
use std::io::{self, Read};

use super::{Miss, Store, interrupt};
use crate::platform::{host, page_cache};
use crate::text;

/// Starts the reason for skipping a sample that lost its cache.
pub(super) const NOT_WARM: &str = "not warm";

/// A file that has lost no more than one part in this many still counts as warm.
const WARM_SLACK: u64 = 200;
/// A warm read may fetch one part in this many of the file from storage.
const WARM_FETCH_SLACK: u64 = 50;
/// It may fetch this much besides, since a worker faults in its own code as it goes.
const CODE_BYTES: u64 = 8 << 20;

/// A cache state holds, and the row gets this note if a proof of it is lacking.
type Proof = Result<Option<&'static str>, Miss>;

impl Store {
    fn open_each(&self) -> impl Iterator<Item = io::Result<(File, &std::path::Path)>> {
        let with_data = self.files.iter().filter(|(_, length)| *length > 0);
        with_data.map(|(path, _)| Ok((File::open(path)?, path.as_path())))
    }

    pub(super) fn evict(&self) -> io::Result<()> {
        self.open_each()
            .try_for_each(|file| page_cache::evict(&file?.0))
    }

    fn resident_bytes(&self) -> io::Result<Option<u64>> {
        let resident = |(file, path)| page_cache::resident_bytes(&file, path);
        self.open_each().map(|file| file.and_then(resident)).sum()
    }

    /// Empties the cache of this store. Tells whether the kernel confirmed that.
    pub(super) fn make_cold(&self) -> Result<bool, Miss> {
        let evict = || {
            let refused = |error| Miss::Skipped(format!("not cold: cannot evict files: {error}"));
            self.evict().map_err(refused)?;
            Ok::<_, Miss>(self.resident_bytes()?)
        };
        let mut resident = evict()?;
        // Every write was synced, so only a kept file that someone copied can still be dirty.
        for _ in 0..2 {
            if resident.is_some_and(|bytes| bytes > 0) {
                self.sync()?;
                resident = evict()?;
            }
        }
        match resident {
            Some(bytes @ 1..) => {
                let system = self
                    .files
                    .first()
                    .and_then(|(path, _)| host::file_system(path));
                Err(Miss::Skipped(format!(
                    "not cold: {} stayed in memory after eviction, on {}; point --dir at a disk",
                    text::bytes(bytes),
                    system.as_deref().unwrap_or("this file system"),
                )))
            }
            resident => Ok(resident.is_some()),
        }
    }

    /// Reads the store through. It is evicted first, because the size of cached pages depends on
    /// who brought them in, and that changes the speed of whoever reads them next.
    pub(super) fn read_through(&self) -> Result<(), Miss> {
        self.evict().ok();
        let mut buffer = vec![0; 1 << 20];
        for file in self.open_each() {
            let (mut file, _) = file?;
            while file.read(&mut buffer)? > 0 {
                interrupt::check()?;
            }
        }
        Ok(())
    }

    /// Checks that the store is in memory. Tells whether the kernel confirmed that.
    pub(super) fn confirm_resident(&self) -> Result<bool, Miss> {
        let total = self.bytes();
        let shortfall = |resident: Option<u64>| {
            let missing = total.saturating_sub(resident?);
            (missing > total / WARM_SLACK).then_some(missing)
        };
        let resident = self.resident_bytes()?;
        if shortfall(resident).is_none() {
            return Ok(resident.is_some());
        }
        self.open_each()
            .try_for_each(|file| page_cache::fault_in(&file?.0))?;
        shortfall(self.resident_bytes()?).map_or(Ok(true), |bytes| {
            let (bytes, total) = (text::bytes(bytes), text::bytes(total));
            Err(Miss::Skipped(format!(
                "{NOT_WARM}: {bytes} of {total} would not stay in memory"
            )))
        })
    }
}

/// Checks that a cold read went to storage. `needed` is about what it had to fetch.
///
/// This catches caches that the page cache knows nothing of, such as that of ZFS.
pub(super) fn prove_cold(evicted: bool, fetched: Option<u64>, needed: u64) -> Proof {
    match fetched {
        Some(fetched) if fetched < needed / 2 => Err(Miss::Skipped(format!(
            "not cold: only {} of about {} came from storage",
            text::bytes(fetched),
            text::bytes(needed),
        ))),
        None if !evicted => Err(Miss::Skipped(
            "not cold: neither the kernel nor the worker says where the data came from".into(),
        )),
        None => Ok(Some(
            "cold by residency alone: the worker gave no count of bytes read",
        )),
        Some(_) if !evicted => Ok(Some("cold by bytes read alone: residency is unknown")),
        Some(_) => Ok(None),
    }
}

/// Checks that a warm read did not go to storage after all, as direct I/O or a lost page would.
pub(super) fn prove_warm(resident: bool, fetched: Option<u64>, file_bytes: u64) -> Proof {
    match fetched {
        Some(fetched) if fetched > file_bytes / WARM_FETCH_SLACK + CODE_BYTES => {
            Err(Miss::Skipped(format!(
                "{NOT_WARM}: {} came from storage, for a file of {}",
                text::bytes(fetched),
                text::bytes(file_bytes),
            )))
        }
        _ if resident => Ok(None),
        Some(_) => Ok(Some("warm by bytes read alone: residency is unknown")),
        None => Ok(Some("read through beforehand, but not proven warm")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warm_allows_little_from_storage_and_notes_a_lacking_proof() {
        let (file, allowed) = (100 << 20, 10 << 20);
        assert_eq!(prove_warm(true, Some(allowed), file), Ok(None));
        assert!(matches!(
            prove_warm(true, Some(allowed + 1), file),
            Err(Miss::Skipped(_))
        ));
        assert!(matches!(prove_warm(false, Some(0), file), Ok(Some(_))));
        assert!(matches!(prove_warm(false, None, file), Ok(Some(_))));
    }

    #[test]
    fn cold_needs_one_proof_and_no_disproof() {
        assert_eq!(prove_cold(true, Some(4096), 4096), Ok(None));
        assert!(matches!(prove_cold(false, Some(4096), 4096), Ok(Some(_))));
        assert!(matches!(prove_cold(true, None, 4096), Ok(Some(_))));
        assert!(matches!(
            prove_cold(false, None, 4096),
            Err(Miss::Skipped(_))
        ));
        assert_eq!(
            prove_cold(true, Some(0), 4096),
            Err(Miss::Skipped(
                "not cold: only 0 B of about 4 KiB came from storage".into()
            ))
        );
    }
}
