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
mod store;

use std::path::Path;
use std::sync::Arc;

use super::name::is_zarr_document;
use super::{FileFormat, Fit, Parser};
use crate::catalog::{Arrangement, Builder, Chunks, Recipe};
use crate::fault::{Fault, Outcome};
use crate::framing::zip::{self, Archive};
use crate::limits::{Limit, Limits};
use crate::model::{DATA_ROLE, element_count};
use crate::source::Input;
use array::Array;
use hierarchy::Node;
use store::Store;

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
    add_all(Store::in_zip(input, builder)?, builder)
}

/// The store that this file is the document of.
pub(super) fn folder_of(path: &Path) -> Option<&Path> {
    let name = path.file_name()?.to_str()?;
    path.parent().filter(|_| is_zarr_document(name))
}

pub(super) fn parse_folder(folder: &Path, builder: &mut Builder) -> Outcome<FileFormat> {
    add_all(Store::in_folder(folder, builder)?, builder)?;
    Ok(FileFormat::Zarr)
}

fn add_all(mut store: Store, builder: &mut Builder) -> Outcome<()> {
    let (paths, consolidated) = hierarchy::find(&mut store, builder)?;
    for path in &paths {
        let node = hierarchy::read(path, &consolidated, &mut store, builder)?;
        let name = if path.is_empty() { DATA_ROLE } else { path };
        if node.is_array {
            let file = node.input.name();
            add_array(name, path, node, &mut store, builder)
                .or_else(|fault| builder.skip_if_unsupported(name, fault))
                .map_err(|fault| fault.in_file(&file))?;
        } else if path.is_empty() {
            for (key, value) in node.attributes {
                builder.set_attribute(key, value);
            }
        }
    }
    Ok(())
}

fn add_array(
    name: &str,
    path: &str,
    node: Node,
    store: &mut Store,
    builder: &mut Builder,
) -> Outcome<()> {
    let array = Array::read(&node.document)?;
    builder
        .limits
        .check(Limit::Rank, array.shape.len() as u64)?;
    let written = match element_count(&array.shape)? {
        0 => Vec::new(),
        _ => chunks::list(&array, path, store, builder)?,
    };
    let Array {
        shape,
        element,
        codecs,
        ..
    } = &array;
    let mut extent = node.input.extent(0, 0);
    let mut recipe = Recipe {
        filters: codecs.filters.clone(),
        ..Recipe::default()
    };
    recipe.fixups.big_endian = codecs.big_endian;
    if let Some(only) = written.first().filter(|_| codecs.chunk_shape == *shape) {
        // With no tiles to put together, it may be viewed, and is read on all cores.
        (extent, recipe.decoded_len) = (only.extent(), array.chunk_len()?);
        recipe.arrangement = Arrangement::Strided(codecs.strides());
    } else {
        let is_whole = written.len() as u64 == chunks::count(shape, &codecs.chunk_shape);
        recipe.arrangement = Arrangement::Chunked(Arc::new(Chunks {
            shape: codecs.chunk_shape.clone(),
            order: codecs.order.clone(),
            written,
            fill: match is_whole {
                true => Vec::new(),
                false => fill::element(&node.document["fill_value"], *element, codecs.big_endian)?,
            },
        }));
    }
    builder.add_with_recipe(name, shape, *element, extent, recipe)?;
    builder.annotate(name, node.attributes);
    Ok(())
}

fn invalid(field: &str) -> Fault {
    Fault::malformed(format_args!("its `{field}` is missing or not valid"))
}
