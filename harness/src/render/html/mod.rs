//! `report.html`: one file with no outside references. maud escapes markup, and [`visible`] spells
//! out the characters that it lets through.

mod cells;
pub mod index;
mod ranking;

use std::collections::BTreeSet;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use rayon::prelude::*;

use super::advice::{self, Block};
use super::charts::{Section, Source};
use super::draw::{Chart, NARROW, WIDE};
use super::gate::GateReport;
use super::{INDEX_FILE, provenance, sentences, tables, terminal};
use crate::analysis::gate::gate;
use crate::analysis::select::filter;
use crate::analysis::shortlist::places;
use crate::analysis::{Run, headline, races, rule_of};
use crate::model::Status;
use crate::stats::Rule;
use crate::store::SUMMARY_FILE;
use crate::text::{Table, bytes, visible};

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
        (
            "races",
            "Every race",
            html! { @for source in sources { (each_race(source)) } },
        ),
        ("warnings", "Warnings", of_each(warnings)),
        ("cells", "All cells", cells::table(sources)),
        ("machine", "Machine and settings", of_each(settings)),
    ];
    let body = html! {
        header {
            @if let Some(site) = &sources[0].options.site {
                a href={ "../" (INDEX_FILE) } { "← " (visible(site)) }
            }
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
                meta name="color-scheme" content="light dark";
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
        Some(advice) => advice::blocks(advice),
        None if run.is_gate() => verdicts(run),
        None if run.races_releases() => {
            let charts = super::history::of_one_run(run).into_iter();
            charts
                .map(|it| Block::Paragraph(format!("{} {}.", it.subtitle, it.title)))
                .collect()
        }
        None => {
            let lead = super::charts::finding(run).map(|it| Block::Lead(it + "."));
            let findings = findings(run).into_iter().map(Block::Paragraph);
            lead.into_iter().chain(findings).collect()
        }
    };
    html! {
        @for caveat in provenance::caveats(run) { p.caveat { (visible(&caveat)) } }
        div.answer {
            @for block in &blocks {
                @match block {
                    Block::Lead(words) => { p.lead { (visible(words)) } }
                    Block::Paragraph(words) => { p { (visible(words)) } }
                    Block::Code(line) => { pre { code { (visible(line)) } } }
                    Block::Table(it) => { (plain_table(it)) }
                }
            }
            @if blocks.is_empty() { p { "No race had two contenders to choose from." } }
        }
    }
}

fn verdicts(run: &Run) -> Vec<Block> {
    let (info, rule) = (
        run.info.clone().unwrap_or_default(),
        rule_of(run.info.as_ref()),
    );
    let report = GateReport {
        base: &(info.subjects.first()).map_or("the base".to_owned(), provenance::release),
        rule: Rule {
            error: Rule::default().error,
            ..rule
        },
        seed: info.seed,
        cells: &gate(&run.samples, rule),
        left_out: &Default::default(),
    };
    vec![
        Block::Lead(report.headline()),
        Block::Table(report.table()),
        Block::Paragraph(report.legend()),
    ]
}

/// What the front page of a site links to, given the race's index among those of its run.
fn race_anchor(index: usize) -> String {
    format!("race-{}", index + 1)
}

fn each_race(source: &Source) -> Markup {
    let (races, rule) = (races(&source.run.rows), rule_of(source.run.info.as_ref()));
    let places = places(&races, rule);
    html! {
        @if !source.heading.is_empty() { h3 { (visible(&source.heading)) } }
        @for (index, race) in races.iter().enumerate() {
            @let mut notes = Vec::new();
            @let table = terminal::table(race, &places, &mut notes);
            details id=[source.heading.is_empty().then(|| race_anchor(index))] {
                summary { (visible(&sentences::title(race))) }
                @if let Some(finding) = sentences::finding(race, rule) { p { (visible(&finding)) } }
                (plain_table(&table))
                @for (number, note) in (1..).zip(notes) { p.small { "[" (number) "] " (visible(note)) } }
                @if source.options.site.is_some() { p { a href=(SUMMARY_FILE) { "This run as CSV" } } }
            }
        }
        p.small { (terminal::LEGEND) }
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

/// Only the first chart starts open. The titles of the others are a list of findings.
fn figures(sections: &[Section]) -> Result<Markup> {
    let section = |(place, (heading, charts)): (usize, &Section)| -> Result<Markup> {
        let figures: Vec<Markup> = charts.iter().map(figure).collect::<Result<_>>()?;
        Ok(html! {
            h3 { (heading) }
            @for (index, (chart, figure)) in charts.iter().zip(figures).enumerate() {
                details open[place + index == 0] { summary { (caption(chart)) } (figure) }
            }
        })
    };
    let sections: Vec<Markup> = sections
        .par_iter()
        .enumerate()
        .map(section)
        .collect::<Result<_>>()?;
    Ok(html! { @for section in sections { (section) } })
}

/// The finding, and what tells it from its neighbours: the data, and the name of its files.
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
    let storages = BTreeSet::from_iter(run.rows.iter().map(|row| row.task.storage));
    facts.extend(provenance::emulated(storages).map(|it| ("Storage".to_owned(), it)));
    facts.extend(info.emulator.map(|it| {
        let (ahead, rate) = (bytes(it.read_ahead_bytes), bytes(it.bytes_per_second));
        let depth = it.queue_depth;
        (
            "Emulator".to_owned(),
            format!("{ahead} of read-ahead, a queue of {depth}, and {rate}/s when not slowed"),
        )
    }));
    facts.extend((info.subjects.iter()).map(|it| ("About".to_owned(), provenance::release(it))));
    facts.extend(info.libraries.clone());
    html! {
        dl.facts { @for (name, fact) in &facts { dt { (visible(name)) } dd { (visible(fact)) } } }
    }
}
