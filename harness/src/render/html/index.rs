//! `index.html`: the front page of a site of several runs.

use anyhow::Result;
use maud::{Markup, html};

use super::{document, figure};
use crate::analysis::Run;
use crate::render::draw::Chart;
use crate::render::{REPORT_FILE, provenance};
use crate::store::SUMMARY_FILE;
use crate::text::visible;

const TITLE: &str = "Published results of ztbench";

/// Lists `runs`, which are oldest first and each in the folder of its name, above their `history`.
pub fn page(runs: &[(String, Run)], history: &[Chart]) -> Result<String> {
    let figures: Vec<Markup> = history.iter().map(figure).collect::<Result<_>>()?;
    let body = html! {
        header { h1 { (TITLE) } }
        main {
            h2 { "Runs" }
            @if runs.is_empty() { p { "None." } }
            dl.facts {
                @for (name, run) in runs.iter().rev() {
                    dt { a href={ "./" (name) "/" (REPORT_FILE) } { (visible(name)) } }
                    dd {
                        (visible(&about(run))) " "
                        a href={ "./" (name) "/" (SUMMARY_FILE) } { "CSV" }
                    }
                }
            }
            @if !figures.is_empty() { h2 { "From release to release" } }
            @for figure in figures { (figure) }
        }
    };
    Ok(document(TITLE, body))
}

fn about(run: &Run) -> String {
    let cells = run.rows.len();
    let Some(info) = &run.info else {
        return format!("{cells} cells.");
    };
    let machines = Vec::from_iter(info.machines.iter().map(provenance::machine));
    let (sweep, day, machines) = (&info.sweep, &info.date, machines.join(" "));
    format!("{cells} cells of {sweep}, {day:.10}. {machines}")
}
