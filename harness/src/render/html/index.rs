//! `index.html`: the front page of a site of several runs. `ranking.js` ranks what the filters leave.

use anyhow::Result;
use maud::{Markup, PreEscaped, html};

use super::ranking::{Ranking, link};
use super::{caption, document, figure};
use crate::analysis::{Run, release};
use crate::model::Role;
use crate::render::draw::Chart;
use crate::render::{REPORT_FILE, provenance};
use crate::store::SUMMARY_FILE;
use crate::text::visible;

/// So many charts of the history are listed, and the rest are folded away.
const LISTED: usize = 5;

/// `runs` are in the order of their releases, and each lies in the folder of its name.
pub fn page(title: &str, runs: &[(String, Run)], history: &[Chart]) -> Result<String> {
    let entry = |(index, chart): (usize, &Chart)| {
        let figure = figure(chart)?;
        Ok(html! { details open[index == 0] { summary { (caption(chart)) } (figure) } })
    };
    let entries: Vec<Markup> = history
        .iter()
        .enumerate()
        .map(entry)
        .collect::<Result<_>>()?;
    let (first, others) = entries.split_at(LISTED.min(entries.len()));
    let ranking = Ranking::of(runs);
    // Inside a script, only `<` could end the data.
    let data = serde_json::to_string(&ranking)?.replace('<', "\\u003c");
    let body = html! {
        header {
            h1 { (visible(title)) }
            nav {
                a href="#races" { "Every race" }
                @if !history.is_empty() { a href="#history" { "History" } }
                a href="#runs" { "Reports and data" }
            }
        }
        main {
            div.answer aria-live="polite" { p.lead id="finding" {} p id="basis" {} }
            noscript { p.caveat { "The ranking needs JavaScript. The reports below do not." } }
            form id="filters" aria-label="Filters" {
                @for filter in &ranking.filters {
                    label {
                        (filter.label)
                        select name=(filter.name) {
                            option value="" { (filter.unset) }
                            @for (value, label) in &filter.options { option value=(value) { (label) } }
                        }
                    }
                }
                label.group { "Compare" select name="group" {} }
            }
            p.small {
                "A loader's figure is its time over the best time in a race, as a geometric mean over \
                 the races that all ranked loaders share. Less is better, and 1.00 is the best in \
                 every one. Open a row for its times and intervals."
                @if runs.iter().flat_map(|it| &it.1.rows).any(|it| it.profile.role == Role::Tuned) {
                    " " (provenance::TUNED)
                }
            }
            div id="ranking" {}
            details id="shared" {}
            details id="unranked" {}
            section id="races" {
                h2 { "Every race" }
                p.small {
                    "In a race, loaders take turns at one task on one machine. Each cell is a time over \
                     the best of its column, and leads to its race. "
                    a href="#runs" { "Skip the table" }
                }
                div.scroll id="matrix" tabindex="0" role="region" aria-label="Loaders by race" {}
            }
            @if !history.is_empty() {
                section id="history" {
                    h2 { "History" }
                    @for it in first { (it) }
                    @if !others.is_empty() {
                        details { summary { "More races (" (others.len()) ")" } @for it in others { (it) } }
                    }
                }
            }
            section id="runs" {
                h2 { "Reports and data" }
                p { "To add a machine or a loader, add its result folder to " code { "results/" } "." }
                dl.facts {
                    @for (name, run) in runs.iter().rev() {
                        dt { a href=(link(name, REPORT_FILE)) { (visible(name)) } }
                        dd { (visible(&about(name, run))) " " a href=(link(name, SUMMARY_FILE)) { "CSV" } }
                    }
                }
            }
        }
        script type="application/json" id="data" { (PreEscaped(data)) }
        script { (PreEscaped(include_str!("ranking.js"))) }
    };
    Ok(document(title, body))
}

fn about(name: &str, run: &Run) -> String {
    let cells = run.rows.len();
    let Some(info) = &run.info else {
        return format!("{cells} cells. {}", run.warnings.join(" "));
    };
    let subject = release::subject(name, run);
    let machines = Vec::from_iter(info.machines.iter().map(provenance::short_machine)).join("; ");
    let (sweep, day) = (&info.sweep, &info.date);
    format!(
        "{} {}, {day:.10}: {cells} cells of {sweep}, on {machines}.",
        subject.name, subject.version
    )
}
