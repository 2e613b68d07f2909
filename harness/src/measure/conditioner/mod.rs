//! Brings the machine into the state that a sample asks for, and proves that it was in it: the
//! page cache, free memory, and the mounts that emulate slow storage.

mod cache;
mod memory;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use self::cache::{Evidence, PROBE_BYTES};
use self::memory::Primer;
use super::Scratch;
use super::listing::Listing;
use crate::model::{Cache, Emulator, Sample, SampleError, Storage, join_notes};
use crate::mount::{Access, Mount, Traffic};
use crate::platform::{disk, host, page_reporting, processor_cache};
use crate::text;

pub(super) use memory::Demand;

pub(super) struct Conditioner<'a> {
    scratch: &'a Scratch,
    primer: Primer,
    /// The memory that was available when the round began.
    available: u64,
    /// By file system.
    evidence: HashMap<Option<u64>, Evidence>,
    /// The files that the cache holds as our own reading left them, by their path on the disk.
    warm: HashSet<PathBuf>,
    /// By the folder that each serves.
    mounts: HashMap<(Storage, PathBuf), Rc<Mount>>,
}

/// A model on the disk under test: the path that a worker is given, and its files.
#[derive(Clone, Copy)]
pub(super) enum Location<'a> {
    /// In the scratch folder, inside a folder of its own.
    Written(&'a Path, &'a Rc<Listing>),
    /// The user's own, or one that an earlier run kept.
    ReadOnly(&'a Path, &'a Rc<Listing>),
}

/// A model as a worker is to see it, and what has been observed of one sample on it.
#[derive(Default)]
pub(super) struct Target {
    pub path: PathBuf,
    listing: Rc<Listing>,
    /// The path and the files on the disk, which differ where a mount lies between.
    disk_path: PathBuf,
    disk_listing: Rc<Listing>,
    pub mount: Option<Rc<Mount>>,
    /// What a row on that mount has to say.
    note: Option<String>,
    evidence: Evidence,
    /// Whether the kernel confirmed the cache state.
    is_confirmed: bool,
    traffic: Option<Traffic>,
    stolen_ns: Option<u64>,
}

