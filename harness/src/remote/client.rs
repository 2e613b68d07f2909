//! This process's one client, with the settings of its environment.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use ztensor_remote::Client;
pub use ztensor_remote::{Bucket, Location};

use super::{IGNORE_CACHE, Traffic};

static CLIENT: LazyLock<Client> = LazyLock::new(|| Client::from_env().with(IGNORE_CACHE, "1"));

pub fn locate(url: &Path) -> Result<Location> {
    Ok(CLIENT.locate(&url.to_string_lossy())?)
}

/// The copy in the Hugging Face cache that `url` stands for under `HF_HUB_OFFLINE`.
pub fn local_path(url: &Path) -> Result<Option<PathBuf>> {
    Ok(CLIENT.local_path(url)?)
}

/// With the prefix that `url` names in it.
pub fn bucket(url: &Path) -> Result<(Bucket, String)> {
    Ok(CLIENT.bucket(&url.to_string_lossy())?)
}

pub fn traffic() -> Traffic {
    let traffic = CLIENT.traffic();
    Traffic {
        requests: traffic.requests,
        bytes: traffic.bytes,
    }
}
