//! Setting the cache state of a store, and proving it.

use std::fs::File;
use std::io::{self, Read};

use super::{Miss, Store, interrupt};
use crate::platform::{host, page_cache};
use crate::text;

/// A file that has lost no more than one part in this many still counts as warm.
const WARM_SLACK: u64 = 200;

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

    pub(super) fn prove_warm(&self) -> Result<(), Miss> {
        let total = self.bytes();
        let missing = || {
            let missing = self
                .resident_bytes()?
                .map(|bytes| total.saturating_sub(bytes));
            io::Result::Ok(missing.filter(|&missing| missing > total / WARM_SLACK))
        };
        if missing()?.is_none() {
            return Ok(());
        }
        self.open_each()
            .try_for_each(|file| page_cache::fault_in(&file?.0))?;
        missing()?.map_or(Ok(()), |bytes| {
            let (bytes, total) = (text::bytes(bytes), text::bytes(total));
            Err(Miss::Skipped(format!(
                "not warm: {bytes} of {total} would not stay in memory"
            )))
        })
    }
}

/// Checks that a cold read went to storage. `needed` is about what it had to fetch.
///
/// This catches caches that the page cache knows nothing of, such as that of ZFS.
pub(super) fn prove_cold(evicted: bool, fetched: Option<u64>, needed: u64) -> Result<(), Miss> {
    match fetched {
        Some(fetched) if fetched < needed / 2 => Err(Miss::Skipped(format!(
            "not cold: only {} of about {} came from storage",
            text::bytes(fetched),
            text::bytes(needed),
        ))),
        None if !evicted => Err(Miss::Skipped(
            "not cold: neither the kernel nor the worker says where the data came from".into(),
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cold_needs_one_proof_and_no_disproof() {
        assert_eq!(prove_cold(true, Some(4096), 4096), Ok(()));
        assert_eq!(prove_cold(false, Some(4096), 4096), Ok(()));
        assert_eq!(prove_cold(true, None, 4096), Ok(()));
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
