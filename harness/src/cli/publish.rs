//! `ztbench publish`

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::Exit;
use super::output::{print, warn};
use crate::publish::{Publication, add_run};
use crate::render::INDEX_FILE;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  ztbench publish results/local/RUN 1.0.0")]
pub struct Args {
    /// The result folder to publish; without it, only the marked charts and tables are made afresh
    #[arg(requires = "name")]
    run: Option<PathBuf>,
    /// Its folder under results/, such as 0.1.0
    name: Option<String>,
    /// Replace a published run of the same name
    #[arg(long, requires = "run")]
    force: bool,
    /// Change nothing, and fail if a marked table disagrees with the published runs
    #[arg(long, conflicts_with = "run")]
    check: bool,
    /// Instead, write a static site into this folder: a ranking of loaders, and each run's report
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["run", "check"])]
    site: Option<PathBuf>,
    /// The name of the site
    #[arg(
        long,
        value_name = "TEXT",
        requires = "site",
        default_value = "Which tensor loader is fastest?"
    )]
    title: String,
}

pub fn run(args: Args) -> Result<Exit> {
    let root = Path::new("");
    if let Some((run, name)) = args.run.zip(args.name) {
        // A wrong folder or a broken mark should stop us before anything is copied.
        Publication::read(root)?.pages()?;
        warn(add_run(root, &run, &name, args.force)?);
        print(format_args!("Published results/{name}\n"))?;
    }
    let publication = Publication::read(root)?;
    warn(publication.unreadable());
    if let Some(site) = args.site {
        let charts = publication.write_site(&site, &args.title)?;
        let index = site.join(INDEX_FILE);
        return print(format_args!(
            "Drew {charts} charts. Open {}\n",
            index.display()
        ));
    }
    let pages = publication.pages()?;
    let mut stale = Vec::new();
    for page in &pages {
        let path = page.path.display();
        warn((page.unknown.iter()).map(|name| format!("{path}: no published run has `{name}`")));
        stale.extend(page.stale.iter().map(|name| format!("`{name}` in {path}")));
    }

    if args.check && stale.is_empty() {
        return print("The marked tables agree with the published runs.\n");
    } else if args.check {
        return Err(Exit::Failed.because(anyhow!(
            "these disagree with the published runs: {}; `ztbench publish` rewrites them",
            stale.join(", ")
        )));
    }
    print(format_args!(
        "Drew {} charts into plots\n",
        publication.draw(&pages)?
    ))?;
    for page in pages.iter().filter(|page| !page.stale.is_empty()) {
        publication.rewrite(page)?;
        print(format_args!("Rewrote {}\n", page.path.display()))?;
    }
    Ok(Exit::Fine)
}
