//! `zt prefetch`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::HumanBytes;

use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A tensor file, a shard index, a model's folder, or OWNER/REPO in the Hugging Face cache
    path: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    #[cfg(feature = "remote")]
    let path = ztensor_remote::Client::from_env().on_disk(&args.path)?;
    #[cfg(not(feature = "remote"))]
    let path = &args.path;
    let prefetch = ztensor::prefetch(path);
    let (progress, bar) = (prefetch.progress().clone(), terminal::progress(0));
    while !bar.is_hidden() && !prefetch.is_finished() {
        bar.set_length(progress.total());
        bar.set_position(progress.done());
        std::thread::sleep(Duration::from_millis(10));
    }
    drop(bar);
    prefetch.wait()?;
    let name = terminal::escape(ztensor::display_name(&args.path));
    let fetched = HumanBytes(progress.done());
    terminal::print(|out| writeln!(out, "{name}: read {fetched} into the page cache"))
}
