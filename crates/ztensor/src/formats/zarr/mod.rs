//! Zarr 2 and 3: every numeric array of a store, under its path.
//!
//! A `store` maps keys to files. Among them are the documents of the `hierarchy`, each of which
//! describes a group or an `array`, whose `codecs` say how its `chunks` are stored.

mod array;
mod chunks;
mod codecs;
mod document;
mod fill;
mod hierarchy;
mod ocdbt;
mod orbax;
mod store;
mod unlisted;

use std::path::Path;
use std::sync::Arc;

use serde_json::Value as Json;

use super::name::is_zarr_document;
use super::{FileFormat, Fit, Parser};
use crate::catalog::{Arrangement, Builder, Chunk, Chunks, Extent, Recipe};
use crate::fault::{Fault, Outcome};
use crate::framing::zip::{self, Archive};
use crate::limits::{Limit, Limits};
use crate::model::{DATA_ROLE, element_count};
use crate::source::Input;
use array::Array;
use hierarchy::Node;
use store::Store;
use unlisted::{UnlistedArray, UnlistedStore};

/// What a file that only a request can find counts for towards the header limit.
const UNLISTED_FILE_COST: u64 = 2048;

/// What is known of an array's chunks.
enum Stored {
    Listed(Vec<Chunk>),
    Unlisted(Box<UnlistedArray>),
}

/// What holds for all the arrays of a store.
struct Arrays<'a> {
    store: Store<'a>,
    unlisted: Option<Arc<UnlistedStore>>,
    complete: orbax::Complete,
}

/// For a store in a zip archive. One in a folder is found by the names of its documents.
pub(super) const PARSER: Parser = Parser {
    format: FileFormat::Zarr,
    extensions: &["zarr"],
    sniff,
    parse: parse_zip,
};

fn sniff(head: &[u8], input: &Input) -> Fit {
    let holds_store = |archive: Archive| archive.names().any(is_document_key);
    if zip::is_zip(head) && Archive::open(input, &Limits::default()).is_ok_and(holds_store) {
        Fit::Certain
    } else {
        Fit::No
    }
}

fn is_document_key(key: &[u8]) -> bool {
    std::str::from_utf8(key).is_ok_and(|key| is_zarr_document(store::split(key).1))
}

fn parse_zip(input: &Input, builder: &mut Builder) -> Outcome<()> {
    add_all(Store::in_zip(input, builder)?, builder).map(drop)
}

/// Reads the store that this file is a document of. `None` for any other file.
pub(super) fn parse_document(path: &Path, builder: &mut Builder) -> Option<Outcome<FileFormat>> {
    let name = path
        .file_name()?
        .to_str()
        .filter(|it| is_zarr_document(it))?;
    let store = Store::in_folder(path.parent()?, name, builder);
    Some(store.and_then(|store| add_all(store, builder)))
}

pub(super) fn parse_folder(folder: &Path, builder: &mut Builder) -> Outcome<FileFormat> {
    add_all(Store::in_folder(folder, "", builder)?, builder)
}

fn add_all(mut store: Store, builder: &mut Builder) -> Outcome<FileFormat> {
    let (paths, consolidated) = hierarchy::find(&mut store, builder)?;
    let mut arrays = Arrays {
        unlisted: (store.unlisted_root()).map(|root| UnlistedStore::new(root, builder.limits)),
        complete: orbax::Complete::find(&paths, &mut store, builder)?,
        store,
    };
    for path in &paths {
        let node = hierarchy::read(path, &consolidated, &mut arrays.store, builder)?;
        let name = if path.is_empty() { DATA_ROLE } else { path };
        if node.is_array {
            let file = node.input.name();
            (arrays.add(name, path, node, builder))
                .or_else(|fault| builder.skip_if_unsupported(name, fault))
                .map_err(|fault| fault.in_file(&file))?;
        } else if path.is_empty() {
            for (key, value) in node.attributes {
                builder.set_attribute(key, value);
            }
        }
    }
    Ok(FileFormat::Zarr)
}

impl Arrays<'_> {
    fn add(&mut self, name: &str, path: &str, node: Node, builder: &mut Builder) -> Outcome<()> {
        let array = Array::read(&node.document)?;
        let Array { shape, codecs, .. } = &array;
        builder.limits.check(Limit::Rank, shape.len() as u64)?;
        let stored = match &self.unlisted {
            _ if element_count(shape)? == 0 => Stored::Listed(Vec::new()),
            Some(store) => {
                let count = chunks::count(shape, &array.file_shape);
                let cost = count.saturating_mul(UNLISTED_FILE_COST + path.len() as u64);
                let why = format_args!("its {count} chunks take a request each");
                self.store.spend(cost).map_err(|it| it.within(why))?;
                Stored::Unlisted(Box::new(UnlistedArray {
                    store: store.clone(),
                    path: path.to_owned(),
                    array: Array::read(&node.document)?,
                    document: node.document.clone(),
                }))
            }
            None => {
                let written = chunks::list(&array, path, &mut self.store, builder)?;
                let (found, all) = (written.len(), chunks::count(shape, &codecs.chunk_shape));
                if (found as u64) < all && self.complete.includes(path) {
                    return Err(Fault::malformed(format_args!(
                        "it is incomplete: only {found} of the {all} chunks that Orbax wrote are here"
                    )));
                }
                Stored::Listed(written)
            }
        };
        let (extent, recipe) = recipe(&array, &node.document, stored, node.input.extent(0, 0))?;
        builder.add_with_recipe(name, shape, array.element, extent, recipe)?;
        builder.annotate(name, node.attributes);
        Ok(())
    }
}

/// `extent` names the file of an array that lies in several.
fn recipe(
    array: &Array,
    document: &Json,
    stored: Stored,
    extent: Extent,
) -> Outcome<(Extent, Recipe)> {
    let Array { shape, codecs, .. } = array;
    let mut recipe = Recipe {
        filters: codecs.filters.clone(),
        ..Recipe::default()
    };
    recipe.fixups.big_endian = codecs.big_endian;
    let mut chunks = Chunks {
        shape: codecs.chunk_shape.clone(),
        order: codecs.order.clone(),
        written: Vec::new(),
        fill: Vec::new(),
        unlisted: None,
    };
    match stored {
        // With no tiles to put together, it may be viewed, and is read on all cores.
        Stored::Listed(written) if written.len() == 1 && codecs.chunk_shape == *shape => {
            recipe.decoded_len = array.chunk_len()?;
            recipe.arrangement = Arrangement::Strided(codecs.strides());
            return Ok((written[0].extent(), recipe));
        }
        Stored::Listed(written) => {
            if written.len() as u64 != chunks::count(shape, &codecs.chunk_shape) {
                let value = &document["fill_value"];
                chunks.fill = fill::element(value, array.element, codecs.big_endian)?;
            }
            chunks.written = written;
        }
        Stored::Unlisted(array) => chunks.unlisted = Some(array),
    }
    recipe.arrangement = Arrangement::Chunked(Arc::new(chunks));
    Ok((extent, recipe))
}

fn invalid(field: &str) -> Fault {
    Fault::malformed(format_args!("its `{field}` is missing or not valid"))
}