impl<'a> Conditioner<'a> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self {
            scratch,
            primer: Primer::new(),
            available: 0,
            evidence: HashMap::new(),
            warm: HashSet::new(),
            mounts: HashMap::new(),
        }
    }

    pub fn begin_round(&mut self) {
        self.available = host::memory().map_or(0, |memory| memory.available);
    }

    /// Removes the mounts, and forgets which files are warm. Linux breaks up the large pages of a
    /// cached file that lies idle, and a view of it then takes twice as long.
    pub fn reset(&mut self) {
        self.warm.clear();
        self.mounts.clear();
    }

    /// The memory that samples may take while `cached` bytes stay in the page cache.
    pub fn spare_memory(&self, cached: u64) -> u64 {
        self.available.saturating_sub(cached) / 4 * 3
    }

    /// Whether samples that have been this `quick` can all be timed between two hand-backs of
    /// memory. To spare only the quick cells of a round would widen their lead.
    pub fn can_spare(mut quick: impl Iterator<Item = Option<Duration>>) -> bool {
        quick.all(|time| time <= Some(page_reporting::LONGEST_WORK))
    }

    /// Gets a model ready to be read from `storage`.
    pub fn target(&mut self, location: Location, storage: Storage) -> Result<Target, SampleError> {
        let mut target = self.serve(location, storage)?;
        target.evidence = match target.mount {
            Some(_) => Evidence::MOUNT,
            None => self.evidence(location)?,
        };
        Ok(target)
    }

    /// Gets a model's place ready to be written to through `storage`.
    pub fn target_of_write(
        &mut self,
        location: Location,
        storage: Storage,
    ) -> Result<Target, SampleError> {
        let target = self.serve(location, storage)?;
        self.warm.remove(&target.disk_path);
        Ok(target)
    }

    fn serve(&mut self, location: Location, storage: Storage) -> Result<Target, SampleError> {
        let (Location::Written(path, listing) | Location::ReadOnly(path, listing)) = location;
        let on_disk = Target {
            path: path.to_owned(),
            listing: listing.clone(),
            disk_path: path.to_owned(),
            disk_listing: listing.clone(),
            ..Target::default()
        };
        if storage.is_local() {
            return Ok(on_disk);
        }
        let emulator = self.scratch.emulator()?;
        let holds_all = |root: &&Path| listing.files.iter().all(|it| it.0.starts_with(root));
        let (root, access) = match location {
            Location::Written(..) => (path.ancestors().nth(2), Access::ReadWrite),
            Location::ReadOnly(..) => (path.ancestors().skip(1).find(holds_all), Access::ReadOnly),
        };
        let key = (storage, root.unwrap_or(path).to_owned());
        if !self.mounts.contains_key(&key) {
            let mount = Mount::start(storage, &key.1, access)?;
            self.mounts.insert(key.clone(), Rc::new(mount));
        }
        let mount = self.mounts[&key].clone();
        let files = listing.files.iter();
        let files = files.map(|(path, length)| (mount.path_of(path), *length));
        Ok(Target {
            path: mount.path_of(path),
            listing: Rc::new(Listing::of_files(files.collect())),
            note: limit_note(storage, emulator),
            mount: Some(mount),
            ..on_disk
        })
    }

    /// Checks each file system once: on the user's own file, or else on one that is made for it.
    fn evidence(&mut self, location: Location) -> Result<Evidence, SampleError> {
        let own = match location {
            Location::ReadOnly(_, listing) => listing.files.iter().max_by_key(|it| it.1),
            Location::Written(..) => None,
        };
        let id = disk::file_system_id(own.map_or(self.scratch.path(), |(path, _)| path));
        if let Some(&known) = self.evidence.get(&id) {
            return Ok(known);
        }
        let evidence = match own {
            Some((path, _)) => Evidence::of(path)?,
            None => {
                // Noise, so that a file system that compresses still has to fetch it all.
                let noise = (0..PROBE_BYTES).map(|_| rand::random::<u8>());
                let path = self.scratch.path().join("probe");
                fs::write(&path, Vec::from_iter(noise))?;
                Evidence::of(&path)?
            }
        };
        self.evidence.insert(id, evidence);
        Ok(evidence)
    }

    /// Sets the part of a cache state that does not depend on a loader or a writer.
    pub fn set_cache(&mut self, target: &mut Target, cache: Cache) -> Result<(), SampleError> {
        if cache == Cache::Warm {
            let is_new = self.warm.insert(target.disk_path.clone());
            if is_new || target.listing.shortfall()? > Some(0) {
                target.listing.read_through()?;
            }
            return Ok(());
        }
        self.warm.remove(&target.disk_path);
        // A mount serves from memory, so that the disk behind it has no part in the time.
        if target.mount.is_some() && target.disk_listing.shortfall()? != Some(0) {
            target.disk_listing.read_through()?;
        }
        target.is_confirmed = cache.is_cold() && target.listing.make_cold()?;
        disk::wait_until_idle(&target.disk_path);
        Ok(())
    }

    /// Primes memory, or lets the machine rest. Gives a note if it would not.
    pub fn prepare_memory(&mut self, demand: Demand) -> Option<&'static str> {
        self.primer
            .prepare(demand, self.spare_memory(demand.cached))
    }

    /// The last step before each timer of a burst.
    pub fn before_timing(&mut self, demand: Demand, shares_a_file: bool) {
        if self.primer.has_worn_off(demand) {
            self.prepare_memory(demand);
        }
        // A view takes a tenth less time just after another of the same file.
        if shares_a_file {
            processor_cache::flush();
        }
    }
}

