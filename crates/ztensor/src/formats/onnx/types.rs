//! `TensorProto.DataType`, and the field that holds each type when `raw_data` does not.

use super::repeated_field::{Item, RepeatedField};
use crate::fault::{Fault, Outcome};
use crate::{DType, ElementType, LogicalType};

pub(super) const FLOAT_DATA: u64 = 4;
pub(super) const INT32_DATA: u64 = 5;
pub(super) const INT64_DATA: u64 = 7;
pub(super) const DOUBLE_DATA: u64 = 10;
pub(super) const UINT64_DATA: u64 = 11;

pub(super) fn element_type(data_type: u64) -> Outcome<ElementType> {
    Ok(match data_type {
        0 => return Err(Fault::malformed("it has no data type")),
        1 => DType::F32.into(),
        2 => DType::U8.into(),
        3 => DType::I8.into(),
        4 => DType::U16.into(),
        5 => DType::I16.into(),
        6 => DType::I32.into(),
        7 => DType::I64.into(),
        8 => return Err(Fault::unsupported("it holds strings")),
        9 => DType::Bool.into(),
        10 => DType::F16.into(),
        11 => DType::F64.into(),
        12 => DType::U32.into(),
        13 => DType::U64.into(),
        14 => LogicalType::Complex64.into(),
        15 => LogicalType::Complex128.into(),
        16 => DType::BF16.into(),
        17 => LogicalType::F8E4M3Fn.into(),
        18 => LogicalType::F8E4M3Fnuz.into(),
        19 => LogicalType::F8E5M2.into(),
        20 => LogicalType::F8E5M2Fnuz.into(),
        21 => LogicalType::U4.into(),
        22 => LogicalType::I4.into(),
        23 => LogicalType::F4E2M1.into(),
        24 => LogicalType::F8E8M0.into(),
        25 => LogicalType::U2.into(),
        26 => LogicalType::I2.into(),
        27 => LogicalType::F6E2M3.into(),
        28 => LogicalType::F6E3M2.into(),
        _ => {
            return Err(Fault::unsupported(format_args!(
                "ONNX data type {data_type} is not known"
            )));
        }
    })
}

pub(super) fn typed_field(element: ElementType) -> RepeatedField {
    // Values of 2 and 4 bits come a byte to an integer, but those of 6 bits come one by one.
    let bits = if element.bits() == 6 {
        6
    } else {
        8 * element.dtype().byte_size() as u32
    };
    let (number, item) = match element.dtype() {
        DType::F32 => (FLOAT_DATA, Item::Fixed32),
        DType::F64 => (DOUBLE_DATA, Item::Fixed64),
        DType::I64 => (INT64_DATA, Item::Varint { bits }),
        DType::U32 | DType::U64 => (UINT64_DATA, Item::Varint { bits }),
        _ => (INT32_DATA, Item::Varint { bits }),
    };
    RepeatedField { number, item }
}
