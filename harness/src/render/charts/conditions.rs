//! Loaders against conditions: cache states and kinds of storage.

use super::Source;
use super::source::below_floor;
use crate::analysis::metric::{Metric, Operation};
use crate::analysis::select::{
    Family, beats_raw, by_state, describe, filter, group, is_ceiling, is_single_load, is_view,
    one_size_each, state,
};
use crate::model::{Cache, Row, Scenario};
use crate::render::draw::{Chart, Heat, Panel, Tile};
use crate::render::provenance;
use crate::render::sentences::{speed, times};

const TIME: Metric = Metric::READ_TIME;
/// A title tells of no loader that takes less than so many times as long as the quickest.
const NOTABLY_BEHIND: f64 = 1.1;

/// The races of one scenario: a column for each condition, and a row for each loader.
struct Field<'a> {
    /// Each condition's heading, its rows with a time, and the quickest loader among those.
    columns: Vec<(String, Vec<&'a Row>, &'a Row)>,
    /// A row of each loader, the one whose worst condition is best first.
    loaders: Vec<&'a Row>,
}

pub fn conditions(source: &Source) -> Vec<Chart> {
    let chart = |(family, rows): (Family, Vec<&Row>)| {
        let scenarios = group(&rows, Row::scenario).into_iter();
        let fields = scenarios.map(|(scenario, rows)| (scenario, Field::of(&rows)));
        let fields = Vec::from_iter(fields.filter(|(_, it)| it.is_telling()));
        let words = [
            fields.first()?.1.finding(source),
            format!(
                "Loading {}. {}. The cells compare medians within a column, and are no verdicts.",
                family.subject(),
                describe(&rows)
            ),
        ];
        let panels = fields.iter().map(|(scenario, field)| {
            let heading = match scenario {
                Scenario::Fastest => "Each library's quickest way, which may be a view of the file",
                _ => "Until the caller owns every tensor",
            };
            vec![Panel::Heat(field.heat(source, heading))]
        });
        let mut chart = source.chart(
            "conditions",
            &rows,
            &[Operation::Read],
            words,
            panels.collect(),
        );
        let shown = fields
            .iter()
            .flat_map(|it| &it.1.columns)
            .flat_map(|it| it.1.clone());
        let shown = Vec::from_iter(shown);
        chart.key = provenance::terms(&shown).join(" ") + below_floor(&shown);
        Some(chart)
    };
    let rows = filter(&source.rows, |row| {
        is_single_load(row) || row.scenario() == Scenario::Fastest && row.task.processes == 1
    });
    one_size_each(&rows).into_iter().filter_map(chart).collect()
}

impl<'a> Field<'a> {
    fn of(rows: &[&'a Row]) -> Self {
        let rows = filter(rows, |row| {
            TIME.of(row).is_some() && !beats_raw(&row.profile, &row.standing)
        });
        let column = |(heading, rows): (String, Vec<&'a Row>)| {
            let best = TIME
                .sorted(&rows)
                .into_iter()
                .find(|row| !is_ceiling(row))?;
            Some((heading, rows, best))
        };
        let mut field = Self {
            columns: by_state(&rows).into_iter().filter_map(column).collect(),
            loaders: Vec::new(),
        };
        let loaders = group(&rows, |row| row.contender.clone()).into_values();
        // It is called a view only if it gave one in every condition.
        let mut loaders =
            Vec::from_iter(loaders.filter_map(|it| it.into_iter().min_by_key(|it| is_view(it))));
        loaders.sort_by_cached_key(|row| {
            let lacking = field.cells(row).filter(Option::is_none).count();
            let worst = field.worst(row).map_or(0.0, |it| it.1);
            (!is_ceiling(row), lacking, (worst * 1e6) as u64)
        });
        field.loaders = loaders;
        field
    }

    /// Cold against warm is no more than the load chart tells.
    fn is_telling(&self) -> bool {
        let mut tasks = self.columns.iter().map(|it| it.2.task);
        self.columns.len() > 1
            && tasks.any(|it| !it.storage.is_local() || it.cache == Some(Cache::Idle))
    }

    /// The loader's row in each column, and how many times as long as the quickest it takes there.
    fn cells(&self, loader: &Row) -> impl Iterator<Item = Option<(&'a Row, f64)>> {
        self.columns.iter().map(|(_, rows, best)| {
            let own = *rows.iter().find(|it| it.contender == loader.contender)?;
            Some((own, TIME.speedup(best, own)?))
        })
    }

    fn worst(&self, loader: &Row) -> Option<(&'a Row, f64)> {
        self.cells(loader)
            .flatten()
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn finding(&self, source: &Source) -> String {
        let ranked = filter(&self.loaders, |row| !is_ceiling(row));
        let (first, count) = (ranked[0], self.cells(ranked[0]).flatten().count());
        let steadiest = match self.worst(first).map_or(1.0, |it| it.1) {
            ..1.005 => format!("has the lowest median in {count} conditions"),
            worst => format!(
                "is at most {} than the quickest in {count} conditions",
                speed(worst.recip())
            ),
        };
        // The baseline's worst case, or else the worst of all.
        let worst_cases = ranked[1..].iter().filter_map(|row| self.worst(row));
        let other = worst_cases
            .filter(|it| it.1 >= NOTABLY_BEHIND)
            .max_by_key(|(row, behind)| (row.standing.is_baseline(), (behind * 1e6) as u64))
            .map(|(row, behind)| {
                let (name, state) = (source.names.of(row), state(row.task).to_lowercase());
                format!("; {name} takes up to {} as long ({state})", times(behind))
            });
        format!(
            "{} {steadiest}{}",
            source.names.of(first),
            other.unwrap_or_default()
        )
    }

    fn heat(&self, source: &Source, heading: &str) -> Heat {
        let tile = |cell: Option<(&Row, f64)>| {
            let (row, behind) = cell?;
            let value = TIME.of(row)?;
            Some(Tile {
                value,
                label: TIME.unit.show(value.median),
                detail: match behind {
                    _ if is_ceiling(row) => String::new(),
                    ..=1.0 => "lowest median".to_owned(),
                    _ => speed(behind.recip()),
                },
                behind: if is_ceiling(row) { 1.0 } else { behind },
            })
        };
        let row = |loader: &&Row| {
            let name = match is_ceiling(loader) {
                true => "Floor: the bare bytes".to_owned(),
                false => source.names.of(loader),
            };
            (name, self.cells(loader).map(tile).collect())
        };
        Heat {
            heading: heading.to_owned(),
            row_kind: "Loader",
            unit: TIME.unit.symbol(),
            key: "times as long as the quickest loader of its column",
            columns: self.columns.iter().map(|it| it.0.clone()).collect(),
            rows: self.loaders.iter().map(row).collect(),
        }
    }
}
