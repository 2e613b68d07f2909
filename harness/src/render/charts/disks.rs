//! The charts of several runs as one, with each run's panels under the name of its disk.

use std::collections::{BTreeMap, BTreeSet};

use crate::render::draw::{Chart, Panel};

const OTHER_DATA: &str = "These runs differ in more than their disks: see the lines above.";

/// Joins the charts that ask the same question. `runs` gives each run's heading and charts.
pub fn side_by_side<'a>(runs: impl Iterator<Item = (&'a str, Vec<Chart>)>) -> Vec<Chart> {
    let mut questions: Vec<Vec<(&str, Chart)>> = Vec::new();
    for (disk, charts) in runs {
        for chart in charts {
            let is_same = |asked: &&mut Vec<(&str, Chart)>| {
                let first = &asked[0].1;
                first.name == chart.name && asked.iter().all(|(other, _)| *other != disk)
            };
            match questions.iter_mut().find(is_same) {
                Some(asked) => asked.push((disk, chart)),
                None => questions.push(vec![(disk, chart)]),
            }
        }
    }
    questions.into_iter().map(join).collect()
}

fn join(parts: Vec<(&str, Chart)>) -> Chart {
    let mut joined = Chart {
        warnings: Vec::new(),
        rows: Vec::new(),
        in_columns: true,
        footer: Vec::new(),
        ..parts[0].1.clone()
    };
    let findings = parts
        .iter()
        .map(|(disk, it)| format!("{disk}: {}", it.title));
    joined.title = Vec::from_iter(findings).join(". ");
    // The runs may have taken different sizes or types, which must not pass for the disks' doing.
    if BTreeSet::from_iter(parts.iter().map(|(_, it)| &it.subtitle)).len() > 1 {
        let each = parts
            .iter()
            .map(|(disk, it)| format!("{disk}: {}", it.subtitle));
        joined.warnings.push(OTHER_DATA.to_owned());
        joined.subtitle = Vec::from_iter(each).join(" ");
    }
    // A row is known by its heading, and by how often the chart has had that before.
    let mut rows: Vec<(String, usize)> = Vec::new();
    for (disk, chart) in parts {
        joined
            .warnings
            .extend(chart.warnings.iter().map(|it| format!("{disk}: {it}")));
        joined
            .footer
            .push(format!("{disk}: {}", chart.footer.join(" ")));
        let mut uses: BTreeMap<String, usize> = BTreeMap::new();
        for mut panel in chart.rows.into_iter().flatten() {
            let heading = panel.heading_mut();
            let count = uses.entry(heading.clone()).or_default();
            let key = (heading.clone(), *count);
            *count += 1;
            let row = rows.iter().position(|it| *it == key).unwrap_or_else(|| {
                rows.push(key);
                joined.rows.push(Vec::new());
                rows.len() - 1
            });
            *heading = format!("{heading}: {disk}");
            joined.rows[row].push(panel);
        }
    }
    joined.rows.iter_mut().for_each(|row| share_scale(row));
    joined
}

fn share_scale(row: &mut [Panel]) {
    let panels = row.iter_mut().filter_map(|panel| match panel {
        Panel::Bars(bars) => Some(bars),
        Panel::Heat(_) | Panel::Lines(_) | Panel::Scatter(_) => None,
    });
    let panels = Vec::from_iter(panels);
    let reach = panels.iter().map(|it| it.extent()).fold(0.0, f64::max);
    panels.into_iter().for_each(|it| it.reach = reach);
}
