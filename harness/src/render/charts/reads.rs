//! Rankings of reads on one dataset.

use super::Source;
use super::panels::{same_scale, side_by_side};
use crate::analysis::metric::{Metric, Operation, gibibytes};
use crate::analysis::select::{
    Family, by_state, copies_beside, describe, filter, group, is_owned_load, is_remote,
    is_single_load, is_view, one_size_each, views,
};
use crate::analysis::shortlist::shortlist;
use crate::model::{Cache, Row, Scenario};
use crate::render::draw::{Chart, Reference};

const READS: &[Operation] = &[Operation::Read];
/// About so many contenders stand in a headline chart.
const HEADLINE_ROWS: usize = 10;

/// A question that rankings of read times answer.
struct Ranking {
    kind: &'static str,
    of: fn(&Row) -> bool,
    /// The title, given the dataset's name.
    title: fn(&str) -> String,
    explanation: &'static str,
}

impl Ranking {
    /// For each dataset a chart of about `most` contenders, and one of all where there are more.
    fn charts(&self, source: &Source, most: usize) -> Vec<Chart> {
        let count = |rows: &[&Row]| group(rows, |row| row.contender.clone()).len();
        let mut charts = Vec::new();
        for (family, all) in one_size_each(&filter(&source.rows, self.of)) {
            let chart = |kind: &str, rows: &[&Row], selection: &str| {
                let subtitle = format!("{}. {}{selection}", describe(rows), self.explanation);
                let words = [(self.title)(family.subject()), subtitle];
                let panels = side_by_side(source.rankings(rows, Metric::READ_TIME));
                source.chart(kind, rows, READS, words, vec![panels])
            };
            // Whoever names the contenders wants to see them all.
            let is_chosen = !source.options.formats.is_empty();
            let few = if is_chosen {
                all.clone()
            } else {
                shortlist(&all, most)
            };
            if few.len() == all.len() {
                charts.push(chart(self.kind, &all, ""));
                continue;
            }
            let selection = format!(
                " Of {} contenders these are the ceiling, ours, the baseline and the rivals with \
                 the lowest medians.",
                count(&all)
            );
            charts.push(chart(self.kind, &few, &selection));
            charts.push(chart(&format!("{}-all", self.kind), &all, ""));
        }
        charts
    }
}

pub fn load(source: &Source) -> Vec<Chart> {
    load_of_at_most(source, HEADLINE_ROWS)
}

pub fn load_of_at_most(source: &Source, most: usize) -> Vec<Chart> {
    let question = Ranking {
        kind: "load",
        of: |row| is_single_load(row) && !is_remote(row),
        title: |data| format!("How long does it take to load {data}?"),
        explanation: "From opening the file until the caller owns every tensor.",
    };
    question.charts(source, most)
}

pub fn fastest(source: &Source) -> Vec<Chart> {
    let question = Ranking {
        kind: "fastest",
        of: |row| row.scenario() == Scenario::Fastest,
        title: |data| format!("How fast is each library's quickest way to read {data}?"),
        explanation: "Views and owned loads share this ranking: a row gives views where it says so. \
            Every page is touched inside the timer.",
    };
    question.charts(source, HEADLINE_ROWS)
}

pub fn processes(source: &Source) -> Vec<Chart> {
    let question = Ranking {
        kind: "processes",
        of: |row| is_owned_load(row) && row.task.processes > 1,
        title: |data| format!("How long do several processes take to load {data} at once?"),
        explanation: "They start together, each owns every tensor, and the slowest counts.",
    };
    question.charts(source, HEADLINE_ROWS)
}

pub fn tensor_parallel(source: &Source) -> Vec<Chart> {
    let question = Ranking {
        kind: "tensor-parallel",
        of: |row| row.scenario() == Scenario::TensorParallel && !is_view(row),
        title: |data| format!("How long does a tensor-parallel load of {data} take?"),
        explanation: "Each process owns its own part of every matrix, and the slowest counts.",
    };
    question.charts(source, HEADLINE_ROWS)
}

pub fn zero_copy(source: &Source) -> Vec<Chart> {
    let panels = |(state, rows): (String, Vec<&Row>)| {
        let panels = [("views", true), ("owned copies", false)].map(|(kind, view)| {
            let rows = filter(&rows, |row| is_view(row) == view);
            source.ranking(&format!("{state}: {kind}"), &rows, Metric::READ_TIME)
        });
        same_scale(panels.into_iter().filter(|p| !p.bars.is_empty()).collect())
    };
    let chart = |(family, mut rows): (Family, Vec<&Row>)| {
        let (copies, data) = (copies_beside(&rows, &source.rows), family.subject());
        let title = match copies.is_empty() {
            true => format!("How long does it take to view {data} in place?"),
            false => format!("What does a view save over a copy of {data}?"),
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
            format!(
                "What does it cost to load a few tensors out of {}?",
                family.subject()
            ),
            format!(
                "{}. Every contender loads the same ones: {amount}.",
                describe(&rows)
            ),
        ];
        let mut panels = vec![side_by_side(source.rankings(&rows, Metric::READ_TIME))];
        let cold = filter(&rows, |row| {
            row.task.cache == Some(Cache::Cold) && row.task.processes == 1
        });
        if Metric::DISK_READ.is_in(&cold) {
            let mut bytes = source.ranking("Read from storage, cold", &cold, Metric::DISK_READ);
            bytes.reference = selected.map(|size| data_line("The tensors asked for", size));
            panels.push(side_by_side(vec![bytes]));
        }
        let remote = filter(&rows, |row| {
            row.fetched_gb.is_some() && row.task.processes == 1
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
            format!("How much memory does it take to load {}?", family.subject()),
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
