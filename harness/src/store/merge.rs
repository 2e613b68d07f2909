//! Joining the shards of a sweep.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};

use super::folder::changed_input;
use super::read_whole;
use crate::model::{RunInfo, Sample};

/// A result folder in full: the two files from which the rest derives.
#[derive(Clone, Debug)]
pub struct Shard {
    pub info: RunInfo,
    pub samples: Vec<Sample>,
}

/// Joins shards of one sweep, and says what the result lacks. Each sample keeps its machine.
pub fn merge(folders: &[PathBuf]) -> Result<(Shard, Vec<String>)> {
    let mut parts: BTreeMap<u32, (&Path, Shard)> = BTreeMap::new();
    let mut total = 0;
    for folder in folders {
        let (info, samples) = read_whole(folder)?;
        let (part, name) = (Shard { info, samples }, folder.display());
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
        // A shard lists only the inputs of its own cells.
        for (folder, other) in parts.values() {
            if let Some(input) = changed_input(&other.info, &part.info) {
                bail!("{name} and {} differ in {input}", folder.display());
            }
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
        .reduce(Shard::join)
        .context("there is nothing to merge")?;
    merged.info.shard = None;
    merged.info.complete = gaps.is_empty();
    Ok((merged, gaps))
}

impl Shard {
    fn join(mut self, part: Self) -> Self {
        self.samples.extend(part.samples);
        self.info.inputs.extend(part.info.inputs);
        self.info.models.extend(part.info.models);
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
    use crate::model::Machine;

    /// Shard `index` of 2, with a machine and a size of its own.
    fn part(index: u64) -> Shard {
        let mut sample = Sample {
            machine: format!("m{index}"),
            ..Sample::default()
        };
        (sample.cell.dataset.size_mb, sample.cell.contender.name) = (Some(index), "=gguf".into());
        sample.profile.complete("=gguf");
        let info = RunInfo {
            shard: Some(format!("{index}/2")),
            complete: true,
            inputs: [("the weights".to_owned(), "1".to_owned())].into(),
            machines: vec![Machine {
                id: sample.machine.clone(),
                ..Machine::default()
            }],
            ..RunInfo::default()
        };
        let samples = vec![sample];
        Shard { info, samples }
    }

    fn merge(parts: &[Shard]) -> Result<(Shard, Vec<String>)> {
        let root = tempfile::tempdir()?;
        let folders = Vec::from_iter((0..parts.len()).map(|i| root.path().join(i.to_string())));
        for (part, folder) in parts.iter().zip(&folders) {
            crate::store::write_folder(folder, &part.info, &part.samples, &[])?;
        }
        super::merge(&folders)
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
    fn shards_must_agree_on_an_input_that_the_first_lacks() {
        let mut parts = [1, 2, 3].map(part);
        for (index, part) in (1..).zip(&mut parts) {
            part.info.shard = Some(format!("{index}/3"));
            part.info.inputs = [("the weights".to_owned(), index.to_string())].into();
        }
        parts[0].info.inputs.clear();
        let message = merge(&parts).unwrap_err().to_string();
        assert!(message.contains("differ in the weights"), "{message}");
    }

    #[test]
    fn parts_that_do_not_belong_together_are_refused() {
        type Spoil = fn(&mut RunInfo);
        let cases: [(Spoil, &str); 6] = [
            (
                |info| drop(info.inputs.insert("the weights".into(), "2".into())),
                "differ in the weights",
            ),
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
