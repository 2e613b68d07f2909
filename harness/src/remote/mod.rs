//! Files that lie at a URL. All else in the harness is the same with and without the feature `remote`.

#[cfg_attr(not(feature = "remote"), path = "not_built.rs")]
mod client;
mod fetch;

use std::path::Path;

use anyhow::Result;
use ztensor::{ReadOptions, Reader, is_url};

pub use client::{Bucket, Location, bucket, local_path, locate, traffic};
pub use fetch::{fetch, open_files};
pub use ztensor::without_secrets;

/// Set for every load, since one from the Hugging Face cache must not pass for one from the hub.
pub const IGNORE_CACHE: &str = "ZTENSOR_IGNORE_HF_CACHE";

/// What this process has fetched.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub requests: u64,
    pub bytes: u64,
}

impl Traffic {
    /// `None` if there was none.
    pub fn since(self, earlier: Self) -> Option<Self> {
        (self.requests > earlier.requests).then(|| Self {
            requests: self.requests - earlier.requests,
            bytes: self.bytes - earlier.bytes,
        })
    }
}

/// Opens a model by its path or its URL.
pub fn open(model: &Path, options: &ReadOptions) -> Result<Reader> {
    Ok(match is_url(model) {
        true => locate(model)?.open(options)?,
        false => options.open(model)?,
    })
}

/// In lower case, such as `s3`. `None` for a path.
pub fn scheme(model: &Path) -> Option<String> {
    let url = model.to_str().filter(|_| is_url(model))?;
    Some(url.split_once("://")?.0.to_ascii_lowercase())
}

/// Where a URL leads, in words that name no host.
pub fn kind_of_store(model: &Path) -> Option<String> {
    let words = match scheme(model)?.as_str() {
        "s3" => "an S3 store",
        "hf" => "the Hugging Face hub",
        _ => "a web server",
    };
    Some(words.to_owned())
}
