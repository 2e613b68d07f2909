//! Pickled numpy arrays.

use std::sync::Arc;

use super::{Described, Document, dimensions, misshapen};
use crate::catalog::{Arrangement, dense_len};
use crate::codec::latin1::Latin1;
use crate::fault::{Fault, Outcome};
use crate::framing::dtype_code;
use crate::framing::pickle::{Call, Encoding, Heap, Id, Node, Text};
use crate::framing::zip::Packing;
use crate::limits::Limits;
use crate::{ElementType, Format, Shape};

/// An array whose state is `(version, shape, dtype, is_fortran, data)`.
pub(super) fn from_state(document: &Document, state: Id, limits: &Limits) -> Outcome<Described> {
    let heap = document.heap;
    let (Some(&[_, shape, dtype, fortran, data]) | Some(&[shape, dtype, fortran, data])) =
        heap.tuple(state)
    else {
        return Err(Fault::unsupported(
            "it is an array subclass with a state of its own",
        ));
    };
    let mut array = row_major(document, dimensions(heap, shape, limits)?, dtype, data)?;
    if fortran == Id::TRUE || heap.count(fortran) == Some(1) {
        array.recipe.arrangement = Arrangement::column_major(&array.shape);
    }
    Ok(array)
}

/// An array made from `(data, dtype, shape, order)`, and an order of axes if `order` is `K`.
pub(super) fn from_buffer(
    document: &Document,
    arguments: Id,
    limits: &Limits,
) -> Outcome<Described> {
    let heap = document.heap;
    let Some(&[data, dtype, shape, order, ref axes @ ..]) = heap.tuple(arguments) else {
        return Err(misshapen("buffer"));
    };
    let mut array = row_major(document, dimensions(heap, shape, limits)?, dtype, data)?;
    match (heap.text(order), axes) {
        (Some(b"F"), _) => array.recipe.arrangement = Arrangement::column_major(&array.shape),
        (Some(b"K"), &[axes]) if axes != Id::NONE => {
            transpose(&mut array, &dimensions(heap, axes, limits)?)?
        }
        (Some(b"C" | b"K"), _) => {}
        _ => return Err(misshapen("order")),
    }
    Ok(array)
}

/// An array that joblib describes by attributes. Its argument is the values that followed it.
pub(super) fn from_joblib(
    document: &Document,
    wrapper: Call,
    limits: &Limits,
) -> Outcome<Described> {
    let heap = document.heap;
    let [shape, order, dtype] = heap.fields(wrapper.state, ["shape", "order", "dtype"]);
    let &[data] = heap.arguments(wrapper) else {
        return Err(misshapen("data"));
    };
    let mut array = row_major(document, dimensions(heap, shape, limits)?, dtype, data)?;
    if heap.text(order) == Some(b"F") {
        array.recipe.arrangement = Arrangement::column_major(&array.shape);
    }
    Ok(array)
}

fn transpose(array: &mut Described, axes: &[u64]) -> Outcome<()> {
    let stored = &array.shape;
    let mut sorted = axes.to_vec();
    sorted.sort_unstable();
    if !sorted.into_iter().eq(0..stored.len() as u64) {
        return Err(misshapen("order of axes"));
    }
    let stride = |&axis: &u64| {
        stored[axis as usize + 1..]
            .iter()
            .fold(1u64, |all, one| all.saturating_mul(*one))
    };
    array.recipe.arrangement = Arrangement::Strided(axes.iter().map(stride).collect());
    array.shape = axes.iter().map(|&axis| stored[axis as usize]).collect();
    Ok(())
}

fn row_major(document: &Document, shape: Shape, dtype: Id, data: Id) -> Outcome<Described> {
    let (element, big_endian) = element_type(document.heap, dtype)?;
    let size = dense_len(&Format::Dense, &shape, element)?;
    let text = bytes(document.heap, data)?;
    let is_text = text.encoding == Encoding::Utf8;
    if text.len < size || text.len > size.saturating_mul(if is_text { 2 } else { 1 }) {
        let len = text.len;
        return Err(Fault::malformed(format_args!(
            "{len} bytes of data do not fit shape {shape:?} of {element}"
        )));
    }
    let (mut extent, mut recipe) = (document.source.extent, document.source.recipe()?);
    recipe.start = text.offset;
    recipe.fixups.big_endian = big_endian;
    if is_text {
        let mut start = std::mem::take(&mut recipe.start);
        if document.source.packing == Packing::Stored {
            extent.offset += std::mem::take(&mut start);
            extent.len = text.len;
        }
        recipe.filters.push(Arc::new(Latin1 {
            text: start..start + text.len,
            len: size,
        }));
        recipe.decoded_len = size;
    }
    Ok(Described {
        shape,
        element,
        extent,
        recipe,
    })
}

