//! A race in progress: who is still in it, and what each of them needs.

use std::collections::{BTreeSet, HashMap};

use crate::measure::log::{History, Log};
use crate::model::{CellKey, Role, choose_baseline};
use crate::plan::{DatasetPlan, Race};
use crate::stats::{Need, OpenCell, Policy, Rule};

/// Cells go by their index in the race.
pub(super) struct OpenRace<'a> {
    /// An index into the plan's datasets.
    pub dataset: usize,
    pub race: &'a Race,
    pub keys: Vec<CellKey>,
    /// The cells whose files belong to this wave.
    members: Vec<usize>,
    pub needs: Vec<Need>,
    pub baselines: Vec<Option<usize>>,
    /// The quickest ranked cells: one for each kind of result that is compared.
    pub leaders: BTreeSet<usize>,
    pub spent_seconds: f64,
    /// What a sample is expected to take, and once there are some, what the last ones took.
    pub sample_seconds: f64,
    /// Set once it has had a round in this wave.
    pub has_begun: bool,
}

impl<'a> OpenRace<'a> {
    pub fn new(index: usize, dataset: &DatasetPlan, race: &'a Race, members: Vec<usize>) -> Self {
        let cells = race.cells.len();
        Self {
            dataset: index,
            race,
            keys: race
                .cells
                .iter()
                .map(|cell| dataset.key_of(race, cell))
                .collect(),
            members,
            needs: vec![Need::Nothing; cells],
            baselines: vec![None; cells],
            leaders: BTreeSet::new(),
            spent_seconds: 0.0,
            sample_seconds: dataset.race_seconds(race) / cells as f64,
            has_begun: false,
        }
    }

    pub fn need(&self) -> Need {
        self.needs.iter().copied().max().unwrap_or(Need::Nothing)
    }

    /// The cells of its next round. Those that lack only precision wait for those without a verdict.
    pub fn wanted(&self) -> Vec<usize> {
        let least = match self.need() {
            Need::Interval => Need::Verdict,
            need => need.max(Need::Precision),
        };
        (0..self.needs.len())
            .filter(|&cell| self.needs[cell] >= least)
            .collect()
    }

    pub fn round_seconds(&self) -> f64 {
        self.sample_seconds * self.wanted().len() as f64
    }

    /// The fewest timed rounds among the cells that are most in need.
    pub fn rounds_taken(&self, log: &Log) -> usize {
        let neediest = self
            .keys
            .iter()
            .zip(&self.needs)
            .filter(|(_, need)| **need == self.need());
        let rounds = neediest.map(|(key, _)| log.history(key).times.rounds());
        rounds.min().unwrap_or(0)
    }

    /// Works out the needs afresh from the samples so far.
    pub fn judge(&mut self, log: &Log, policy: Policy, rule: Rule) {
        self.members.retain(|&cell| log.is_live(&self.keys[cell]));
        let cells = Vec::from_iter(self.members.iter().map(|&cell| &self.race.cells[cell]));
        let histories = self
            .members
            .iter()
            .map(|&cell| log.history(&self.keys[cell]));
        let histories: Vec<&History> = histories.collect();
        let class = |place: usize| self.race.task.class(histories[place].mode);
        let alike = |place| (0..cells.len()).filter(move |&other| class(other) == class(place));

        let (mut baselines, mut leaders) = (HashMap::new(), HashMap::new());
        let open_cell = |place: usize| {
            let wanted = &cells[place].baseline;
            let baseline = *baselines.entry((class(place), wanted)).or_insert_with(|| {
                let mut alike = Vec::from_iter(alike(place));
                // The analysis has to find the same stand-in for a baseline that has dropped out.
                alike.sort_by_key(|&it| cells[it].contender.listing_order());
                let facts = alike
                    .iter()
                    .map(|&it| (&cells[it].contender, &cells[it].profile));
                let found = alike[choose_baseline(&Vec::from_iter(facts), wanted)?];
                // A gate takes no stand-in for the side that has dropped out.
                let is_gate = matches!(policy, Policy::Gate { .. });
                (!is_gate || cells[found].contender.label() == *wanted).then_some(found)
            });
            let leader = *leaders.entry(class(place)).or_insert_with(|| {
                let ranked = alike(place).filter(|&it| cells[it].profile.is_ranked());
                let timed = ranked.filter_map(|it| Some((it, histories[it].times.median()?)));
                timed.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(it, _)| it)
            });
            OpenCell {
                times: &histories[place].times,
                baseline: baseline.filter(|&it| it != place),
                leader: leader.filter(|&it| it != place),
                is_control: cells[place].profile.role == Role::Control,
            }
        };
        let open_cells = Vec::from_iter((0..cells.len()).map(open_cell));

        self.needs.fill(Need::Nothing);
        for ((&cell, open_cell), need) in self
            .members
            .iter()
            .zip(&open_cells)
            .zip(policy.needs(rule, &open_cells))
        {
            self.needs[cell] = need;
            self.baselines[cell] = open_cell.baseline.map(|place| self.members[place]);
        }
        self.leaders = leaders
            .into_values()
            .flatten()
            .map(|place| self.members[place])
            .collect();
    }
}
