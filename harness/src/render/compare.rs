//! Two stored runs side by side. It gives ratios and no verdicts: a few samples taken at different
//! times cannot tell a change from noise.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::draw::Spread;
use super::metric::{Metric, is_view, with_range};
use super::provenance::{caveats, machine};
use super::select::{excuse, writes};
use crate::analysis::Run;
use crate::model::{CellKey, Role, Row, RunInfo};
use crate::text::{Table, visible};

/// What `ztbench compare` prints.
pub struct Comparison {
    /// Reasons why the two runs may differ without the code being the cause.
    pub warnings: Vec<String>,
    datasets: BTreeMap<String, Table>,
    only_old: Vec<String>,
    only_new: Vec<String>,
}

/// A cell that both runs have.
struct Pair<'a> {
    key: CellKey,
    old: &'a Row,
    new: &'a Row,
}

impl Comparison {
    pub fn new(old: &Run, new: &Run) -> Self {
        let mut comparison = Self {
            warnings: warnings(old, new),
            datasets: BTreeMap::new(),
            only_old: unmatched(old, new),
            only_new: unmatched(new, old),
        };
        let [old, new] = [old, new].map(|run| run.rows.iter().collect::<Vec<_>>());
        comparison.add(&pairs(&old, &new, Row::key), "", Metric::READ_TIME);
        let written = pairs(&writes(&old), &writes(&new), |row| row.key().write());
        comparison.add(&written, "", Metric::WRITE_TIME);
        comparison.add(&written, "durable ", Metric::DURABLE_TIME);
        comparison
    }

    fn add(&mut self, pairs: &[Pair], prefix: &str, metric: Metric) {
        for pair in pairs {
            let rows = [pair.old, pair.new];
            if pair.key.task.scenario.is_none() && rows.iter().any(|row| metric.of(row).is_none()) {
                // The reads of the same cell already say what went wrong.
                continue;
            }
            let [old, new] = rows.map(|row| match metric.of(row) {
                Some(time) => with_range(time),
                None => row.status.to_string(),
            });
            let ceiling = pairs.iter().find(|raw| {
                let same_task = raw.key.task.label() == pair.key.task.label();
                let same_data = raw.key.dataset.label() == pair.key.dataset.label();
                raw.old.profile.role == Role::Ceiling
                    && pair.old.profile.role != Role::Ceiling
                    && same_task
                    && same_data
            });
            let ratio = pair.ratio(metric);
            let drift = ceiling.and_then(|raw| raw.ratio(metric));
            let relative = ratio.zip(drift).map(|(it, raw)| it.map(|r| r / raw.median));
            let header = [
                "Task",
                "Contender",
                "Old ms",
                "New ms",
                "New/old",
                "Relative to raw",
                "",
            ];
            let table = self.datasets.entry(pair.key.dataset.label());
            table.or_insert_with(|| Table::new(header)).row([
                format!("{prefix}{}", pair.key.task.label()),
                pair.key.contender.label(),
                old,
                new,
                ratio.map(with_range).unwrap_or_default(),
                relative.map(with_range).unwrap_or_default(),
                pair.remark(),
            ]);
        }
    }
}

impl Pair<'_> {
    /// New time over old, from the most hopeful pair of samples to the least.
    fn ratio(&self, metric: Metric) -> Option<Spread> {
        let (old, new) = (metric.of(self.old)?, metric.of(self.new)?);
        let (low, high) = (new.low / old.high, new.high / old.low);
        (!self.modes_differ()).then(|| Spread::new(new.median / old.median, Some(low), Some(high)))
    }

    fn modes_differ(&self) -> bool {
        self.key.task.scenario.is_some() && is_view(self.old) != is_view(self.new)
    }

    /// As with another `--reads`, or another model of the same name.
    fn amounts_differ(&self) -> bool {
        let amount = |row: &Row| {
            self.key
                .task
                .scenario
                .and(row.selected_gb)
                .or(row.data_size_gb)
        };
        let both = amount(self.old).zip(amount(self.new));
        both.is_some_and(|(old, new)| (new / old - 1.0).abs() > 0.01)
    }

    fn remark(&self) -> String {
        if self.old.status < self.new.status {
            format!("now {}", excuse(self.new))
        } else if self.old.status == self.new.status && self.modes_differ() {
            "a view on one side and a copy on the other".to_owned()
        } else if self.amounts_differ() {
            "the two runs moved different amounts of data".to_owned()
        } else {
            String::new()
        }
    }
}

