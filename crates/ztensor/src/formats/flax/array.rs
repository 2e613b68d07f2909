//! One array. Flax cuts one of over 1 GiB into flat chunks, and writes a map of them in its place.

use std::ops::Range;

use super::ARRAY;
use crate::catalog::{Arrangement, Builder, Recipe, Tile, dense_len};
use crate::fault::{Fault, Outcome};
use crate::formats::scalar::numpy_scalar;
use crate::framing::dtype_code::named_type;
use crate::framing::msgpack::{Token, Tokens};
use crate::limits::{Limit, Limits};
use crate::source::Input;
use crate::{ElementType, Format, State};

const CHUNKED: &[u8] = b"__msgpack_chunked_array__";

#[derive(Default)]
pub(super) struct Array {
    shape: Vec<u64>,
    type_name: Vec<u8>,
    /// Where its row-major bytes lie, in order.
    runs: Vec<Range<u64>>,
}

/// Reads the shape, the type's name and the bytes that an extension holds.
pub(super) fn read(payload: Range<u64>, tokens: &mut Tokens, limits: &Limits) -> Outcome<Array> {
    tokens.position = payload.start;
    let (Token::Array(3), Token::Array(rank)) = (tokens.next()?, tokens.next()?) else {
        return Err(damaged());
    };
    limits.check(Limit::Rank, rank.into())?;
    let shape = (0..rank).map(|_| size(tokens)).collect::<Outcome<_>>()?;
    let Token::Text(type_name) = tokens.next()? else {
        return Err(damaged());
    };
    let type_name = tokens.bytes(type_name)?.to_vec();
    match tokens.next()? {
        Token::Bytes(run) if run.end == payload.end => Ok(Array {
            shape,
            type_name,
            runs: vec![run],
        }),
        _ => Err(damaged()),
    }
}

/// Whether the map that has just begun stands for an array. If so, its first key has been read.
pub(super) fn is_chunked(count: u32, tokens: &mut Tokens) -> Outcome<bool> {
    let start = tokens.position;
    let found = count == 3
        && match tokens.next()? {
            Token::Text(key) if key.end - key.start == CHUNKED.len() as u64 => {
                tokens.bytes(key)? == CHUNKED
            }
            _ => false,
        };
    if !found {
        tokens.position = start;
    }
    Ok(found)
}

pub(super) fn read_chunked(tokens: &mut Tokens, limits: &Limits) -> Outcome<Array> {
    let Token::Bool(_) = tokens.next()? else {
        return Err(damaged());
    };
    let (mut shape, mut chunks) = (None, None);
    for _ in 0..2 {
        match text(tokens)? {
            b"shape" => shape = Some(numbered(tokens, size)?),
            b"chunks" => {
                chunks = Some(numbered(tokens, |tokens| match tokens.next()? {
                    Token::Extension(ARRAY, payload) => read(payload, tokens, limits),
                    _ => Err(damaged()),
                })?);
            }
            _ => return Err(damaged()),
        }
    }
    let (shape, chunks) = shape.zip(chunks).ok_or_else(damaged)?;
    let type_name = chunks.first().ok_or_else(damaged)?.type_name.clone();
    if chunks.iter().any(|chunk| chunk.type_name != type_name) {
        return Err(damaged());
    }
    Ok(Array {
        shape,
        type_name,
        runs: chunks.into_iter().flat_map(|chunk| chunk.runs).collect(),
    })
}

impl Array {
    pub(super) fn element(&self) -> Outcome<ElementType> {
        named_type(&self.type_name)
    }

    pub(super) fn to_scalar(&self, tokens: &mut Tokens) -> Outcome<State> {
        let (element, run) = (self.element()?, self.runs.first().ok_or_else(damaged)?);
        numpy_scalar(element, tokens.bytes(run.clone())?)
            .ok_or_else(|| Fault::unsupported(format_args!("it is a numpy scalar of {element}")))
    }

