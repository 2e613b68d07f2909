//! `ztbench merge`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Exit;
use super::output::{print, warn};
use crate::model::Status;
use crate::report;
use crate::results::{RUN_FILE, Recording, SAMPLES_FILE, SUMMARY_FILE, StoredRun};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The result folders of the shards
    #[arg(required = true, value_name = "SHARD")]
    shards: Vec<PathBuf>,
    /// Where the joined results, charts and report go
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
}

pub fn run(Args { shards, out }: Args) -> Result<Exit> {
    ensure!(
        ![SAMPLES_FILE, SUMMARY_FILE, RUN_FILE]
            .iter()
            .any(|file| out.join(file).exists()),
        "{} already holds results; choose another --out",
        out.display()
    );
    let (merged, gaps) = Recording::merge(&shards)?;
    warn(&gaps);
    merged.write(&out)?;
    let run = StoredRun::read(&out)?;
    report::write(&run, &out, &out)?;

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
