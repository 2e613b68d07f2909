//! Joining the shards of a sweep.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};

use super::{
    RUN_FILE, RunInfo, SAMPLES_FILE, SUMMARY_FILE, Sample, read_info, read_samples, summarize,
    write_csv,
};

/// A result folder in full: the two files from which the rest derives.
#[derive(Clone, Debug)]
pub struct Recording {
    pub info: RunInfo,
    pub samples: Vec<Sample>,
}

impl Recording {
    pub fn read(folder: &Path) -> Result<Self> {
        Ok(Self {
            info: read_info(&folder.join(RUN_FILE))?,
            samples: read_samples(&folder.join(SAMPLES_FILE))?,
        })
    }

    /// Writes both files and their summary into `folder`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        write_csv(&folder.join(SAMPLES_FILE), &self.samples)?;
        write_csv(&folder.join(SUMMARY_FILE), &summarize(&self.samples))?;
        self.info.write(&folder.join(RUN_FILE))
    }

    /// Joins shards of one sweep, and says what the result lacks. Each sample keeps its machine.
    pub fn merge(folders: &[PathBuf]) -> Result<(Self, Vec<String>)> {
        let mut parts: BTreeMap<u32, (&Path, Self)> = BTreeMap::new();
        let mut total = 0;
        for folder in folders {
            let (part, name) = (Self::read(folder)?, folder.display());
            let (index, count) = shard(&part.info)
                .with_context(|| format!("{name} is not a shard: it was run without --shard"))?;
            if let Some((first, other)) = parts.values().next() {
                let build = |it: &RunInfo| (it.version.clone(), it.commit.clone(), it.debug_build);
                let first = first.display();
                ensure!(
                    part.info.plan == other.info.plan && count == total,
                    "{name} and {first} are shards of different sweeps: their cells, settings or \
                     numbers of shards differ"
                );
                ensure!(
                    build(&part.info) == build(&other.info),
                    "{name} and {first} were measured with different builds of ztbench"
                );
            }
            total = count;
            if let Some((other, _)) = parts.insert(index, (folder, part)) {
                bail!(
                    "{name} and {} are both shard {index}/{count}",
                    other.display()
                );
            }
        }

        let mut gaps = Vec::new();
        for index in 1..=total {
            match parts.get(&index) {
                None => gaps.push(format!("shard {index}/{total} is missing")),
                Some((_, part)) if !part.info.complete => {
                    gaps.push(format!("shard {index}/{total} did not finish"));
                }
                Some(_) => {}
            }
        }
        let parts = parts.into_values().map(|(_, part)| part);
        let mut merged = parts
            .reduce(Self::join)
            .context("there is nothing to merge")?;
        merged.info.shard = None;
        merged.info.complete = gaps.is_empty();
        Ok((merged, gaps))
    }

    fn join(mut self, part: Self) -> Self {
        self.samples.extend(part.samples);
        self.info.date = self.info.date.min(part.info.date);
        for (contender, library) in part.info.libraries {
            let known = self
                .info
                .libraries
                .entry(contender)
                .or_insert(library.clone());
            if !known.split("; ").any(|it| it == library) {
                *known = format!("{known}; {library}");
            }
        }
        for machine in part.info.machines {
            if !self.info.machines.contains(&machine) {
                self.info.machines.push(machine);
            }
        }
        self
    }
}

fn shard(info: &RunInfo) -> Option<(u32, u32)> {
    let (index, count) = info.shard.as_ref()?.split_once('/')?;
    Some((index.parse().ok()?, count.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::fixture::loads;

    /// Shard `index` of 2, with a machine and a size of its own.
    fn part(index: u64) -> Recording {
        let mut part = loads(&[("=gguf", 10)]);
        part.info.shard = Some(format!("{index}/2"));
        part.info.machines[0].id = format!("m{index}");
        for sample in &mut part.samples {
            (sample.size_mb, sample.machine) = (Some(index), format!("m{index}"));
        }
        part
    }

    fn merge(parts: &[Recording]) -> Result<(Recording, Vec<String>)> {
        let root = tempfile::tempdir()?;
        let folders = Vec::from_iter((0..parts.len()).map(|i| root.path().join(i.to_string())));
        for (part, folder) in parts.iter().zip(&folders) {
            part.write(folder)?;
        }
        Recording::merge(&folders)
    }

    #[test]
    fn every_sample_and_machine_is_kept() {
        let (merged, gaps) = merge(&[part(2), part(1)]).unwrap();
        assert_eq!(merged.samples, [part(1).samples, part(2).samples].concat());
        let ids: Vec<&str> = merged.info.machines.iter().map(|it| &*it.id).collect();
        assert_eq!(ids, ["m1", "m2"]);
        assert!(gaps.is_empty() && merged.info.complete && merged.info.shard.is_none());
    }

    #[test]
    fn a_missing_shard_leaves_the_run_incomplete() {
        let (merged, gaps) = merge(&[part(2)]).unwrap();
        assert_eq!(gaps, ["shard 1/2 is missing"]);
        assert!(!merged.info.complete);
    }

    #[test]
    fn parts_that_do_not_belong_together_are_refused() {
        type Spoil = fn(&mut RunInfo);
        let cases: [(Spoil, &str); 5] = [
            (|info| info.shard = Some("1/2".into()), "are both shard 1/2"),
            (|info| info.shard = Some("2/3".into()), "different sweeps"),
            (|info| info.shard = None, "is not a shard"),
            (|info| info.plan = "other".into(), "different sweeps"),
            (|info| info.commit = Some("abc".into()), "different builds"),
        ];
        for (spoil, expected) in cases {
            let mut second = part(2);
            spoil(&mut second.info);
            let message = merge(&[part(1), second]).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
