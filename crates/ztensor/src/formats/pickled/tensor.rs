//! Pickled torch tensors: views of a storage.

use super::storage::{Reference, Storage};
use super::{Described, Document, dimensions, legacy, misshapen};
use crate::catalog::{Arrangement, Fixups};
use crate::fault::{Fault, Outcome};
use crate::framing::dtype_code;
use crate::framing::pickle::{Heap, Id};
use crate::limits::Limits;
use crate::{DType, ElementType, LogicalType, Shape};

/// The arguments are `(storage, offset, shape, strides)`, then `(requires_grad, hooks)` from
/// version 2 and `dtype` from version 3, then perhaps a dict of flags.
pub(super) fn describe(
    document: &Document,
    version: u8,
    arguments: Id,
    limits: &Limits,
) -> Outcome<Described> {
    let heap = document.heap;
    let Some(&[storage, offset, shape, strides, ref rest @ ..]) = heap.tuple(arguments) else {
        return Err(misshapen("list of arguments"));
    };
    let mut storage = storage_of(document, storage, limits)?;
    let flags = match (version, rest) {
        (3, [_, _, dtype, flags @ ..]) => {
            storage.element = named_type(heap, *dtype)?;
            flags.first()
        }
        (3, _) => return Err(misshapen("type")),
        (2, _) => rest.get(2),
        _ => None,
    };
    let signs = lazy_signs(heap, flags.copied().unwrap_or(Id::NONE), storage.element)?;
    let mut tensor = view(
        &storage,
        heap.count(offset).ok_or_else(|| misshapen("offset"))?,
        dimensions(heap, shape, limits)?,
        dimensions(heap, strides, limits)?,
    )?;
    tensor.recipe.fixups = Fixups {
        big_endian: storage.big_endian,
        ..signs
    };
    Ok(tensor)
}

pub(super) fn storage_of(document: &Document, id: Id, limits: &Limits) -> Outcome<Storage> {
    match Reference::of(document.heap, id) {
        Some(reference) => document.storages.resolve(&reference?),
        None => legacy::embedded_storage(document, id, limits),
    }
}

/// The tensor that `torch.as_strided` would make of a storage.
pub(super) fn view(
    storage: &Storage,
    offset: u64,
    mut shape: Shape,
    strides: Shape,
) -> Outcome<Described> {
    let element = storage.element;
    // torch counts its 4-bit floats in pairs.
    let in_pairs = element.logical() == Some(LogicalType::F4E2M1);
    let unit = if in_pairs { DType::U8.into() } else { element };
    if offset != 0 && unit.bits() < 8 {
        return Err(Fault::unsupported("it is a slice of packed values"));
    }
    let start = unit
        .byte_len(offset)
        .and_then(|offset| offset.checked_add(storage.start));
    let mut recipe = storage.member.recipe()?;
    recipe.start = start.ok_or_else(|| misshapen("offset"))?;
    recipe.fixups.big_endian = storage.big_endian;
    if !is_packed(&shape, &strides) {
        recipe.arrangement = Arrangement::Strided(strides.into());
    }
    if in_pairs {
        if !matches!(recipe.arrangement, Arrangement::RowMajor) {
            recipe.shape = Some(shape.clone());
        }
        shape = with_pairs_apart(&shape);
    }
    Ok(Described {
        shape,
        element,
        extent: storage.member.extent,
        recipe,
    })
}

/// Doubles the last axis.
pub(super) fn with_pairs_apart(shape: &[u64]) -> Shape {
    let (last, rest) = shape.split_last().unwrap_or((&1, &[]));
    let doubled = last.saturating_mul(2);
    rest.iter().copied().chain([doubled]).collect()
}

/// Spares the usual tensor an allocation for its strides.
fn is_packed(shape: &[u64], strides: &[u64]) -> bool {
    let mut axes = shape.iter().zip(strides).rev();
    let span = axes.try_fold(1u64, |step, (&size, &stride)| {
        step.checked_mul(size).filter(|_| stride == step)
    });
    shape.len() == strides.len() && span.is_some()
}

/// torch conjugates and negates by setting a flag, and saves the values from before.
fn lazy_signs(heap: &Heap, flags: Id, element: ElementType) -> Outcome<Fixups> {
    let is_complex = element.bits() > 8 * element.dtype().byte_size() as u64;
    let is_float = matches!(
        element.dtype(),
        DType::F64 | DType::F32 | DType::F16 | DType::BF16
    );
    let mut fixups = Fixups::default();
    for (index, (flag, value)) in heap.entries(flags).enumerate() {
        match heap.text(flag).filter(|_| index < 2) {
            Some(b"conj") => fixups.conjugate = value == Id::TRUE && is_complex,
            Some(b"neg") if is_float => fixups.negate = value == Id::TRUE,
            _ => {
                return Err(Fault::unsupported(
                    "it has a flag that may change its values",
                ));
            }
        }
    }
    Ok(fixups)
}

/// A `torch.dtype`.
pub(super) fn named_type(heap: &Heap, dtype: Id) -> Outcome<ElementType> {
    let (_, name) = heap.global(dtype).ok_or_else(|| misshapen("type"))?;
    let element = match name {
        b"complex32" => Some(LogicalType::Complex32.into()),
        b"float4_e2m1fn_x2" => Some(LogicalType::F4E2M1.into()),
        _ => dtype_code::named_type(name).ok(),
    };
    element.ok_or_else(|| {
        Fault::unsupported(format_args!("its type is torch.{}", name.escape_ascii()))
    })
}
