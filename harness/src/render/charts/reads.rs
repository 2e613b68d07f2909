//! Rankings of reads on one dataset.

use super::Source;
use super::panels::{drawn, loaders, same_scale, side_by_side};
use super::titles::condition;
use crate::analysis::metric::{Metric, Operation, gibibytes};
use crate::analysis::select::{
    self, Family, by_state, copies_beside, describe, filter, is_owned_load, is_remote,
    is_single_load, is_view, on_one_storage, one_size_each, views,
};
use crate::analysis::shortlist::shortlist;
use crate::model::{Cache, Row, Scenario};
use crate::render::draw::{Chart, Reference};

const READS: &[Operation] = &[Operation::Read];
/// About so many contenders stand in the first chart of a dataset.
const SHORTLIST: usize = 10;

/// A question that rankings of read times answer.
struct Ranking {
    kind: &'static str,
    of: fn(&Row) -> bool,
    /// What the contenders do, up to the dataset's name.
    job: &'static str,
    explanation: &'static str,
}

impl Ranking {
    /// For each dataset a chart of a few contenders, and one of all where there are more.
    fn charts(&self, source: &Source) -> Vec<Chart> {
        let mut charts = Vec::new();
        for (family, all) in one_size_each(&filter(&source.rows, self.of)) {
            let chart = |kind: &str, rows: &[&Row], selection: &str| {
                let subtitle = format!("{}. {}{selection}", describe(rows), self.explanation);
                let job = format!("{} {}", self.job, family.subject());
                let words = [source.winner(&all, Metric::READ_TIME, &job), subtitle];
                let panels = side_by_side(source.rankings(rows, Metric::READ_TIME));
                source.chart(kind, rows, READS, words, vec![panels])
            };
            // Whoever names the contenders wants to see them all.
            let is_chosen = !source.options.formats.is_empty();
            let few = if is_chosen {
                all.clone()
            } else {
                shortlist(&all, SHORTLIST, |row| source.highlights(row))
            };
            if few.len() == all.len() {
                charts.push(chart(self.kind, &all, ""));
                continue;
            }
            let selection = format!(
                " Shown are {} of {} loaders, with the quickest rivals among them.",
                loaders(&few),
                loaders(&all)
            );
            charts.push(chart(self.kind, &few, &selection));
            charts.push(chart(&format!("{}-all", self.kind), &all, ""));
        }
        charts
    }
}

pub fn load(source: &Source) -> Vec<Chart> {
    let question = Ranking {
        kind: "load",
        of: |row| is_single_load(row) && !is_remote(row),
        job: "loading",
        explanation: "From opening the file until the caller owns every tensor.",
    };
    question.charts(source)
}

pub fn fastest(source: &Source) -> Vec<Chart> {
    let question = Ranking {
        kind: "fastest",
        of: |row| row.scenario() == Scenario::Fastest,
        job: "reading",
        explanation: "Each library takes its quickest way, which is a view of the file where a row says so. \
            Every page is touched inside the timer.",
    };
    question.charts(source)
}

pub fn cast(source: &Source) -> Vec<Chart> {
    let question = Ranking {
        kind: "cast",
        of: |row| row.scenario() == Scenario::FullLoad && row.task.cast.is_some(),
        job: "loading",
        explanation: "From opening the file until the caller owns every tensor in the other type.",
    };
    question.charts(source)
}

pub fn processes(source: &Source) -> Vec<Chart> {
    let question = Ranking {
        kind: "processes",
        of: |row| is_owned_load(row) && row.task.processes > 1,
        job: "loading",
        explanation: "They start together, each owns every tensor, and the slowest counts.",
    };
    question.charts(source)
}

pub fn tensor_parallel(source: &Source) -> Vec<Chart> {
    let question = Ranking {
        kind: "tensor-parallel",
        of: |row| row.scenario() == Scenario::TensorParallel && !is_view(row),
        job: "a tensor-parallel load of",
        explanation: "Each process owns its own part of every matrix, and the slowest counts.",
    };
    question.charts(source)
}

