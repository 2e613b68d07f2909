//! One run as the body of a Markdown page: its charts, its method, and what speaks against it.

use super::charts::{self, Options, Source};
use super::{Chart, provenance, sentences};
use crate::analysis::challenges::{Challenge, challenges};
use crate::analysis::metric::Operation;
use crate::analysis::select::contenders;
use crate::analysis::{Entry, Race, Run, races, release, rule_of};
use crate::model::Verdict;
use crate::text::{self, Table, markdown};

/// Of each kind. Real models come first.
const CHARTS: usize = 2;

/// The page of the run in `results/NAME`. `image` gives the Markdown that shows a chart.
pub fn markdown_of(name: &str, run: &Run, mut image: impl FnMut(Chart) -> String) -> String {
    let (races, options) = (races(&run.rows), Options::default());
    let source = Source::new(run, &options);
    let release = release::subject(name, run);
    let subject = &release.name;
    let not_first = format!("Where {subject} is not first");
    let anchor = text::slug(&not_first).replace('.', "").to_lowercase();
    let mut blocks = vec![format!(
        "All figures are from one run of {} {}. Read them with its [method](#method), and with the \
         cases [where it is not first](#{anchor}). `results/{name}` has every race and sample, and \
         `ztbench publish --site FOLDER` draws them all.\n",
        markdown(subject),
        markdown(&release.version)
    )];
    for (heading, mut charts) in charts::sections(std::slice::from_ref(&source)) {
        // The headline repeats a load chart, and a shortlist keeps the quickest rivals.
        charts.retain(|it| it.name != charts::HEADLINE && !it.name.contains("-all-"));
        blocks.extend((!charts.is_empty()).then(|| format!("## {heading}\n")));
        blocks.extend(charts.into_iter().take(CHARTS).map(&mut image));
    }
    blocks.push(format!("## {}\n", markdown(&not_first)));
    blocks.extend(rivals(&source, subject, &challenges(run, &races)));
    blocks.push("## Method\n".to_owned());
    blocks.extend(method(run, &races));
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
        let mut table = Table::new(["Race", "Rival", subject]);
        for it in challenges.iter().filter(|it| it.verdict == verdict) {
            let [data, task] = sentences::race_words(it.race.dataset, it.race.task);
            table.row([
                format!("{task}, on {data}"),
                named(&it.rival),
                named(&it.own),
            ]);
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
