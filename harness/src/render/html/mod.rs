//! `report.html`: one file with no outside references. Every text passes through [`html`].

mod cells;

use anyhow::Result;

use super::choices::{Advice, RULE, advise};
use super::draw::{Chart, NARROW, WIDE};
use super::{charts, provenance};
use crate::analysis::Run;
use crate::model::RunInfo;
use crate::model::Status;
use crate::text::html;

pub fn page(run: &Run) -> Result<String> {
    let title = match &run.info {
        Some(info) => format!("ztbench report: {}, {:.10}", info.sweep, info.date),
        None => "ztbench report".to_owned(),
    };
    let sections = [
        ("choose", "What to choose", choices(run)),
        ("warnings", "Warnings", warnings(run)),
        ("charts", "Charts", figures(run)?),
        ("cells", "All cells", cells::table(&run.rows)),
        (
            "machine",
            "Machine and settings",
            settings(run.info.as_ref()),
        ),
    ];
    let links = each(&sections, |(id, name, _)| {
        format!("<a href=\"#{id}\">{name}</a>")
    });
    let sections = each(&sections, |(id, name, body)| {
        format!("<section id=\"{id}\"><h2>{name}</h2>\n{body}</section>")
    });
    let caveats = provenance::caveats(run);
    let caveats = each(&caveats, |it| {
        format!("<p class=\"caveat\">{}</p>", html(it))
    });
    Ok(format!(
        include_str!("page.html"),
        title = html(&title),
        counts = counts(run),
        caveats = caveats,
        links = links,
        sections = sections,
        style = include_str!("style.css"),
        script = include_str!("table.js"),
    ))
}

/// One line of markup for each item.
fn each<T>(items: impl IntoIterator<Item = T>, markup: impl Fn(T) -> String) -> String {
    items.into_iter().map(|item| markup(item) + "\n").collect()
}

fn counts(run: &Run) -> String {
    let counts = Status::ALL.iter().filter_map(|&status| {
        let count = run.rows.iter().filter(|row| row.status == status).count();
        (count > 0).then(|| format!("{count} {status}"))
    });
    format!("Cells: {}.", counts.collect::<Vec<_>>().join(", "))
}

/// Only the first of several long things starts open.
fn fold(index: usize, summary: &str, body: &str) -> String {
    let open = if index == 0 { " open" } else { "" };
    format!(
        "<details{open}><summary>{}</summary>\n{body}</details>",
        html(summary)
    )
}

fn choices(run: &Run) -> String {
    let advice = advise(run);
    if advice.is_empty() {
        return "<p>This run loaded no dataset whole, so it gives no advice.</p>".to_owned();
    }
    let dataset = |(index, advice): (usize, &Advice)| {
        let cards = each(&advice.choices, |choice| {
            let texts = [
                &choice.goal,
                &choice.verdict(),
                &choice.figure,
                &choice.next,
            ];
            let [goal, best, figure, next] = texts.map(|text| html(text));
            format!(
                "<div><dt>{goal}</dt><dd><strong>{best}</strong></dd><dd>{figure}</dd>\
                 <dd class=\"small\">Next: {next}</dd></div>"
            )
        });
        let summary = format!("For {}: {}", advice.subject, advice.data);
        fold(
            index,
            &summary,
            &format!("<dl class=\"cards\">{cards}</dl>"),
        )
    };
    let datasets = each(advice.iter().enumerate(), dataset);
    format!(
        "<p>This holds for this machine. {}</p>\n{datasets}",
        html(RULE)
    )
}

fn warnings(run: &Run) -> String {
    let kinds = provenance::warnings(run);
    if kinds.is_empty() {
        return "<p>None.</p>".to_owned();
    }
    each(kinds, |(heading, lines)| {
        let items = each(&lines, |line| format!("<li>{}</li>", html(line)));
        let summary = format!("{heading} ({})", lines.len());
        fold(
            usize::from(lines.len() > 5),
            &summary,
            &format!("<ul>{items}</ul>"),
        )
    })
}

fn figures(run: &Run) -> Result<String> {
    let mut markup = String::new();
    for (heading, charts) in charts::sections(run) {
        markup += &format!("<h3>{}</h3>\n", html(heading));
        for (index, chart) in charts.iter().enumerate() {
            markup += &fold(index, &chart.name, &figure(chart)?);
        }
    }
    Ok(markup)
}

/// Shrinking a wide chart would leave its text unreadable, so a phone gets a layout of its own.
fn figure(chart: &Chart) -> Result<String> {
    let (wide, narrow) = (chart.lay_out(WIDE).svg()?, chart.lay_out(NARROW).svg()?);
    Ok(format!(
        "<figure aria-label=\"{}\"><div class=\"wide\">{wide}</div>\
         <div class=\"narrow\">{narrow}</div></figure>",
        html(&chart.title)
    ))
}

fn settings(info: Option<&RunInfo>) -> String {
    let Some(info) = info else {
        return "<p>Not recorded: there is no run.json beside these results.</p>".to_owned();
    };
    let mut facts = Vec::new();
    for machine in &info.machines {
        let huge_pages = machine.huge_pages.as_deref().unwrap_or("unknown");
        let about = format!("{} Huge pages: {huge_pages}.", provenance::machine(machine));
        facts.push((format!("Machine {}", machine.id), about));
    }
    let commit = info.commit.as_deref().unwrap_or("unknown");
    let rounds = format!(
        "{} timed after {} warm-up, seed {}",
        info.runs, info.warmup, info.seed
    );
    facts.extend([
        ("Started".to_owned(), info.date.clone()),
        ("Rounds".to_owned(), rounds),
        (
            "ztbench".to_owned(),
            format!("{}, commit {commit}", info.version),
        ),
    ]);
    facts.extend(info.libraries.clone());
    let facts = each(facts, |(name, fact)| {
        format!("<dt>{}</dt><dd>{}</dd>", html(&name), html(&fact))
    });
    format!("<dl class=\"facts\">{facts}</dl>")
}