pub fn zero_copy(source: &Source) -> Vec<Chart> {
    let panels = |(state, rows): (String, Vec<&Row>)| {
        let panels = [("views", true), ("owned copies", false)].map(|(kind, view)| {
            let rows = filter(&rows, |row| is_view(row) == view);
            source.ranking(&format!("{state}: {kind}"), &rows, Metric::READ_TIME)
        });
        same_scale(panels.into())
    };
    let chart = |(family, mut rows): (Family, Vec<&Row>)| {
        let (copies, data) = (copies_beside(&rows, &source.rows), family.subject());
        let states = by_state(&rows);
        let best = |rows: &[&Row]| {
            let first = drawn(rows, Metric::READ_TIME)
                .into_iter()
                .find(|it| it.profile.is_ranked())?;
            Some(
                Metric::READ_TIME
                    .unit
                    .show(Metric::READ_TIME.of(first)?.median),
            )
        };
        let (views, state) = (&states[0].1, &states[0].0);
        let title = match best(views).zip(best(&filter(&copies, |it| {
            select::state(it.task) == *state
        }))) {
            Some((view, copy)) => format!(
                "The quickest view of {data} takes {view}{}, and the quickest copy {copy}",
                condition(views[0], Operation::Read)
            ),
            None => source.winner(&rows, Metric::READ_TIME, &format!("viewing {data}")),
        };
        rows.extend(copies);
        let subtitle = format!(
            "{}. Every page is touched inside the timer. Views and copies are ranked apart.",
            describe(&rows)
        );
        let panels = by_state(&rows).into_iter().map(panels).collect();
        Chart {
            in_columns: true,
            ..source.chart("zero-copy", &rows, READS, [title, subtitle], panels)
        }
    };
    one_size_each(&views(&source.rows))
        .into_iter()
        .map(chart)
        .collect()
}

pub fn selective(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let selected = rows.iter().find_map(|row| row.selected_gb);
        let amount = selected.map_or("a tenth".to_owned(), gibibytes);
        let words = [
            source.winner(
                &rows,
                Metric::READ_TIME,
                &format!("loading a tenth of {}", family.subject()),
            ),
            format!(
                "{}. Every contender loads the same ones: {amount}.",
                describe(&rows)
            ),
        ];
        let mut panels = vec![side_by_side(source.rankings(&rows, Metric::READ_TIME))];
        let cold = filter(&on_one_storage(&rows), |row| {
            row.task.cache == Some(Cache::Cold) && row.task.processes == 1
        });
        if Metric::DISK_READ.is_in(&cold) {
            let mut bytes = source.ranking("Read from storage, cold", &cold, Metric::DISK_READ);
            bytes.reference = selected.map(|size| data_line("The tensors asked for", size));
            panels.push(side_by_side(vec![bytes]));
        }
        let remote = filter(&rows, |row| {
            is_remote(row) && row.fetched_gb.is_some() && row.task.processes == 1
        });
        if !remote.is_empty() {
            let mut bytes =
                source.ranking("Fetched, where the library tells", &remote, Metric::FETCHED);
            bytes.reference = selected.map(|size| data_line("The tensors asked for", size));
            panels.push(side_by_side(vec![bytes]));
        }
        source.chart("selective", &rows, READS, words, panels)
    };
    let rows = filter(&source.rows, |row| {
        row.scenario() == Scenario::Selective && !is_view(row)
    });
    one_size_each(&rows).into_iter().map(chart).collect()
}

pub fn memory(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let (metric, counted) = match Metric::PRIVATE_MEMORY.is_in(&rows) {
            true => (
                Metric::PRIVATE_MEMORY,
                "but without the pages of mapped files",
            ),
            false => (Metric::PEAK_MEMORY, "and with the pages of mapped files"),
        };
        let words = [
            source.range(
                &rows,
                metric,
                &format!("peak memory of loading {}", family.subject()),
            ),
            format!(
                "{}. The whole process counts, with any interpreter {counted}. Memory gets no verdict.",
                describe(&rows)
            ),
        ];
        let size = rows.iter().find_map(|row| row.data_size_gb);
        let mut panels = source.rankings(&rows, metric);
        for panel in &mut panels {
            panel.reference = size.map(|size| data_line("The tensors themselves", size));
        }
        Chart {
            in_columns: true,
            ..source.chart("memory", &rows, READS, words, vec![same_scale(panels)])
        }
    };
    let mut datasets = one_size_each(&filter(&source.rows, is_single_load));
    datasets
        .retain(|(_, rows)| Metric::PEAK_MEMORY.is_in(rows) || Metric::PRIVATE_MEMORY.is_in(rows));
    // Memory follows the shapes, and hardly the values.
    datasets.dedup_by_key(|(family, _)| family.subject().to_owned());
    datasets.into_iter().map(chart).collect()
}

fn data_line(what: &str, size_gb: f64) -> Reference {
    Reference {
        value: size_gb * 1024.0,
        label: format!("{what}, {}", gibibytes(size_gb)),
    }
}
