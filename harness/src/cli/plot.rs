//! `ztbench plot`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::Exit;
use super::output::{print, warn};
use crate::analysis::Run;
use crate::model::unknown;
use crate::render::charts::{Options, Source};
use crate::render::{self, LOCAL_PLOTS, REPORT_FILE, provenance};
use crate::store::{self, LOCAL_RESULTS, RUN_FILE, SAMPLES_FILE, SUMMARY_FILE};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  ztbench plot --csv results/local/RUN --formats raw ztensor safetensors \\\n    --label ztensor=Ours --out charts"
)]
pub struct Args {
    /// Summary CSV files, ours or upstream's, or result folders. Several are set side by side, each
    /// under the name of its disk [default: the latest run]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    csv: Vec<PathBuf>,
    /// Show only these contenders
    #[arg(long, value_name = "F", num_args = 1.., value_delimiter = ',')]
    formats: Vec<String>,
    /// Make these contenders stand out, and the others grey
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    highlight: Vec<String>,
    /// The title of the report and of the headline chart
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// What the charts call a contender
    #[arg(long, value_name = "NAME=TEXT", num_args = 1.., value_parser = label)]
    label: Vec<(String, String)>,
    /// Where the charts and the report go
    #[arg(long, value_name = "FOLDER", default_value = LOCAL_PLOTS)]
    out: PathBuf,
}

pub fn run(mut args: Args) -> Result<Exit> {
    if args.csv.is_empty() {
        let latest = store::folders_in(Path::new(LOCAL_RESULTS))?.pop();
        args.csv.push(latest.with_context(|| {
            format!(
                "there is no run in {LOCAL_RESULTS}; make one with `ztbench sweep`, or give --csv"
            )
        })?);
    }
    let mut runs = Vec::new();
    for path in &args.csv {
        runs.push((short_name(path, &args.csv), Run::from(store::read(path)?)));
        ensure!(
            !holds_another_run(&args.out, path),
            "{} holds the results of another run, whose charts and report would be replaced; \
             choose another --out",
            args.out.display()
        );
    }
    let labelled = args.label.iter().map(|(name, _)| name);
    check_names(
        &Vec::from_iter(runs.iter().map(|it| &it.1)),
        args.formats.iter().chain(&args.highlight).chain(labelled),
    )?;
    for (_, run) in &runs {
        warn(provenance::caveats(run));
        warn(provenance::distrusted_races(run));
    }
    let options = Options {
        formats: args.formats,
        title: args.title,
        labels: args.label,
        highlight: args.highlight,
        site: None,
    };
    let sources = Source::by_disk(&runs, &options);
    let charts = render::write_all(&sources, &args.out, &args.out)?;
    for (source, path) in sources.iter().zip(&args.csv) {
        let path = path.display();
        print(format_args!(
            "Drew {} cells of {path}\n",
            source.cells().count()
        ))?;
    }
    print(format_args!(
        "Charts ({charts}) and {REPORT_FILE}: {}\n",
        args.out.display(),
    ))
}

/// The last part of `path`, if that tells it from the others.
fn short_name(path: &Path, all: &[PathBuf]) -> String {
    let namesakes = all.iter().filter(|it| it.file_name() == path.file_name());
    let name = path.file_name().filter(|_| namesakes.count() == 1);
    name.unwrap_or(path.as_os_str()).display().to_string()
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let parts = text
        .split_once('=')
        .map(|(name, text)| (name.trim(), text.trim()));
    let (name, text) = (parts.filter(|(name, text)| !name.is_empty() && !text.is_empty()))
        .ok_or("expected a contender's name, `=` and a text, as in ztensor=Ours")?;
    Ok((name.to_owned(), text.to_owned()))
}

/// A mistyped name would silently leave its contender out, or unlabelled.
pub(super) fn check_names<'a>(
    runs: &[&Run],
    names: impl Iterator<Item = &'a String>,
) -> Result<()> {
    let contenders = || {
        runs.iter()
            .flat_map(|run| &run.rows)
            .map(|row| &row.contender)
    };
    for name in names {
        ensure!(
            contenders().any(|it| it.answers_to(name)),
            "in these results, {}",
            unknown("contender", name, contenders().map(|it| it.name.as_str()))
        );
    }
    Ok(())
}

fn holds_another_run(folder: &Path, source: &Path) -> bool {
    let is_source = |path: &Path| path.canonicalize().ok() == source.canonicalize().ok();
    let files = [SUMMARY_FILE, SAMPLES_FILE, RUN_FILE].map(|name| folder.join(name));
    files.iter().any(|file| file.exists())
        && !is_source(folder)
        && !files.iter().any(|file| is_source(file))
}
