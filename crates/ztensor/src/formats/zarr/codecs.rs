//! The steps between a chunk's values and its bytes. Zarr 2 has filters and a compressor for them,
//! and Zarr 3 one list of codecs.

use std::sync::Arc;

use serde_json::Value as Json;

use super::array::{numpy_type, sizes, unknown};
use super::invalid;
use crate::ElementType;
use crate::catalog::Filters;
use crate::codec::numeric::{Convert, Number, PackBits, Transform};
use crate::codec::{Blosc, Checked, Filter, Fletcher32, Lz4, Shuffle, Stream, Sum, Zlib, Zstd};
use crate::fault::{Fault, Outcome};

/// More than any writer uses, and few enough to bound the work on each chunk.
const MAX_CODECS: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Codecs {
    /// From the outermost, since a shard may hold shards.
    pub(super) shards: Vec<Sharding>,
    pub(super) chunk_shape: Vec<u64>,
    /// The axes of a stored chunk, from the one that changes most slowly.
    pub(super) order: Vec<usize>,
    pub(super) big_endian: bool,
    pub(super) filters: Filters,
}

/// How one level of shards lists its parts. Shapes are along the array's own axes.
#[derive(Debug)]
pub(super) struct Sharding {
    pub(super) part_shape: Vec<u64>,
    /// Parts along each axis, and the order of the axes in the index.
    pub(super) counts: Vec<u64>,
    pub(super) order: Vec<usize>,
    /// What a whole shard went through, with its index.
    pub(super) filters: Filters,
    pub(super) index_is_first: bool,
    /// Its filters are checksums of four bytes each.
    pub(super) index: Codecs,
}

/// A name with settings, which is how Zarr 3 states a codec, a grid or a type.
pub(super) struct Named<'a> {
    pub(super) name: &'a str,
    pub(super) settings: &'a Json,
}

impl<'a> Named<'a> {
    pub(super) fn read(json: &'a Json) -> Option<Self> {
        Some(Self {
            name: json.as_str().or(json["name"].as_str())?,
            settings: &json["configuration"],
        })
    }

    /// The codecs of Zarr 2 have a prefix here.
    fn codec(&self) -> &'a str {
        self.name.strip_prefix("numcodecs.").unwrap_or(self.name)
    }
}

impl Codecs {
    fn new(chunk_shape: &[u64]) -> Self {
        Self {
            chunk_shape: chunk_shape.to_vec(),
            order: (0..chunk_shape.len()).collect(),
            ..Self::default()
        }
    }

    pub(super) fn read_v2(document: &Json, chunk_shape: &[u64], big_endian: bool) -> Outcome<Self> {
        let mut codecs = Self {
            big_endian,
            ..Self::new(chunk_shape)
        };
        match document["order"].as_str() {
            Some("C") => {}
            Some("F") => codecs.order.reverse(),
            _ => return Err(invalid("order")),
        }
        let filters = match &document["filters"] {
            Json::Null => &[],
            filters => list(filters).ok_or_else(|| invalid("filters"))?,
        };
        let compressor = Some(&document["compressor"]).filter(|json| !json.is_null());
        for settings in filters.iter().chain(compressor) {
            let name = settings["id"].as_str().ok_or_else(|| invalid("id"))?;
            match on_values(name, settings, None)? {
                Some(filters) => codecs.filters.extend(filters),
                None => codecs.filters.push(on_bytes(name, settings)?),
            }
        }
        codecs.filters.reverse();
        Ok(codecs)
    }

    pub(super) fn read_v3(mut json: &Json, shape: &[u64], element: ElementType) -> Outcome<Self> {
        let mut codecs = Self::new(shape);
        while let Some(inner) = codecs.add_level(json, element)? {
            json = inner;
        }
        codecs.filters.reverse();
        Ok(codecs)
    }

    /// The step of each axis within a stored chunk, in elements.
    pub(super) fn strides(&self) -> Vec<u64> {
        let (mut strides, mut step) = (self.chunk_shape.clone(), 1);
        for &axis in self.order.iter().rev() {
            (strides[axis], step) = (step, step * self.chunk_shape[axis]);
        }
        strides
    }

