//! The tiny files on which the user's functions rehearse, as the built-in Python contenders do on
//! files that they write themselves.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Entry;
use crate::client::{Launcher, Limits};
use crate::model::{Dtype, Manifest, SpooledTensor};
use crate::protocol::{Action, Job, Request};
use crate::user_cache;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// It holds one file of `format`, once [`write`] has made that.
pub(super) fn folder(format: &str) -> Result<PathBuf> {
    Ok(user_cache::required()?.join("rehearsal").join(format))
}

pub(super) fn write(format: &str, writer: &Entry) -> Result<()> {
    let folder = folder(format)?;
    if folder.exists() {
        return Ok(());
    }
    let parent = folder.parent().context("it lies in the cache")?;
    fs::create_dir_all(parent)?;
    let work = tempfile::tempdir_in(parent)?;
    let [spool, listing, written] = ["spool", "manifest", "file"].map(|it| work.path().join(it));
    let bytes = Dtype::F32.encode(&[1.0; 4]);
    let tensors = vec![SpooledTensor {
        name: "tiny".into(),
        dtype: Dtype::F32.to_string(),
        shape: vec![2, 2],
        length: bytes.len() as u64,
        ..SpooledTensor::default()
    }];
    fs::write(&spool, bytes)?;
    fs::write(&listing, serde_json::to_vec(&Manifest { spool, tensors })?)?;
    fs::create_dir(&written)?;
    let job = Job {
        action: Action::Write,
        contender: writer.contender.name.clone(),
        path: written.join(format!("tiny.{}", writer.contender.extension)),
        manifest: listing,
        ..Job::default()
    };
    let limits = Limits::of_time(TIME_LIMIT);
    let mut worker = Launcher::default().start(&writer.worker, false, job, limits)?;
    worker.expect_ready()?;
    worker.ask(&Request::Go)?;
    // Another run may have been quicker.
    fs::rename(written, folder).ok();
    Ok(())
}
