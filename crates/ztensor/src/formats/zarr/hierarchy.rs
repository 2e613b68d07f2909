//! The groups and arrays of a store, from their own documents or from consolidated copies.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::store::{Store, join, split};
use super::{document, invalid};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::framing::json::to_value;
use crate::source::Input;
use crate::{Attributes, Value};

/// The document of a node in Zarr 3, and those of Zarr 2. A store that was migrated has both.
const NODE: &str = "zarr.json";
const ARRAY: &str = ".zarray";
const GROUP: &str = ".zgroup";
const ATTRIBUTES: &str = ".zattrs";
const CONSOLIDATED: &str = ".zmetadata";

pub(super) struct Node<'a> {
    /// The file that the document is in.
    pub(super) input: Input<'a>,
    pub(super) document: Json,
    pub(super) is_array: bool,
    pub(super) attributes: Attributes,
}

/// Copies of documents by their keys, and the file that holds them.
#[derive(Default)]
pub(super) struct Consolidated<'a>(Option<(Input<'a>, BTreeMap<String, Json>)>);

impl<'a> Consolidated<'a> {
    fn read(store: &mut Store<'a>, builder: &mut Builder) -> Outcome<Self> {
        let (input, mut copies, name) = if let Some((input, mut root)) = own(NODE, store, builder)?
        {
            (input, take(&mut root, "consolidated_metadata"), Some(NODE))
        } else if let Some((input, copies)) = own(CONSOLIDATED, store, builder)? {
            (input, copies, None)
        } else {
            return Ok(Self(None));
        };
        let Json::Object(copies) = take(&mut copies, "metadata") else {
            return Ok(Self(None));
        };
        let by_key = copies.into_iter().map(|(key, copy)| match name {
            Some(name) => (join(&key, name), copy),
            None => (key, copy),
        });
        Ok(Self(Some((input, by_key.collect()))))
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        let keys = self.0.iter().flat_map(|(_, copies)| copies.keys());
        keys.map(String::as_str)
    }

    fn get(&self, key: &str) -> Option<(Input<'a>, Json)> {
        let (input, copies) = self.0.as_ref()?;
        Some((input.clone(), copies.get(key)?.clone()))
    }
}

/// The paths of the root and of all that may be arrays.
pub(super) fn find<'a>(
    store: &mut Store<'a>,
    builder: &mut Builder,
) -> Outcome<(BTreeSet<String>, Consolidated<'a>)> {
    let consolidated = Consolidated::read(store, builder)?;
    let is_node = |key: &&str| match split(key) {
        (folder, GROUP) => folder.is_empty(),
        (_, name) => name == NODE || name == ARRAY,
    };
    // The copies are not kept up to date, so they may list an array that was deleted.
    let has_files = |key: &&str| {
        let below = store.below(split(key).0);
        below.is_none_or(|mut keys| keys.next().is_some())
    };
    let listed = Vec::from_iter(store.below("").into_iter().flatten().filter(is_node));
    let (copied, lost): (Vec<_>, Vec<_>) = consolidated.keys().filter(is_node).partition(has_files);
    let is_array = |key: &&str| {
        consolidated
            .get(key)
            .is_some_and(|it| it.1["shape"].is_array())
    };
    for key in lost.into_iter().filter(is_array) {
        let reason = "the consolidated metadata lists this array, but it has no files";
        builder.skip(split(key).0, reason)?;
    }
    let keys = listed.iter().copied().chain(copied);
    let mut paths = BTreeSet::from_iter(keys.map(|key| split(key).0.to_owned()));
    store.prefetch(listed.iter(), builder);
    if store.below("").is_none() {
        let root = read("", &consolidated, store, builder)?;
        if !root.is_array && consolidated.0.is_none() {
            return Err(Fault::unsupported(
                "folders cannot be listed here, and this Zarr group has no consolidated metadata; \
                 write it with zarr.consolidate_metadata, or name one of its arrays",
            ));
        }
        paths.insert(String::new());
    }
    Ok((paths, consolidated))
}

pub(super) fn read<'a>(
    path: &str,
    consolidated: &Consolidated<'a>,
    store: &mut Store<'a>,
    builder: &mut Builder,
) -> Outcome<Node<'a>> {
    let mut get = |name: &str| {
        let key = join(path, name);
        // Without a listing, the copies save a request for each document that may exist.
        let trusts_copies = !path.is_empty() && store.below("").is_none();
        let found = match trusts_copies {
            true => None,
            false => own(&key, store, builder)?,
        };
        Ok::<_, Fault>(found.or_else(|| consolidated.get(&key)))
    };
    let (input, document, is_array, attributes) = if let Some((input, mut node)) = get(NODE)? {
        let is_array = match node["node_type"].as_str() {
            Some(kind @ ("array" | "group")) => kind == "array",
            _ => return Err(invalid("node_type").in_file(&input.name()).into()),
        };
        let attributes = take(&mut node, "attributes");
        (input, node, is_array, attributes)
    } else {
        let array = get(ARRAY)?;
        let is_array = array.is_some();
        let (input, document) = match array {
            Some(array) => array,
            None => get(GROUP)?.ok_or_else(|| Fault::malformed("it holds no Zarr metadata"))?,
        };
        let attributes = get(ATTRIBUTES)?.map(|(_, attributes)| attributes);
        (input, document, is_array, attributes.unwrap_or_default())
    };
    Ok(Node {
        input,
        document,
        is_array,
        attributes: to_attributes(attributes),
    })
}

/// The name of an array's document, given that or a copy of it.
pub(super) fn array_document(document: &Json) -> &'static str {
    match document["zarr_format"] == 2 {
        true => ARRAY,
        false => NODE,
    }
}

pub(super) fn own<'a>(
    key: &str,
    store: &mut Store<'a>,
    builder: &mut Builder,
) -> Outcome<Option<(Input<'a>, Json)>> {
    let Some(input) = store.open(key, builder)? else {
        return Ok(None);
    };
    let read = document::read(&input, &builder.limits);
    let json = read.map_err(|fault| fault.in_file(&input.name()))?;
    Ok(Some((input, json)))
}

fn take(json: &mut Json, field: &str) -> Json {
    json.get_mut(field).map(Json::take).unwrap_or_default()
}

fn to_attributes(json: Json) -> Attributes {
    let Json::Object(fields) = json else {
        return Attributes::new();
    };
    let pair = |(key, value)| -> (String, Value) { (key, to_value(value)) };
    fields.into_iter().map(pair).collect()
}
