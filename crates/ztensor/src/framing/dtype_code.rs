//! numpy's codes and names for element types, which many formats have taken over.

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

/// The type that numpy or ml_dtypes calls by this name, such as `float32`.
pub(crate) fn named_type(name: &[u8]) -> Outcome<ElementType> {
    Ok(match name {
        b"int64" => DType::I64.into(),
        b"int32" => DType::I32.into(),
        b"int16" => DType::I16.into(),
        b"int8" => DType::I8.into(),
        b"uint64" => DType::U64.into(),
        b"uint32" => DType::U32.into(),
        b"uint16" => DType::U16.into(),
        b"uint8" => DType::U8.into(),
        b"bool" => DType::Bool.into(),
        b"complex64" => LogicalType::Complex64.into(),
        b"complex128" => LogicalType::Complex128.into(),
        _ => float_type(name).ok_or_else(|| {
            let name = name[..name.len().min(32)].escape_ascii();
            Fault::unsupported(format_args!("the array's type {name} is not supported"))
        })?,
    })
}

/// A floating-point type, by the name that torch and ml_dtypes both give it.
pub(crate) fn float_type(name: &[u8]) -> Option<ElementType> {
    Some(match name {
        b"float64" => DType::F64.into(),
        b"float32" => DType::F32.into(),
        b"float16" => DType::F16.into(),
        b"bfloat16" => DType::BF16.into(),
        b"float8_e4m3fn" => LogicalType::F8E4M3Fn.into(),
        b"float8_e5m2" => LogicalType::F8E5M2.into(),
        b"float8_e4m3fnuz" => LogicalType::F8E4M3Fnuz.into(),
        b"float8_e5m2fnuz" => LogicalType::F8E5M2Fnuz.into(),
        b"float8_e8m0fnu" => LogicalType::F8E8M0.into(),
        _ => return None,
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
