//! `ztbench compare`

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::output::{print, warn};
use super::plot::check_names;
use crate::analysis::Run;
use crate::analysis::compare::changes;
use crate::model::CellKey;
use crate::plan::Amount;
use crate::render::compare;
use crate::store;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  ztbench compare results/0.1.0 results/local/RUN --filter cold --over 10 --markdown"
)]
pub struct Args {
    /// A result folder or a summary CSV file, ours or upstream's
    old: PathBuf,
    /// The run to set against it
    new: PathBuf,
    /// Show only these contenders
    #[arg(long, value_name = "F", num_args = 1.., value_delimiter = ',')]
    formats: Vec<String>,
    /// Show only the cells whose names hold all these words, such as `llama cold`
    #[arg(long, value_name = "WORD", num_args = 1..)]
    filter: Vec<String>,
    /// Show only the cells that changed by more than this, or that are no longer the same job
    #[arg(long, value_name = "PERCENT")]
    over: Option<Amount>,
    /// Write Markdown, as for a pull request
    #[arg(long)]
    markdown: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let old = Run::from(store::read(&args.old)?);
    let new = Run::from(store::read(&args.new)?);
    check_names(&[&old, &new], args.formats.iter())?;
    let words = args.filter.join(" ").to_lowercase();
    let is_wanted = |cell: &CellKey| {
        let name = cell.to_string().to_lowercase();
        let is_named = args.formats.iter().any(|it| cell.contender.answers_to(it));
        (is_named || args.formats.is_empty())
            && words.split_whitespace().all(|it| name.contains(it))
    };
    let mut changes = changes(&old, &new);
    changes.retain(is_wanted, args.over.map(|it| it.0 / 100.0));
    let warnings = compare::warnings(&old, &new);
    warn(&warnings);
    print(compare::render(
        &changes,
        args.markdown.then_some(&warnings),
    ))
}
