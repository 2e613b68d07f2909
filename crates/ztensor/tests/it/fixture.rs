//! The committed files under `tests/fixtures`, and what each must give.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ztensor::Reader;

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Expected {
    Contents {
        tensors: BTreeMap<String, Value>,
        skipped: Vec<String>,
    },
    Failure {
        error: String,
    },
}

pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(relative)
}

/// Every case of every folder, in a fixed order.
pub fn cases() -> Vec<(PathBuf, Expected)> {
    let mut cases = Vec::new();
    for folder in fs::read_dir(path(""))
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let listing = folder.join("expected.json");
        if listing.is_file() {
            let listed: BTreeMap<String, Expected> =
                serde_json::from_slice(&fs::read(listing).unwrap()).unwrap();
            cases.extend(
                listed
                    .into_iter()
                    .map(|(name, case)| (folder.join(name), case)),
            );
        }
    }
    assert!(!cases.is_empty(), "the fixtures are missing");
    cases.sort_by(|a, b| a.0.cmp(&b.0));
    cases
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Streams every tensor, and describes it as `expected.json` does.
pub fn describe(reader: &Reader<impl Read + Seek>) -> ztensor::Result<BTreeMap<String, Value>> {
    let mut tensors = BTreeMap::new();
    for (name, object) in reader.tensors().iter() {
        let mut parts = serde_json::Map::new();
        for (role, component) in object.components.iter() {
            let mut bytes = Vec::new();
            reader.for_each_piece(name, role, |piece| {
                bytes.extend_from_slice(piece);
                Ok::<_, ztensor::Error>(())
            })?;
            let dtype = component.type_name();
            parts.insert(
                role.to_owned(),
                json!({"dtype": dtype, "sha256": sha256(&bytes)}),
            );
        }
        let shape = object.shape.as_slice();
        let description = if object.is_dense() {
            json!({"dtype": object.type_name(), "shape": shape, "sha256": parts["data"]["sha256"]})
        } else {
            json!({"format": object.format.as_str(), "shape": shape, "components": parts})
        };
        tensors.insert(name.to_owned(), description);
    }
    Ok(tensors)
}
