//! A number of numpy's, as a value of a state's tree.

use half::{bf16, f16};

use crate::{ElementType, State};

/// `bytes` are little-endian. `None` for a type that a tree has no values of.
pub(super) fn numpy_scalar(element: ElementType, bytes: &[u8]) -> Option<State> {
    if bytes.len() as u64 * 8 != element.bits() {
        return None;
    }
    let float = |bytes: &[u8]| {
        Some(State::Float(match (element.as_str(), bytes.len()) {
            ("bf16", _) => bf16::from_le_bytes(bytes.try_into().ok()?).into(),
            (_, 2) => f16::from_le_bytes(bytes.try_into().ok()?).into(),
            (_, 4) => f32::from_le_bytes(bytes.try_into().ok()?).into(),
            _ => f64::from_le_bytes(bytes.try_into().ok()?),
        }))
    };
    let value = match element.as_str() {
        "bool" => State::Bool(bytes != [0]),
        "bf16" | "f16" | "f32" | "f64" => float(bytes)?,
        "complex64" | "complex128" => {
            let parts = bytes.chunks(bytes.len() / 2).map(float);
            State::Tuple(parts.collect::<Option<_>>()?)
        }
        "i8" | "i16" | "i32" | "i64" => State::int(bytes),
        "u8" | "u16" | "u32" | "u64" => State::int(&[bytes, &[0]].concat()),
        _ => return None,
    };
    let class = format!("numpy.{element}");
    Some(State::instance(class, value, State::None))
}