    /// Adds one list of codecs. If it makes shards, gives the list for their parts.
    fn add_level<'a>(&mut self, json: &'a Json, element: ElementType) -> Outcome<Option<&'a Json>> {
        let all = list(json).and_then(|all| all.iter().map(Named::read).collect());
        let all: Vec<Named> = all.ok_or_else(|| invalid("codecs"))?;
        let mut has_bytes = false;
        for (position, named) in all.iter().enumerate() {
            let settings = named.settings;
            match named.codec() {
                name if has_bytes => self.filters.push(on_bytes(name, settings)?),
                "transpose" => self.transpose(&settings["order"])?,
                "bytes" | "endian" => {
                    has_bytes = true;
                    self.big_endian = match settings["endian"].as_str() {
                        None | Some("little") => false,
                        Some("big") if self.filters.is_empty() => true,
                        Some("big") => return Err(unknown("byte order after a filter", "big")),
                        Some(_) => return Err(invalid("endian")),
                    };
                }
                "sharding_indexed" => {
                    if let Some(filter) = self.filters.first() {
                        return Err(unknown("filter of whole shards", filter.name()));
                    }
                    let after = all[position + 1..].iter().rev();
                    let filters = after.map(|it| on_bytes(it.codec(), it.settings));
                    self.shard(settings, filters.collect::<Outcome<_>>()?)?;
                    return Ok(Some(&settings["codecs"]));
                }
                name => {
                    let filters = on_values(name, settings, Some(element))?;
                    self.filters
                        .extend(filters.ok_or_else(|| unknown("codec", name))?);
                }
            }
        }
        has_bytes.then_some(None).ok_or_else(|| invalid("codecs"))
    }

    fn transpose(&mut self, order: &Json) -> Outcome<()> {
        if self.filters.iter().any(|filter| filter.name() == "delta") {
            return Err(unknown("codec after delta", "transpose"));
        }
        let rank = self.order.len() as u64;
        let axes = match order.as_str() {
            Some("C") => Some(Vec::from_iter(0..rank)),
            Some("F") => Some(Vec::from_iter((0..rank).rev())),
            _ => sizes(order),
        };
        let has_each_once = |axes: &Vec<u64>| {
            let mut sorted = axes.clone();
            sorted.sort_unstable();
            sorted.into_iter().eq(0..rank)
        };
        let axes = axes.filter(has_each_once).ok_or_else(|| invalid("order"))?;
        self.order = axes.iter().map(|&axis| self.order[axis as usize]).collect();
        Ok(())
    }

    fn shard(&mut self, settings: &Json, filters: Filters) -> Outcome<()> {
        let stated = sizes(&settings["chunk_shape"]).filter(|it| it.len() == self.order.len());
        let stated = stated.ok_or_else(|| invalid("chunk_shape"))?;
        let mut counts = self.chunk_shape.clone();
        for (&axis, size) in self.order.iter().zip(stated) {
            if size == 0 || !counts[axis].is_multiple_of(size) {
                return Err(invalid("chunk_shape"));
            }
            (self.chunk_shape[axis], counts[axis]) = (size, counts[axis] / size);
        }
        let index_codecs = &settings["index_codecs"];
        let mut names = list(index_codecs)
            .into_iter()
            .flatten()
            .filter_map(Named::read);
        if let Some(other) = names.find(|it| !["bytes", "endian", "crc32c"].contains(&it.name)) {
            return Err(unknown("codec of a shard's index", other.name));
        }
        self.shards.push(Sharding {
            part_shape: self.chunk_shape.clone(),
            counts,
            filters,
            order: self.order.clone(),
            index_is_first: match settings["index_location"].as_str() {
                None | Some("end") => false,
                Some("start") => true,
                Some(_) => return Err(invalid("index_location")),
            },
            index: Self::read_v3(index_codecs, &[], crate::DType::U64.into())?,
        });
        Ok(())
    }
}

fn list(json: &Json) -> Option<&[Json]> {
    let items = json.as_array().filter(|items| items.len() <= MAX_CODECS);
    items.map(Vec::as_slice)
}

fn on_bytes(name: &str, settings: &Json) -> Outcome<Arc<dyn Filter>> {
    let checked = |sum, usual| Checked {
        sum,
        is_first: settings["location"].as_str().unwrap_or(usual) == "start",
    };
    Ok(match name {
        "blosc" => Arc::new(Blosc),
        "zstd" => Arc::new(Zstd),
        "lz4" => Arc::new(Lz4::Numcodecs),
        "zlib" => Arc::new(Zlib),
        "gzip" => Arc::new(Stream::Gzip),
        "bz2" => Arc::new(Stream::Bzip2),
        "lzma" => match settings["format"].as_u64() {
            None | Some(1) => Arc::new(Stream::Xz),
            Some(2) => Arc::new(Stream::Lzma),
            Some(_) => return Err(unknown("codec", "raw lzma")),
        },
        "shuffle" => Arc::new(Shuffle {
            element_size: settings["elementsize"].as_u64().unwrap_or(4) as usize,
        }),
        "crc32c" => Arc::new(checked(Sum::Crc32c, "end")),
        "crc32" => Arc::new(checked(Sum::Crc32, "start")),
        "adler32" => Arc::new(checked(Sum::Adler32, "start")),
        "fletcher32" => Arc::new(Fletcher32),
        _ => return Err(unknown("codec", name)),
    })
}

/// What undoes a codec of numcodecs that works on values, or `None` for any other codec. In Zarr 3
/// its settings may leave out the array's own `element` type.
fn on_values(
    name: &str,
    settings: &Json,
    element: Option<ElementType>,
) -> Outcome<Option<Filters>> {
    let real = |field| settings[field].as_f64().ok_or_else(|| invalid(field));
    let (transform, [decoded, stored]) = match name {
        // It only rounded the values.
        "bitround" => return Ok(Some(Vec::new())),
        "packbits" => return Ok(Some(vec![Arc::new(PackBits)])),
        "astype" => (Transform::Cast, ["decode_dtype", "encode_dtype"]),
        "quantize" => (Transform::Cast, ["dtype", "astype"]),
        "delta" => (Transform::Delta, ["dtype", "astype"]),
        "fixedscaleoffset" => {
            let (scale, offset) = (real("scale")?, real("offset")?);
            (Transform::Scale { scale, offset }, ["dtype", "astype"])
        }
        _ => return Ok(None),
    };
    let number = |field, otherwise: Option<(ElementType, bool)>| {
        let stated = settings[field].as_str().map(numpy_type).transpose()?;
        stated.or(otherwise).ok_or_else(|| invalid(field))
    };
    let decoded = number(decoded, element.map(|element| (element, false)))?;
    let stored = number(stored, Some(decoded))?;
    let [decoded, stored] = [decoded, stored].map(|(element, big)| Number::new(element, big));
    let convert = decoded
        .zip(stored)
        .and_then(|(to, from)| Convert::new(transform, from, to));
    let convert = convert.ok_or_else(|| {
        Fault::unsupported(format_args!(
            "the Zarr codec {name:?} is not supported between these types"
        ))
    })?;
    Ok(Some(vec![Arc::new(convert)]))
}
