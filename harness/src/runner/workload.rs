//! A generated dataset, with the jobs that can be run on it and their right answers.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::sampler::blame_full_disk;
use super::{Expected, Miss, Store, interrupt};
use crate::dataset::{BlockPlan, Dataset, DatasetSpec, Layout};
use crate::model::{BlockRead, Cache, Scenario};
use crate::plan::Settings;
use crate::protocol::{Action, Job};
use crate::results::CellKey;

/// From this share of re-reads on, a cold `blocks` row says so.
const NOTABLE_REREADS: f64 = 0.1;

#[derive(Debug)]
pub struct Workload {
    manifest: PathBuf,
    all: Expected,
    selection: Option<(Vec<String>, Expected)>,
    selection_note: Option<String>,
    blocks: Option<(Vec<Vec<BlockRead>>, Expected)>,
    reread_note: Option<String>,
}

impl Workload {
    /// Generates the dataset into the new folder `folder`, ready for `scenarios`.
    pub fn generate(
        spec: &DatasetSpec,
        settings: Settings,
        scenarios: HashSet<Scenario>,
        folder: &Path,
    ) -> Result<Self, Miss> {
        let (spec, place) = (spec.clone(), folder.to_owned());
        interrupt::unless_interrupted(move || Self::build(&spec, settings, &scenarios, &place))?
            .map_err(|error| blame_full_disk(Miss::Failed(format!("{error:#}")), folder))
    }

    fn build(
        spec: &DatasetSpec,
        settings: Settings,
        scenarios: &HashSet<Scenario>,
        folder: &Path,
    ) -> Result<Self> {
        fs::create_dir(folder)?;
        let layout = spec.layout()?;
        let dataset = spec.generate(&folder.join("spool"))?;
        let manifest = folder.join("manifest.json");
        fs::write(&manifest, serde_json::to_vec(&dataset.manifest)?)?;
        Store::scan(folder)?.sync()?;

        let selection = scenarios
            .contains(&Scenario::Selective)
            .then(|| layout.select(settings.seed));
        let selection_note = selection
            .as_ref()
            .and_then(|selection| selection.note.clone());
        let selection = selection.map(|selection| {
            let names: HashSet<&String> = selection.names.iter().collect();
            let digests = dataset
                .digests
                .iter()
                .filter(|digest| names.contains(&digest.name));
            let expected = Expected {
                digests: digests.cloned().collect(),
                bytes: selection.bytes,
                distinct_bytes: selection.bytes,
            };
            (selection.names, expected)
        });
        let plan = scenarios
            .contains(&Scenario::Blocks)
            .then(|| layout.plan_blocks(settings.seed, settings.reads, settings.batch))
            .transpose()?;
        let reread = plan.as_ref().map_or(0.0, |plan| plan.reread_share(&layout));
        let reread_note = (reread >= NOTABLE_REREADS).then(|| {
            let percent = 100.0 * reread;
            format!("{percent:.0}% of the bytes are re-reads, which the cache can serve")
        });
        let blocks = plan.map(|plan| blocks(&layout, &dataset, plan));
        Ok(Self {
            manifest,
            selection,
            selection_note,
            blocks: blocks.transpose()?,
            reread_note,
            all: Expected {
                digests: dataset.digests,
                bytes: layout.bytes(),
                distinct_bytes: layout.bytes(),
            },
        })
    }

    /// Differs between any two datasets, so that a kept file is never taken for another's.
    pub fn fingerprint(&self) -> u32 {
        crc32fast::hash(&serde_json::to_vec(&self.all.digests).expect("digests are plain data"))
    }

    /// The write or read that `key` stands for, on the file `path`.
    pub fn job(&self, key: &CellKey, path: &Path, strategy: Option<&str>) -> Job {
        let is = |scenario| key.scenario == Some(scenario);
        let selection = self.selection.as_ref().filter(|_| is(Scenario::Selective));
        let blocks = self.blocks.as_ref().filter(|_| is(Scenario::Blocks));
        Job {
            action: key.scenario.map_or(Action::Write, |_| Action::Read),
            contender: key.format.clone(),
            path: path.to_owned(),
            manifest: self.manifest.clone(),
            scenario: key.scenario,
            selection: selection.map(|(names, _)| names.clone()),
            batches: blocks.map(|(batches, _)| batches.clone()),
            workers: key.workers,
            chunk_bytes: key.chunk_kb.map(|size| size << 10),
            backend: key.backend.map(|backend| backend.to_string()),
            device: key.backend.map(|_| key.device.clone()),
            strategy: strategy.map(str::to_owned),
            ..Job::default()
        }
    }

    pub fn expected(&self, key: &CellKey) -> &Expected {
        const PLANNED: &str = "the workload was generated for this scenario";
        match key.scenario {
            Some(Scenario::Selective) => &self.selection.as_ref().expect(PLANNED).1,
            Some(Scenario::Blocks) => &self.blocks.as_ref().expect(PLANNED).1,
            _ => &self.all,
        }
    }

    /// What the row of `key` should say about the workload.
    pub fn note(&self, key: &CellKey) -> Option<&str> {
        match (key.scenario?, key.cache?) {
            (Scenario::Selective, _) => self.selection_note.as_deref(),
            (Scenario::Blocks, Cache::Cold) => self.reread_note.as_deref(),
            _ => None,
        }
    }
}

fn blocks(
    layout: &Layout,
    dataset: &Dataset,
    plan: BlockPlan,
) -> Result<(Vec<Vec<BlockRead>>, Expected)> {
    // Reads of one tensor may overlap, so only one of them is sure to reach storage.
    let reads = plan.batches.iter().flatten();
    let rows: HashMap<&String, u64> = reads
        .flat_map(|read| {
            read.tensors
                .iter()
                .map(|name| (name, read.end - read.start))
        })
        .collect();
    let distinct = layout
        .tensors
        .iter()
        .filter_map(|it| Some(rows.get(&it.name)? * it.row_bytes()));
    let expected = Expected {
        digests: dataset.block_digests(&plan)?,
        bytes: plan.delivered_bytes,
        distinct_bytes: distinct.sum(),
    };
    Ok((plan.batches, expected))
}
