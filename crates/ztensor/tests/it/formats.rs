//! Every fixture reads as the library that wrote it reads it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use ztensor::Reader;

use crate::fixture::{self, Expected};

#[test]
fn fixtures_match_their_own_libraries() {
    let misses: Vec<String> = fixture::cases()
        .iter()
        .filter_map(|(path, expected)| {
            Some(format!(
                "{}: {}",
                path.display(),
                check(path, expected).err()?
            ))
        })
        .collect();
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

fn check(path: &Path, expected: &Expected) -> Result<(), String> {
    let read = Reader::open(path).and_then(|reader| {
        reader.verify_archive()?;
        Ok((fixture::describe(&reader)?, reader))
    });
    match (read, expected) {
        (Ok((found, reader)), Expected::Contents { tensors, skipped }) => {
            let mut names = tensors.keys().chain(found.keys());
            if let Some(name) = names.find(|name| tensors.get(*name) != found.get(*name)) {
                let (wanted, found, skipped) =
                    (tensors.get(name), found.get(name), reader.skipped());
                return Err(format!(
                    "{name:?} is {found:?}, not {wanted:?}; skipped {skipped:?}"
                ));
            }
            let mut listed =
                Vec::from_iter(reader.skipped().iter().map(|entry| entry.name.clone()));
            listed.sort();
            if listed != *skipped {
                return Err(format!("skipped {:?}, not {skipped:?}", reader.skipped()));
            }
            check_loads_and_views(&reader, tensors).map_err(|error| error.to_string())
        }
        (Ok(_), Expected::Failure { error }) => Err(format!("accepted, not refused as {error:?}")),
        (Err(found), Expected::Failure { error }) if found.to_string().contains(error) => Ok(()),
        (Err(found), _) => Err(found.to_string()),
    }
}

/// The other ways to read give the same bytes as streaming does.
fn check_loads_and_views(
    reader: &Reader,
    expected: &BTreeMap<String, Value>,
) -> Result<(), Box<dyn std::error::Error>> {
    let dense = reader
        .tensors()
        .iter()
        .filter(|(_, object)| object.is_dense());
    let names: Vec<&str> = dense.map(|(name, _)| name).collect();
    for tensor in reader.load(&names)?.iter() {
        let name = tensor.name();
        if expected[name]["sha256"] != fixture::sha256(tensor.bytes()) {
            return Err(format!("{name:?} loads wrongly").into());
        }
        let data = reader
            .get(name)
            .and_then(|object| object.components.get("data"));
        if data.is_some_and(|data| data.is_viewable()) && reader.view(name)? != tensor.bytes() {
            return Err(format!("{name:?} is viewed wrongly").into());
        }
    }
    Ok(())
}
