//! Loads from a store.

use super::Source;
use super::panels::side_by_side;
use crate::analysis::metric::{Metric, Operation};
use crate::analysis::select::{Family, describe, filter, is_remote, is_single_load, one_size_each};
use crate::model::Row;
use crate::render::draw::Chart;

pub fn load(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let words = [
            source.winner(
                &rows,
                Metric::READ_TIME,
                &format!("loading {}", family.subject()),
            ),
            format!(
                "{}. From the first request until the caller owns every tensor. A library that reads \
                 no URLs loads a copy, whose download counts. The store's own caches are unknown.",
                describe(&rows)
            ),
        ];
        let mut panels = vec![side_by_side(source.rankings(&rows, Metric::READ_TIME))];
        let counted = filter(&rows, |row| Metric::FETCHED.of(row).is_some());
        if !counted.is_empty() {
            let fetched = source.ranking(
                "Fetched, where the library tells",
                &counted,
                Metric::FETCHED,
            );
            panels.push(side_by_side(vec![fetched]));
        }
        source.chart("remote", &rows, &[Operation::Read], words, panels)
    };
    let rows = filter(&source.rows, |row| is_single_load(row) && is_remote(row));
    one_size_each(&rows).into_iter().map(chart).collect()
}