impl Target {
    /// For a model at a URL, whose downloads go to `folder`.
    pub fn remote(folder: &Path) -> Self {
        Self {
            disk_path: folder.to_owned(),
            ..Self::default()
        }
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.listing.files.iter().map(|it| it.0.clone()).collect()
    }

    /// Checks that the files are still in memory, now that it has been primed.
    pub fn confirm_warm(&mut self) -> Result<(), SampleError> {
        self.is_confirmed = self.listing.confirm_resident()?;
        Ok(())
    }

    /// Runs the `timed` part of a sample, and notes what the host and the mount did meanwhile.
    pub fn watch<T>(
        &mut self,
        timed: impl FnOnce() -> Result<T, SampleError>,
    ) -> Result<T, SampleError> {
        let take_traffic = || self.mount.as_ref().map(|it| it.take_traffic()).transpose();
        take_traffic()?;
        let stolen = host::stolen_ns();
        let outcome = timed();
        self.stolen_ns =
            (host::stolen_ns().zip(stolen)).and_then(|(now, then)| now.checked_sub(then));
        self.traffic = take_traffic()?;
        match (
            outcome,
            self.traffic.as_ref().and_then(|it| it.refused.as_ref()),
        ) {
            (Err(SampleError::Failed(reason)), Some(refused)) => Err(SampleError::Unsupported(
                format!("the emulated bucket allows no {refused} ({reason})"),
            )),
            (outcome, _) => outcome,
        }
    }

    /// Adds what was observed to `sample`, and checks that `cache` held. A cold read had to fetch
    /// about `needed` bytes.
    pub fn prove(
        &self,
        cache: Option<Cache>,
        needed: u64,
        sample: &mut Sample,
    ) -> Result<(), SampleError> {
        sample.stolen_ns = self.stolen_ns;
        if let Some(traffic) = &self.traffic {
            sample.requests = Some(traffic.requests);
            sample.fetched_bytes = Some(traffic.read_bytes);
            sample.disk_read_bytes = Some(traffic.read_bytes);
        }
        let (evidence, fetched) = (self.evidence, sample.disk_read_bytes);
        let caveat = match cache {
            Some(Cache::Warm) => {
                evidence.prove_warm(self.is_confirmed, fetched, self.listing.bytes())?
            }
            Some(cache) if cache.is_cold() => {
                evidence.prove_cold(self.is_confirmed, fetched, needed)?
            }
            _ => None,
        };
        let emulated = (self.mount.is_some() && cache.is_some()).then_some("emulated storage");
        sample.note = join_notes([
            Some(&*sample.note),
            caveat.as_deref(),
            emulated,
            self.note.as_deref(),
        ]);
        Ok(())
    }

    /// After a write that left the files `seen`: gives them as they lie in `folder`, on the disk.
    pub fn settle_write(
        self,
        seen: Listing,
        folder: &Path,
        stays_cached: bool,
    ) -> Result<Listing, SampleError> {
        // Every write finds the cache as empty as the last one did.
        let evict = |listing: &Listing| drop((!stays_cached).then(|| listing.evict()));
        evict(&seen);
        if self.mount.is_none() {
            return Ok(seen);
        }
        let listing = Listing::scan(folder)?;
        listing.sync()?;
        evict(&listing);
        Ok(listing)
    }
}

fn limit_note(storage: Storage, emulator: Emulator) -> Option<String> {
    emulator.limits(storage).then(|| {
        let rate = text::bytes(emulator.bytes_per_second);
        format!(
            "the emulator was the limit, or near it: it reads {rate}/s with no delay and no cap"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MIB;

    #[test]
    fn rows_say_so_where_the_emulator_is_not_well_quicker_than_their_storage() {
        let emulator = Emulator {
            bytes_per_second: 1500 * MIB,
            ..Emulator::default()
        };
        let names = ["cloud-disk", "network", "delay=1ms"];
        let is_limit = names.map(|it| limit_note(it.parse().unwrap(), emulator).is_some());
        assert_eq!(is_limit, [false, true, true]);
    }
}
