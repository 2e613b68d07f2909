//! `report.html`: one file with no outside references. maud escapes markup, and [`visible`] spells
//! out the characters that it lets through.

mod cells;
pub mod index;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use rayon::prelude::*;

use super::advice::{self, Block};
use super::charts::{Section, Source};
use super::draw::{Chart, NARROW, WIDE};
use super::{provenance, sentences, tables};
use crate::analysis::select::filter;
use crate::analysis::{Run, headline, races, rule_of};
use crate::model::Status;
use crate::text::{Table, visible};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// The report of `sources`, which are not empty and whose charts are `sections`.
pub fn page(sources: &[Source], sections: &[Section]) -> Result<String> {
    let title = match (&sources[0].options.title, &sources[0].run.info) {
        (Some(title), _) => title.clone(),
        (None, Some(info)) if sources.len() == 1 => {
            format!("ztbench report: {}, {:.10}", info.sweep, info.date)
        }
        (None, _) => "ztbench report".to_owned(),
    };
    let of_each = |part: fn(&Run) -> Markup| {
        html! {
            @for source in sources {
                @if !source.heading.is_empty() { h3 { (visible(&source.heading)) } }
                (part(source.run))
            }
        }
    };
    let parts = [
        ("answer", "The answer", of_each(answer)),
        ("charts", "Charts", figures(sections)?),
        ("warnings", "Warnings", of_each(warnings)),
        ("cells", "All cells", cells::table(sources)),
        ("machine", "Machine and settings", of_each(settings)),
    ];
    let body = html! {
        header {
            h1 { (visible(&title)) }
            p { (counts(sources)) }
            nav { @for (id, name, _) in &parts { a href={ "#" (id) } { (name) } } }
        }
        main {
            @for (id, name, part) in &parts { section id=(id) { h2 { (name) } (part) } }
        }
        script { (PreEscaped(include_str!("table.js"))) }
    };
    Ok(document(&title, body))
}

fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (visible(title)) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { (body) }
        }
    };
    page.into_string() + "\n"
}

fn counts(sources: &[Source]) -> String {
    let counts = Status::ALL.iter().filter_map(|&status| {
        let cells = sources.iter().flat_map(Source::cells);
        let count = cells.filter(|row| row.status == status).count();
        (count > 0).then(|| format!("{count} {status}"))
    });
    format!("Cells: {}.", counts.collect::<Vec<_>>().join(", "))
}

fn answer(run: &Run) -> Markup {
    let blocks = match &run.advice {
        Some(advice) => advice::blocks(advice, None),
        None => findings(run).into_iter().map(Block::Paragraph).collect(),
    };
    html! {
        @for caveat in provenance::caveats(run) { p.caveat { (visible(&caveat)) } }
        div.answer {
            @for block in &blocks {
                @match block {
                    Block::Paragraph(words) => { p { (visible(words)) } }
                    Block::Code(line) => { pre { code { (visible(line)) } } }
                    Block::Table(it) => { (plain_table(it)) }
                }
            }
            @if blocks.is_empty() { p { "No race had two contenders to choose from." } }
        }
    }
}

fn findings(run: &Run) -> Vec<String> {
    let races = races(&run.rows);
    let mut paragraphs = sentences::conclusion(&races, rule_of(run.info.as_ref()));
    if let Some(race) = headline(&races, 1).first() {
        let rows = filter(&Vec::from_iter(&run.rows), |row| {
            row.dataset == *race.dataset
        });
        let smallest = tables::smallest_files(&rows);
        paragraphs.extend(smallest.map(|it| format!("{}: file size. {it}", race.dataset.label())));
    }
    paragraphs
}

fn plain_table(table: &Table) -> Markup {
    html! {
        div.scroll tabindex="0" {
            table {
                thead { tr { @for name in table.header() { th scope="col" { (visible(name)) } } } }
                tbody {
                    @for row in table.rows() { tr { @for cell in row { td { (visible(cell)) } } } }
                }
            }
        }
    }
}

fn warnings(run: &Run) -> Markup {
    let kinds = provenance::warnings(run);
    html! {
        @if kinds.is_empty() { p { "None." } }
        @for (heading, lines) in &kinds {
            details open[lines.len() <= 5] {
                summary { (heading) " (" (lines.len()) ")" }
                ul { @for line in lines { li { (visible(line)) } } }
            }
        }
    }
}

/// Only the first chart under each heading starts open.
fn figures(sections: &[Section]) -> Result<Markup> {
    let section = |(heading, charts): &Section| -> Result<Markup> {
        let figures: Vec<Markup> = charts.iter().map(figure).collect::<Result<_>>()?;
        Ok(html! {
            h3 { (heading) }
            @for (index, (chart, figure)) in charts.iter().zip(figures).enumerate() {
                details open[index == 0] { summary { (caption(chart)) } (figure) }
            }
        })
    };
    let sections: Vec<Markup> = sections.par_iter().map(section).collect::<Result<_>>()?;
    Ok(html! { @for section in sections { (section) } })
}

/// The question, and what tells it from its neighbours: the data, and the name of its files.
fn caption(chart: &Chart) -> Markup {
    let data = chart.subtitle.split(". ").next().unwrap_or_default();
    html! {
        (visible(&chart.title))
        small { (visible(data.trim_end_matches('.'))) " (" (chart.name) ")" }
    }
}

/// Shrinking a wide chart would leave its text unreadable, so a phone gets a layout of its own.
fn figure(chart: &Chart) -> Result<Markup> {
    let (wide, narrow) = (chart.lay_out(WIDE).svg()?, chart.lay_out(NARROW).svg()?);
    Ok(html! {
        figure aria-label=(visible(&chart.title)) {
            div.wide { (PreEscaped(wide)) }
            div.narrow { (PreEscaped(narrow)) }
        }
        details {
            summary { "As a table" }
            @for warning in &chart.warnings { p.caveat { (visible(warning)) } }
            @for (caption, table) in tables::of_chart(chart) {
                p { (visible(&caption)) }
                (plain_table(&table))
            }
        }
    })
}

fn settings(run: &Run) -> Markup {
    let Some(info) = &run.info else {
        return html! { p { "Not recorded: there is no run.json beside these results." } };
    };
    let mut facts = Vec::new();
    for machine in &info.machines {
        let huge_pages = machine.huge_pages.as_deref().unwrap_or("unknown");
        let about = format!("{} Huge pages: {huge_pages}.", provenance::machine(machine));
        facts.push((format!("Machine {}", machine.id), about));
    }
    let timed = match info.precision.zip(info.budget) {
        Some((precision, budget)) => format!(
            "at least {}, and more for a precision of {precision}% within {budget} min,",
            info.runs
        ),
        None => info.runs.to_string(),
    };
    let rounds = format!("{timed} after {} warm-up, seed {}", info.warmup, info.seed);
    let commit = info.commit.as_deref().unwrap_or("unknown");
    facts.extend([
        ("Started".to_owned(), info.date.clone()),
        ("Rounds".to_owned(), rounds),
        (
            "ztbench".to_owned(),
            format!("{}, commit {commit}", info.version),
        ),
    ]);
    facts.extend(info.libraries.clone());
    html! {
        dl.facts { @for (name, fact) in &facts { dt { (visible(name)) } dd { (visible(fact)) } } }
    }
}