/// The key of the cell that `old` and `new` both are. Upstream's rows leave the cache state and
/// the dtype open, and then match any.
fn common_key(mut old: CellKey, mut new: CellKey) -> Option<CellKey> {
    (old.task.cache, new.task.cache) = (
        old.task.cache.or(new.task.cache),
        new.task.cache.or(old.task.cache),
    );
    if old.dataset.dtype.is_empty() {
        old.dataset.dtype.clone_from(&new.dataset.dtype);
    } else if new.dataset.dtype.is_empty() {
        new.dataset.dtype.clone_from(&old.dataset.dtype);
    }
    (old == new).then_some(new)
}

fn pairs<'a>(old: &[&'a Row], new: &[&'a Row], key: fn(&Row) -> CellKey) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    for &old in old {
        for &new in new
            .iter()
            .filter(|new| new.contender.name == old.contender.name)
        {
            pairs.extend(common_key(key(old), key(new)).map(|key| Pair { key, old, new }));
        }
    }
    pairs.sort_by(|a, b| a.key.cmp(&b.key));
    pairs
}

fn unmatched(run: &Run, other: &Run) -> Vec<String> {
    let others: Vec<&Row> = other.rows.iter().collect();
    let alone = (run.rows.iter()).filter(|&row| pairs(&[row], &others, Row::key).is_empty());
    let keys: BTreeSet<CellKey> = alone.map(Row::key).collect();
    keys.iter().map(CellKey::to_string).collect()
}

fn warnings(old: &Run, new: &Run) -> Vec<String> {
    let mut found = Vec::new();
    for (side, run) in [("old", old), ("new", new)] {
        found.extend(caveats(run).iter().map(|it| format!("{side} run: {it}")));
    }
    if old.from_upstream != new.from_upstream {
        found.push(
            "the two harnesses time different things; each of upstream's rows is set against both \
             cache states"
                .to_owned(),
        );
    }
    let (Some(old), Some(new)) = (&old.info, &new.info) else {
        found
            .push("without a run.json on each side, machines and settings are not compared".into());
        return found;
    };
    let mut differs = |what: &str, old: &str, new: &str| {
        if old != new {
            found.push(format!("{what} was `{old}` and is `{new}`"));
        }
    };
    type Setting = fn(&RunInfo) -> String;
    let settings: [(&str, Setting); 5] = [
        ("the machine", |it| {
            Vec::from_iter(it.machines.iter().map(machine)).join(" ")
        }),
        ("the huge-page mode", |it| {
            Vec::from_iter(it.machines.iter().filter_map(|m| m.huge_pages.clone())).join(", ")
        }),
        ("the seed", |it| it.seed.to_string()),
        ("the number of timed runs", |it| it.runs.to_string()),
        ("the number of warm-up runs", |it| it.warmup.to_string()),
    ];
    for (what, setting) in settings {
        differs(what, &setting(old), &setting(new));
    }
    let libraries: BTreeSet<_> = (old.libraries.iter())
        .filter_map(|(contender, library)| Some((library, new.libraries.get(contender)?)))
        .collect();
    for (old, new) in libraries {
        differs("a library", old, new);
    }
    found
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (dataset, table) in &self.datasets {
            writeln!(f, "{}\n{table}", visible(dataset))?;
        }
        for (side, cells) in [("old", &self.only_old), ("new", &self.only_new)] {
            if !cells.is_empty() {
                writeln!(f, "Only in the {side} run:")?;
                for cell in cells {
                    writeln!(f, "  {}", visible(cell))?;
                }
                writeln!(f)?;
            }
        }
        if self.datasets.is_empty() {
            return writeln!(f, "The two runs have no cell in common.");
        }
        writeln!(
            f,
            "Medians, with ranges in brackets. A ratio above 1 is slower now.\n\
             These ratios are unconfirmed: identical code often differs by more than 10% between \
             stored runs.\nFor a verdict, use `ztbench regress`."
        )
    }
}
