//! numpy's codes for element types, which npy headers and pickled arrays share.

use crate::fault::{Fault, Outcome};
use crate::{DType, ElementType, LogicalType};

/// The type that a code without its byte order stands for, such as `f4`.
pub(crate) fn element_type(code: &[u8]) -> Outcome<ElementType> {
    Ok(match code {
        b"f8" => DType::F64.into(),
        b"f4" => DType::F32.into(),
        b"f2" => DType::F16.into(),
        b"i8" => DType::I64.into(),
        b"i4" => DType::I32.into(),
        b"i2" => DType::I16.into(),
        b"i1" => DType::I8.into(),
        b"u8" => DType::U64.into(),
        b"u4" => DType::U32.into(),
        b"u2" => DType::U16.into(),
        b"u1" => DType::U8.into(),
        b"b1" | b"?" => DType::Bool.into(),
        b"c8" => LogicalType::Complex64.into(),
        b"c16" => LogicalType::Complex128.into(),
        _ => return Err(refusal(code)),
    })
}

#[cold]
fn refusal(code: &[u8]) -> Fault {
    let holds = match code.first() {
        Some(b'U' | b'S' | b'T') => "strings",
        Some(b'O') => "Python objects",
        Some(b'M' | b'm') => "dates or durations",
        Some(b'V') => "records or untyped bytes",
        _ => "numbers of an unsupported type",
    };
    let code = code[..code.len().min(32)].escape_ascii();
    Fault::unsupported(format_args!("the array holds {holds} (numpy type {code})"))
}
