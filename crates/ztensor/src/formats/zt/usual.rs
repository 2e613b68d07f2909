//! A shortcut for the entry that most 1.2 manifests hold thousands of: a plain dense tensor, with
//! its keys in the order that we and upstream write. Any other goes the general way.

use super::Context;
use crate::catalog::Extent;
use crate::framing::cbor::Cbor;
use crate::{DType, Shape};

/// Reads such an entry, or nothing.
#[inline]
pub(super) fn read(cbor: &mut Cbor, context: &Context) -> Option<(Shape, DType, Extent)> {
    let start = cbor.decoder.position();
    let entry = try_read(cbor, context);
    if entry.is_none() {
        cbor.decoder.set_position(start);
    }
    entry
}

#[inline(always)]
fn try_read(cbor: &mut Cbor, context: &Context) -> Option<(Shape, DType, Extent)> {
    cbor.literal(b"\xA3\x65shape")?;
    let mut shape = Shape::default();
    for _ in 0..cbor.array().ok()?.0.filter(|&rank| rank <= 8)? {
        shape.push(cbor.u64().ok()?);
    }
    cbor.literal(b"\x66format\x65dense\x6Acomponents\xA1\x64data\xA3\x65dtype")?;
    let dtype = DType::from_name(str::from_utf8(cbor.word().ok()?).ok()?)?;
    cbor.literal(b"\x66offset")?;
    let offset = cbor.u64().ok()?;
    cbor.literal(b"\x66length")?;
    let len = cbor.u64().ok()?;
    let in_data = offset >= 8 && len > 0 && offset.checked_add(len)? <= context.data_end;
    in_data.then(|| (shape, dtype, context.input.extent(offset, len)))
}