    pub(super) fn add_to(
        self,
        name: &str,
        element: ElementType,
        input: &Input,
        builder: &mut Builder,
    ) -> Outcome<()> {
        let extent = |run: &Range<u64>| input.extent(run.start, run.end - run.start);
        if let [only] = &self.runs[..] {
            return builder.add_plain(name, &self.shape, element, extent(only));
        }
        let tiles = self.tiles(element, input, &builder.limits);
        let recipe = Recipe {
            arrangement: Arrangement::Tiled(tiles.map_err(|fault| fault.in_tensor(name))?),
            ..Recipe::default()
        };
        builder.add_with_recipe(name, &self.shape, element, input.extent(0, 0), recipe)
    }

    /// A run may start and end within a row, so it is cut into the largest boxes that it holds.
    fn tiles(&self, element: ElementType, input: &Input, limits: &Limits) -> Outcome<Vec<Tile>> {
        let shape = &self.shape[..];
        limits.check(Limit::Rank, shape.len() as u64)?;
        let size = dense_len(&Format::Dense, shape, element)?;
        let stored: u64 = self.runs.iter().map(|run| run.end - run.start).sum();
        if stored != size || size == 0 {
            return Err(Fault::malformed(format_args!(
                "its chunks have {stored} bytes, but shape {shape:?} needs {size} as {element}"
            )));
        }
        let steps = shape.iter().scan(size, |step, len| {
            *step /= len;
            Some(*step)
        });
        let steps = Vec::from_iter(steps);
        let (mut tiles, mut at) = (Vec::new(), 0);
        for mut run in self.runs.iter().cloned() {
            while !run.is_empty() {
                let fits = |step: &u64| at % step == 0 && *step <= run.end - run.start;
                let axis = steps.iter().position(fits).ok_or_else(damaged)?;
                let origin = steps.iter().zip(shape).map(|(step, len)| at / step % len);
                let origin = Vec::from_iter(origin);
                let count = ((run.end - run.start) / steps[axis]).min(shape[axis] - origin[axis]);
                let extent = input.extent(run.start, count * steps[axis]);
                (at, run.start) = (at + extent.len, run.start + extent.len);
                tiles.push(Tile {
                    origin,
                    shape: [&vec![1; axis], &[count][..], &shape[axis + 1..]].concat(),
                    strides: None,
                    extent,
                });
                let memory = tiles.len() * (size_of::<Tile>() + 2 * size_of_val(shape));
                limits.check(Limit::HeaderBytes, memory as u64)?;
            }
        }
        Ok(tiles)
    }
}

/// The values of a map with the keys `"0"`, `"1"` and so on, which is how Flax writes a tuple.
fn numbered<T>(
    tokens: &mut Tokens,
    mut value: impl FnMut(&mut Tokens) -> Outcome<T>,
) -> Outcome<Vec<T>> {
    let Token::Map(count) = tokens.next()? else {
        return Err(damaged());
    };
    let mut items = Vec::new();
    for _ in 0..count {
        let key = std::str::from_utf8(text(tokens)?).ok();
        let number: u32 = key.and_then(|key| key.parse().ok()).ok_or_else(damaged)?;
        items.push((number, value(tokens)?));
    }
    items.sort_by_key(|(number, _)| *number);
    if !items.iter().map(|(number, _)| *number).eq(0..count) {
        return Err(damaged());
    }
    Ok(items.into_iter().map(|(_, item)| item).collect())
}

fn text<'t>(tokens: &'t mut Tokens) -> Outcome<&'t [u8]> {
    match tokens.next()? {
        Token::Text(text) => tokens.bytes(text),
        _ => Err(damaged()),
    }
}

fn size(tokens: &mut Tokens) -> Outcome<u64> {
    match tokens.next()? {
        Token::Int(size) => size.try_into().map_err(|_| damaged()),
        _ => Err(damaged()),
    }
}

fn damaged() -> Fault {
    Fault::malformed("its array is not in the form that Flax writes")
}
