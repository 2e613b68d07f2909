//! The value that stands for chunks that were never written.

use serde_json::Value as Json;

use super::invalid;
use crate::codec::numeric::{Number, Scalar};
use crate::fault::{Fault, Outcome};
use crate::{ElementType, LogicalType};

/// One element as it would be stored. Empty means zero, which is how zarr reads no value at all.
pub(super) fn element(json: &Json, element: ElementType, big_endian: bool) -> Outcome<Vec<u8>> {
    let width = element.dtype().byte_size();
    let is_complex = element.bits() > 8 * width as u64;
    let parts = match json {
        Json::Null => return Ok(Vec::new()),
        Json::Array(parts) if is_complex && parts.len() == 2 => &parts[..],
        real => std::slice::from_ref(real),
    };
    let mut bytes = vec![0; element.bits() as usize / 8];
    for (part, bytes) in parts.iter().zip(bytes.chunks_exact_mut(width)) {
        if let Some(digits) = part.as_str().and_then(|text| text.strip_prefix("0x")) {
            let bits = u64::from_str_radix(digits, 16).map_err(|_| invalid("fill_value"))?;
            bytes.copy_from_slice(&bits.to_le_bytes()[..width]);
        } else {
            let value = scalar(part).ok_or_else(|| invalid("fill_value"))?;
            match element.logical().filter(|_| !is_complex) {
                Some(small) => bytes[0] = small_float(small, value.to_f64())?,
                None => Number::of(element.dtype()).store(value, bytes),
            }
        }
        if big_endian {
            bytes.reverse();
        }
    }
    Ok(bytes)
}

fn scalar(json: &Json) -> Option<Scalar> {
    Some(match json {
        Json::Bool(value) => Scalar::Int((*value).into()),
        Json::Number(number) => {
            let int = number.as_i128().map(Scalar::Int);
            int.or(number.as_f64().map(Scalar::Float))?
        }
        // `NaN`, `Infinity` or `-Infinity`
        Json::String(word) => Scalar::Float(word.parse().ok()?),
        _ => return None,
    })
}

/// The byte of an 8-bit float that is exactly `value`.
fn small_float(kind: LogicalType, value: f64) -> Outcome<u8> {
    let unsupported = || Fault::unsupported(format_args!("its fill value {value} is no {kind}"));
    let (mantissa_bits, bias, nan) = match kind {
        LogicalType::F8E4M3Fn => (3, 7, 0x7F),
        LogicalType::F8E5M2 => (2, 15, 0x7E),
        LogicalType::F8E4M3Fnuz => (3, 8, 0x80),
        LogicalType::F8E5M2Fnuz => (2, 16, 0x80),
        _ => return Err(unsupported()),
    };
    let magnitude = |byte: u8| match (i32::from(byte >> mantissa_bits), kind) {
        (31, LogicalType::F8E5M2) => f64::INFINITY,
        (exponent, _) => {
            let leading = u8::from(exponent > 0) << mantissa_bits;
            let mantissa = leading | byte & ((1 << mantissa_bits) - 1);
            f64::from(mantissa) * 2f64.powi(exponent.max(1) - bias - mantissa_bits)
        }
    };
    if value.is_nan() {
        return Ok(nan);
    }
    let found = (0..0x80).find(|&byte| byte != nan && magnitude(byte) == value.abs());
    let byte = found.ok_or_else(unsupported)?;
    let signed = byte | u8::from(value.is_sign_negative()) << 7;
    Ok(if signed == nan { byte } else { signed })
}
