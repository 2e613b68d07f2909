//! The document of one array, in either version.

use serde_json::Value as Json;

use super::codecs::{Codecs, Named};
use super::invalid;
use crate::catalog::dense_len;
use crate::fault::{Fault, Outcome};
use crate::framing::dtype_code::{element_type, named_type};
use crate::{ElementType, Format};

/// Zarr 3 forbids reading an array that has any other field, unless that field allows it.
const FIELDS: &[&str] = &[
    "zarr_format",
    "node_type",
    "shape",
    "data_type",
    "chunk_grid",
    "chunk_key_encoding",
    "fill_value",
    "codecs",
    "attributes",
    "storage_transformers",
    "dimension_names",
];

#[derive(Debug)]
pub(super) struct Array {
    pub(super) shape: Vec<u64>,
    pub(super) element: ElementType,
    /// The shape of what one key holds: a chunk, or a shard of chunks.
    pub(super) file_shape: Vec<u64>,
    pub(super) keys: KeyEncoding,
    pub(super) codecs: Codecs,
}

/// How a position in the grid becomes a key.
#[derive(Debug)]
pub(super) struct KeyEncoding {
    /// Keys start with `c`.
    pub(super) has_prefix: bool,
    /// More than one if the document leaves it open, as early stores with nested folders do.
    pub(super) separators: &'static [char],
}

impl Array {
    pub(super) fn read(document: &Json) -> Outcome<Self> {
        let shape = sizes(&document["shape"]).ok_or_else(|| invalid("shape"))?;
        match document["zarr_format"].as_u64() {
            Some(2) => Self::read_v2(shape, document),
            Some(3) => Self::read_v3(shape, document),
            Some(other) => Err(Fault::unsupported(format_args!(
                "Zarr version {other} is not supported, only 2 and 3"
            ))),
            None => Err(invalid("zarr_format")),
        }
    }

    fn read_v2(shape: Vec<u64>, document: &Json) -> Outcome<Self> {
        let (element, big_endian) = match &document["dtype"] {
            Json::String(text) => numpy_type(text)?,
            Json::Array(_) => return Err(Fault::unsupported("the array holds records")),
            _ => return Err(invalid("dtype")),
        };
        let file_shape =
            tile_shape(&document["chunks"], &shape).ok_or_else(|| invalid("chunks"))?;
        let separators: &[char] = match document["dimension_separator"].as_str() {
            None => &['.', '/'],
            Some(stated) => separator(stated).ok_or_else(|| invalid("dimension_separator"))?,
        };
        Ok(Self {
            codecs: Codecs::read_v2(document, &file_shape, big_endian)?,
            shape,
            element,
            file_shape,
            keys: KeyEncoding {
                has_prefix: false,
                separators,
            },
        })
    }

    fn read_v3(shape: Vec<u64>, document: &Json) -> Outcome<Self> {
        let named = |field| Named::read(&document[field]).ok_or_else(|| invalid(field));
        let element = named_type(named("data_type")?.name.as_bytes())?;
        for (field, value) in document.as_object().into_iter().flatten() {
            if !FIELDS.contains(&field.as_str()) && value["must_understand"] != false {
                return Err(unknown("field", field));
            }
        }
        if let Some(first) = Named::read(&document["storage_transformers"][0]) {
            return Err(unknown("storage transformer", first.name));
        }
        let file_shape = match named("chunk_grid")? {
            Named {
                name: "regular",
                settings,
            } => {
                tile_shape(&settings["chunk_shape"], &shape).ok_or_else(|| invalid("chunk_grid"))?
            }
            other => return Err(unknown("chunk grid", other.name)),
        };
        let Named { name, settings } = named("chunk_key_encoding")?;
        let (has_prefix, usual) = match name {
            "default" => (true, "/"),
            "v2" => (false, "."),
            other => return Err(unknown("chunk key encoding", other)),
        };
        let separators = separator(settings["separator"].as_str().unwrap_or(usual))
            .ok_or_else(|| invalid("chunk_key_encoding"))?;
        Ok(Self {
            codecs: Codecs::read_v3(&document["codecs"], &file_shape, element)?,
            shape,
            element,
            file_shape,
            keys: KeyEncoding {
                has_prefix,
                separators,
            },
        })
    }

    /// Bytes in one chunk, once its filters are undone.
    pub(super) fn chunk_len(&self) -> Outcome<u64> {
        dense_len(&Format::Dense, &self.codecs.chunk_shape, self.element)
    }
}

/// A type such as `<f4`, or a name where numpy has no code, and whether it is big-endian.
pub(super) fn numpy_type(text: &str) -> Outcome<(ElementType, bool)> {
    Ok(match text.as_bytes() {
        [order @ (b'<' | b'>' | b'|' | b'='), code @ ..] => (element_type(code)?, *order == b'>'),
        name => (element_type(name).or_else(|_| named_type(name))?, false),
    })
}

pub(super) fn sizes(list: &Json) -> Option<Vec<u64>> {
    list.as_array()?.iter().map(Json::as_u64).collect()
}

/// Some writers give an empty array chunks of no size.
fn tile_shape(list: &Json, shape: &[u64]) -> Option<Vec<u64>> {
    let is_valid =
        |tile: &Vec<u64>| tile.len() == shape.len() && (!tile.contains(&0) || shape.contains(&0));
    let tile = sizes(list).filter(is_valid)?;
    Some(tile.into_iter().map(|size| size.max(1)).collect())
}

fn separator(text: &str) -> Option<&'static [char]> {
    match text {
        "." => Some(&['.']),
        "/" => Some(&['/']),
        _ => None,
    }
}

pub(super) fn unknown(what: &str, name: &str) -> Fault {
    Fault::unsupported(format_args!(
        "the Zarr {what} {name:?} is not supported; copy the array with zarr, at its default settings"
    ))
}
