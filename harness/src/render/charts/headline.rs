//! The one chart that sums a run up, for a README or a paper.

use super::Source;
use super::panels::{loaders, side_by_side};
use super::source::legend;
use crate::analysis::metric::{Metric, Operation};
use crate::analysis::select::{
    by_state, describe, filter, is_single_load, is_view, on_one_storage, one_size_each,
};
use crate::analysis::shortlist::shortlist;
use crate::model::{Row, Scenario, Status};
use crate::render::draw::Chart;
use crate::render::palette::{ACCENT, PLAIN};
use crate::render::provenance;

pub const NAME: &str = "headline";
/// So many contenders, in two panels, fit on a screen.
const MOST: usize = 7;

pub fn headline(source: &Source) -> Vec<Chart> {
    let is_fastest = |row: &Row| row.scenario() == Scenario::Fastest && row.task.processes == 1;
    let measured = filter(&source.rows, |row| row.status == Status::Ok);
    let datasets = [is_single_load, is_fastest].map(|of| one_size_each(&filter(&measured, of)));
    let contest = (datasets.into_iter().flatten()).find(|(_, rows)| loaders(rows) > 1);
    let Some((family, all)) = contest.filter(|_| !source.run.races_releases()) else {
        return Vec::new();
    };
    // The coldest state and the warmest.
    let mut states = by_state(&on_one_storage(&all));
    states.drain(1..states.len().max(2) - 1);
    let all = Vec::from_iter(states.into_iter().flat_map(|(_, rows)| rows));
    let rows = shortlist(&all, MOST, |row| source.highlights(row));

    let mut panels = source.rankings(&rows, Metric::READ_TIME);
    for bar in panels.iter_mut().flat_map(|it| &mut it.bars) {
        bar.aside.clear();
        if !source.has_highlight() {
            bar.colour = if bar.rank == Some(1) { ACCENT } else { PLAIN };
        }
    }
    let end = match rows.iter().any(|row| is_view(row)) {
        true => "has been read, as a copy or as a view of the file",
        false => "is in the caller's own memory",
    };
    let mut subtitle = format!("{}. The time until every tensor {end}.", describe(&rows));
    if rows.len() < all.len() {
        subtitle += &format!(
            " Shown are {} of {} loaders.",
            loaders(&rows),
            loaders(&all)
        );
    }
    let job = format!("loading {}", family.subject());
    let words = [source.winner(&all, Metric::READ_TIME, &job), subtitle];
    let panels = side_by_side(panels).into_iter().map(|it| vec![it]);
    let mut chart = source.chart(NAME, &rows, &[Operation::Read], words, panels.collect());
    chart.name = NAME.to_owned();
    let is_marked = chart
        .rows
        .iter()
        .flatten()
        .flat_map(|it| it.bars())
        .any(|it| it.rank == Some(1));
    let colours = if is_marked && !source.has_highlight() {
        "Blue is first place. "
    } else {
        ""
    };
    chart.key = colours.to_owned() + &legend(&rows, &chart.rows);
    // It travels alone, without the manual.
    chart.footer.insert(0, provenance::terms(&rows).join(" "));
    vec![chart]
}
