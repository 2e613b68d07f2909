//! What Orbax states beside its arrays, which tells lost data from data that was never written.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::document;
use super::store::{Store, join, split};
use crate::catalog::Builder;
use crate::fault::{Cause, Outcome};

/// Describes the tree of values that was saved in its folder.
pub(super) const METADATA: &str = "_METADATA";
/// The folder of the database that one process writes, before they are merged.
pub(super) const PROCESS_PREFIX: &str = "ocdbt.process_";
const ARRAY_TYPES: &[&str] = &["jax.Array", "np.ndarray", "scalar"];

/// The folders in which every chunk was written, also one that holds only the fill value.
pub(super) struct Complete(BTreeSet<String>);

impl Complete {
    /// Also lists as skipped the strings, and the arrays that Orbax names but `paths` lacks.
    pub(super) fn find(
        paths: &BTreeSet<String>,
        store: &mut Store,
        builder: &mut Builder,
    ) -> Outcome<Self> {
        let keys = store.below("").into_iter().flatten();
        let keys = Vec::from_iter(keys.filter(|it| split(it).1 == METADATA).map(str::to_owned));
        let mut folders = BTreeSet::from_iter(store.is_of_one_process().then(String::new));
        for key in &keys {
            let (folder, input) = (split(key).0, store.require(key, builder)?);
            let metadata = match document::read(&input, &builder.limits) {
                // Another program's file of that name.
                Err(fault) if matches!(fault.cause(), Cause::Malformed(_)) => continue,
                read => read.map_err(|fault| fault.in_file(&input.name()))?,
            };
            if metadata["store_array_data_equal_to_fill_value"] == true {
                folders.insert(folder.to_owned());
            }
            let leaves = metadata["tree_metadata"].as_object().into_iter().flatten();
            for (name, kind) in leaves.filter_map(|(_, leaf)| name_and_type(leaf)) {
                let name = join(folder, &name);
                if kind == "string" {
                    builder.skip(&name, "it is a string")?;
                } else if ARRAY_TYPES.contains(&kind) && !paths.contains(&name) {
                    let reason = "Orbax lists this array, but the store does not hold it";
                    builder.skip(&name, reason)?;
                }
            }
        }
        Ok(Self(folders))
    }

    pub(super) fn includes(&self, mut path: &str) -> bool {
        while !path.is_empty() && !self.0.contains(path) {
            path = split(path).0;
        }
        self.0.contains(path)
    }
}

fn name_and_type(leaf: &Json) -> Option<(String, &str)> {
    let kind = leaf["value_metadata"]["value_type"].as_str()?;
    let steps = leaf["key_metadata"].as_array()?.iter();
    let steps: Option<Vec<_>> = steps.map(|step| step["key"].as_str()).collect();
    Some((steps?.join("."), kind))
}
