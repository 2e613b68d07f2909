//! Stands in for the client where the feature `remote` is off. Every URL is refused.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use ztensor::{ReadOptions, Reader, Source};

use super::Traffic;

pub enum Location {}

#[derive(Debug)]
pub enum Bucket {}

fn refuse<T>(url: &Path) -> Result<T> {
    let url = ztensor::display_name(url);
    bail!("{url}: this is a URL, and ztbench was built without the feature `remote`")
}

pub fn locate(url: &Path) -> Result<Location> {
    refuse(url)
}

pub fn local_path(url: &Path) -> Result<Option<PathBuf>> {
    refuse(url)
}

pub fn bucket(url: &Path) -> Result<(Bucket, String)> {
    refuse(url)
}

pub fn traffic() -> Traffic {
    Traffic::default()
}

impl Location {
    pub fn open(&self, _: &ReadOptions) -> ztensor::Result<Reader> {
        match *self {}
    }

    pub fn source(&self) -> Arc<dyn Source> {
        match *self {}
    }

    pub fn name(&self) -> &str {
        match *self {}
    }

    pub fn url_of(&self, _: &str) -> String {
        match *self {}
    }
}

impl Bucket {
    pub fn upload(&self, _: &str, _: impl Read, _: u64) -> ztensor::Result<()> {
        match *self {}
    }

    pub fn remove_folder(&self, _: &str) -> ztensor::Result<()> {
        match *self {}
    }
}
