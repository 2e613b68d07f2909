//! Every published run as a static site: a ranking, and a folder for each with its report, its
//! charts and its samples.

use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};

use super::{Publication, history_charts};
use crate::render;
use crate::render::charts::{Options, Source};
use crate::store::{RUN_FILE, SAMPLES_FILE, replace, write_summary};

impl Publication {
    /// Returns the number of charts.
    pub fn write_site(&self, site: &Path, title: &str) -> Result<usize> {
        let options = Options {
            site: Some(title.to_owned()),
            ..Options::default()
        };
        let history = history_charts(&self.runs);
        render::replace_charts(&history, site)?;
        let mut charts = history.len();
        for (name, run) in &self.runs {
            let (stored, folder) = (self.root.join("results").join(name), site.join(name));
            charts += render::write_all(&[Source::new(run, &options)], &folder, &folder)?;
            // The page links to it, and a folder that was added by hand may have none.
            write_summary(&folder, &run.rows)?;
            for file in [SAMPLES_FILE, RUN_FILE] {
                let path = stored.join(file);
                if path.exists() {
                    let context = || format!("cannot read {}", path.display());
                    replace(&folder.join(file), &fs::read(&path).with_context(context)?)?;
                }
            }
        }
        render::write_index(title, &self.runs, &history, site)?;
        Ok(charts)
    }
}
