//! One run as the body of a Markdown page: its charts, its method, and what speaks against it.

use super::charts::{self, Options, Source};
use super::{Chart, provenance, sentences, terminal};
use crate::analysis::challenges::{Challenge, challenges};
use crate::analysis::metric::Operation;
use crate::analysis::select::contenders;
use crate::analysis::shortlist::places;
use crate::analysis::{Entry, Race, Run, races, rule_of};
use crate::model::Verdict;
use crate::text::{self, Table, markdown};

/// The page of the run in `results/NAME`. `image` gives the Markdown that shows a chart.
pub fn markdown_of(name: &str, run: &Run, mut image: impl FnMut(Chart) -> String) -> String {
    let (races, options) = (races(&run.rows), Options::default());
    let source = Source::new(run, &options);
    let subject = run.info.clone().unwrap_or_default().subject().name;
    let not_first = format!("Where {subject} is not first");
    let anchor = text::slug(&not_first).replace('.', "").to_lowercase();
    let mut blocks = vec![format!(
        "All figures are from one run, whose samples are in `results/{name}`. Read them with its \
         [method](#method), and with the cases [where {} is not first](#{anchor}).\n",
        markdown(&subject)
    )];
    for (heading, mut charts) in charts::sections(std::slice::from_ref(&source)) {
        // The headline repeats a load chart, and the tables below have every loader.
        charts.retain(|it| it.name != charts::HEADLINE && !it.name.contains("-all-"));
        blocks.extend((!charts.is_empty()).then(|| format!("## {heading}\n")));
        blocks.extend(charts.into_iter().map(&mut image));
    }
    blocks.push(format!("## {}\n", markdown(&not_first)));
    blocks.extend(rivals(&source, &subject, &challenges(run, &races)));
    blocks.push("## Method\n".to_owned());
    blocks.extend(method(run, &races));
    blocks.push("## Every race\n\n<details><summary>Times and verdicts</summary>\n".to_owned());
    blocks.extend(every_race(run, &races));
    blocks.push("</details>\n".to_owned());
    blocks.join("\n")
}

fn paragraph(words: &str) -> String {
    markdown(words) + "\n"
}

fn bullets(lines: impl IntoIterator<Item = String>) -> String {
    String::from_iter(lines.into_iter().map(|it| format!("- {}", paragraph(&it))))
}

fn rivals(source: &Source, subject: &str, challenges: &[Challenge]) -> Vec<String> {
    let mut blocks = vec![paragraph(&format!(
        "In each race, the quickest row of {subject} is set against the rivals three times: against \
         all, within each language, and on each file within that language. {}",
        match challenges.is_empty() {
            true => "It was faster wherever it met one.",
            false => "These are the cases in which it was not shown to be faster.",
        }
    ))];
    let named = |it: &Entry| {
        let time = text::seconds(it.seconds.unwrap_or_default());
        format!("{}: {time}", source.name(it.row))
    };
    for (heading, verdict) in [
        ("A rival is faster", Verdict::Slower),
        ("A rival is about the same", Verdict::Same),
        ("The rounds did not decide", Verdict::Undecided),
    ] {
        let mut table = Table::new(["Task", "Data", "Rival", subject]);
        for it in challenges.iter().filter(|it| it.verdict == verdict) {
            let [data, task] = sentences::race_words(it.race.dataset, it.race.task);
            table.row([task, data, named(&it.rival), named(&it.own)]);
        }
        if !table.is_empty() {
            blocks.push(format!("### {heading}\n\n{}", table.to_markdown()));
        }
    }
    blocks
}

fn method(run: &Run, races: &[Race]) -> Vec<String> {
    let (rows, rule) = (contenders(&run.rows), rule_of(run.info.as_ref()));
    let entries = races.iter().flat_map(|race| &race.entries);
    let verdicts = Vec::from_iter(entries.filter_map(|it| it.standing.verdict));
    let mut facts = vec![format!(
        "The loaders of a race take turns in random order, each in a process of its own, and what \
         they deliver is checked. One is called faster or slower only if the whole 95% interval of \
         the ratio lies beyond {:.0}%. In {} races, {} of {} verdicts stayed undecided.",
        100.0 * rule.margin,
        races.len(),
        (verdicts.iter().filter(|&&it| it == Verdict::Undecided)).count(),
        verdicts.len(),
    )];
    facts.extend(provenance::terms(&rows));
    facts.extend((run.info.iter()).map(|it| format!("The sweep is {}.", it.sweep)));
    facts.extend(provenance::footer(
        run,
        &rows,
        &[Operation::Read, Operation::Write],
    ));
    let mut blocks = vec![bullets(facts)];
    for (heading, lines) in provenance::warnings(run) {
        blocks.push(format!("### {heading}\n\n{}", bullets(lines)));
    }
    blocks
}

fn every_race(run: &Run, races: &[Race]) -> Vec<String> {
    let places = places(races, rule_of(run.info.as_ref()));
    let (mut blocks, mut notes) = (vec![paragraph(terminal::LEGEND)], Vec::new());
    for race in races {
        let table = terminal::table(race, &places, &mut notes).to_markdown();
        blocks.push(format!(
            "### {}\n{table}",
            paragraph(&sentences::title(race))
        ));
    }
    let notes = (1..).zip(notes).map(|(at, it)| format!("[{at}] {it}"));
    blocks.extend(Some(bullets(notes)).filter(|it| !it.is_empty()));
    blocks
}
