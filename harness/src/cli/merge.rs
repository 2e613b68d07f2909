//! `ztbench merge`

use std::path::PathBuf;

use anyhow::Result;

use super::Exit;
use super::output::{print, warn};
use super::session::check_is_free;
use crate::analysis::Run;
use crate::model::Status;
use crate::render;
use crate::store;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  ztbench merge part-1 part-2 --out merged")]
pub struct Args {
    /// The result folders of the shards
    #[arg(required = true, value_name = "SHARD")]
    shards: Vec<PathBuf>,
    /// Where the joined results, charts and report go
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
}

pub fn run(Args { shards, out }: Args) -> Result<Exit> {
    check_is_free(&out)?;
    let (merged, gaps) = store::merge(&shards)?;
    warn(&gaps);
    let run = Run::of_samples(Some(&merged.info), &merged.samples);
    store::write_folder(&out, &merged.info, &merged.samples, &run.rows)?;
    render::write(&run, &out, &out)?;

    let failed = run
        .rows
        .iter()
        .filter(|row| row.status == Status::Failed)
        .count();
    let (cells, out) = (run.rows.len(), out.display());
    print(format_args!(
        "Merged {cells} cells, of which {failed} failed, into {out}\n"
    ))?;
    Ok(if failed > 0 || !gaps.is_empty() {
        Exit::Failed
    } else {
        Exit::Fine
    })
}
