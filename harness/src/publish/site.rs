//! Every published run as a static site: an index, and a folder for each with its report, its
//! charts and its samples.

use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};

use super::{Publication, history_charts};
use crate::render;
use crate::store::{RUN_FILE, SAMPLES_FILE, SUMMARY_FILE, replace};

impl Publication {
    /// Returns the number of charts.
    pub fn write_site(&self, site: &Path) -> Result<usize> {
        let history = history_charts(&self.runs);
        render::replace_charts(&history, site)?;
        let mut charts = history.len();
        for (name, run) in &self.runs {
            let (stored, folder) = (self.root.join("results").join(name), site.join(name));
            charts += render::write(run, &folder, &folder)?;
            for file in [SUMMARY_FILE, SAMPLES_FILE, RUN_FILE] {
                let path = stored.join(file);
                if path.exists() {
                    let context = || format!("cannot read {}", path.display());
                    replace(&folder.join(file), &fs::read(&path).with_context(context)?)?;
                }
            }
        }
        render::write_index(&self.runs, &history, site)?;
        Ok(charts)
    }
}