/// The string that holds a `bytes` or `bytearray`. If it is UTF-8, each character is one byte.
pub(super) fn bytes(heap: &Heap, id: Id) -> Outcome<Text> {
    match heap.node(unwrap_bytes(heap, id)) {
        Node::Text(text) if text.encoding != Encoding::Escaped => Ok(text),
        Node::Text(_) => Err(Fault::unsupported(
            "its data is escaped text, as pickle protocol 0 writes it",
        )),
        Node::Tuple { len: 0, .. } => Ok(Text::new(Encoding::Bytes, 0, 0)),
        Node::OutOfBand => Err(Fault::unsupported(
            "its data was pickled out of band, and is not in the file",
        )),
        _ => Err(Fault::unsupported("its data is not a string of bytes")),
    }
}

/// Steps into `bytearray(..)` and `encode(.., "latin1")`. Gives the empty tuple for `bytes()`.
pub(super) fn unwrap_bytes(heap: &Heap, mut id: Id) -> Id {
    for _ in 0..2 {
        let Some(call) = heap.call(id) else { break };
        id = match (heap.global(call.callee), heap.arguments(call)) {
            (Some((b"__builtin__" | b"builtins", b"bytes" | b"bytearray")), &[]) => Id::EMPTY_TUPLE,
            (Some((b"__builtin__" | b"builtins", b"bytearray")), &[inner]) => inner,
            (Some((_, b"encode" | b"bytearray")), &[text, codec])
                if matches!(heap.text(codec), Some(b"latin1" | b"latin-1")) =>
            {
                text
            }
            _ => break,
        };
    }
    id
}

/// The content of a short `bytes`.
pub(super) fn short_bytes(heap: &Heap, id: Id) -> Option<Vec<u8>> {
    let content = heap.text(unwrap_bytes(heap, id))?;
    if bytes(heap, id).ok()?.encoding != Encoding::Utf8 {
        return Some(content.to_vec());
    }
    str::from_utf8(content)
        .ok()?
        .chars()
        .map(|character| u8::try_from(character).ok())
        .collect()
}

/// The type and the bytes of a little-endian numpy number.
pub(super) fn scalar(heap: &Heap, id: Id) -> Option<(ElementType, Vec<u8>)> {
    let call = heap.call(id)?;
    let ((_, b"scalar"), &[dtype, data]) = (heap.global(call.callee)?, heap.arguments(call)) else {
        return None;
    };
    let (element, false) = element_type(heap, dtype).ok()? else {
        return None;
    };
    let bytes = short_bytes(heap, data).filter(|bytes| bytes.len() as u64 * 8 == element.bits())?;
    Some((element, bytes))
}

/// The value of a little-endian numpy integer.
pub(super) fn integer_scalar(heap: &Heap, id: Id) -> Option<i128> {
    let (element, bytes) = scalar(heap, id)?;
    let sign = match element.as_str().as_bytes() {
        [b'i', ..] => -i128::from(bytes.last()? >> 7),
        [b'u', ..] => 0,
        _ => return None,
    };
    Some(
        bytes
            .iter()
            .rev()
            .fold(sign, |value, &byte| value << 8 | i128::from(byte)),
    )
}

/// A `numpy.dtype`, and whether it is big-endian.
fn element_type(heap: &Heap, dtype: Id) -> Outcome<(ElementType, bool)> {
    let unknown = || Fault::unsupported("its numpy type is not one that this library knows");
    let call = heap.call(dtype).ok_or_else(unknown)?;
    let (Some((_, b"dtype")), &[code, ..]) = (heap.global(call.callee), heap.arguments(call))
    else {
        return Err(unknown());
    };
    let element = match (heap.text(code), heap.global(code)) {
        (Some(code), _) => dtype_code::element_type(code)?,
        (_, Some((b"ml_dtypes", name))) => dtype_code::float_type(name).ok_or_else(unknown)?,
        _ => return Err(unknown()),
    };
    match heap
        .tuple(call.state)
        .and_then(|state| heap.text(*state.get(1)?))
    {
        Some(b"<" | b"|" | b"=") => Ok((element, false)),
        Some(b">") => Ok((element, true)),
        _ => Err(misshapen("byte order")),
    }
}
