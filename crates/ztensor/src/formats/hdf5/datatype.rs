//! Datatypes, as far as they are numbers. The convention for bool is h5py's.

use super::conventions::Conventions;
use super::cursor::{Cursor, width_for};
use super::dataspace::Dimensions;
use crate::fault::{Fault, Outcome};
use crate::{DType, ElementType, LogicalType};

const INTEGER: u8 = 0;
const FLOAT: u8 = 1;
const TIME: u8 = 2;
const STRING: u8 = 3;
const BIT_FIELD: u8 = 4;
const OPAQUE: u8 = 5;
const COMPOUND: u8 = 6;
const REFERENCE: u8 = 7;
const ENUM: u8 = 8;
const VARIABLE: u8 = 9;
const ARRAY: u8 = 10;
const COMPLEX: u8 = 11;

const RECORDS: &str = "it holds records";

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Number {
    pub(super) element: ElementType,
    pub(super) big_endian: bool,
}

pub(super) struct Datatype {
    pub(super) number: Number,
    /// The shape of one item, if items are arrays. These become the tensor's last axes.
    pub(super) item_shape: Dimensions,
    /// Bytes in one item.
    pub(super) size: u64,
}

pub(super) enum Text {
    Fixed { len: u64, space_padded: bool },
    Variable,
}

/// What every datatype starts with.
#[derive(Clone, Copy)]
struct Prefix {
    class: u8,
    version: u8,
    bits: u64,
    size: u64,
}

impl Prefix {
    fn read(message: &mut Cursor) -> Outcome<Self> {
        let first = message.u8()?;
        message.ensure(first >> 4 != 0)?;
        Ok(Self {
            class: first & 0x0F,
            version: first >> 4,
            bits: message.uint(3)?,
            size: message.uint(4)?,
        })
    }

    fn member_count(self) -> u64 {
        self.bits & 0xFFFF
    }

    fn name_alignment(self) -> usize {
        if self.version < 3 { 8 } else { 1 }
    }
}

impl Text {
    /// `None` for other types than strings.
    pub(super) fn read(mut message: Cursor) -> Outcome<Option<Self>> {
        let Prefix {
            class, bits, size, ..
        } = Prefix::read(&mut message)?;
        Ok(match (class, bits & 0x0F) {
            (STRING, padding) => Some(Self::Fixed {
                len: size,
                space_padded: padding == 2,
            }),
            (VARIABLE, 1) => Some(Self::Variable),
            _ => None,
        })
    }
}

impl Datatype {
    pub(super) fn read(mut message: Cursor, conventions: &Conventions) -> Outcome<Self> {
        let message = &mut message;
        let mut prefix = Prefix::read(message)?;
        let (size, mut item_shape) = (prefix.size, Dimensions::new());
        while prefix.class == ARRAY {
            let rank = usize::from(message.u8()?);
            message.skip_if(prefix.version < 3, 3)?;
            for _ in 0..rank {
                item_shape.push(message.uint(4)?);
            }
            message.skip_if(prefix.version < 3, 4 * rank)?;
            prefix = Prefix::read(message)?;
        }
        let number = match prefix.class {
            ENUM => enumeration(prefix, message)?,
            COMPOUND => compound(prefix, message, conventions.complex_parts())?,
            OPAQUE if prefix.size == 2 && conventions.opaque_is_bf16() => Number {
                element: DType::BF16.into(),
                big_endian: false,
            },
            // Both parts have one type, and are not in polar form.
            COMPLEX if prefix.bits & 7 == 1 => complex(real(Prefix::read(message)?, message)?)?,
            _ => real(prefix, message)?,
        };
        let item_len = item_shape
            .iter()
            .try_fold(number.element.bits() / 8, |len, &count| {
                len.checked_mul(count)
            });
        message.ensure(size > 0 && item_len == Some(size))?;
        Ok(Self {
            number,
            item_shape,
            size,
        })
    }
}

fn real(prefix: Prefix, message: &mut Cursor) -> Outcome<Number> {
    let reason = match prefix.class {
        INTEGER | BIT_FIELD | FLOAT => return integer_or_float(prefix, message),
        TIME => "it holds dates",
        STRING => "it holds strings",
        VARIABLE if prefix.bits & 0x0F == 1 => "it holds strings",
        VARIABLE => "it holds lists of varying length",
        OPAQUE => "it holds opaque bytes",
        REFERENCE => "it holds references",
        _ => "its datatype is not a known kind of number",
    };
    Err(Fault::unsupported(reason))
}

fn integer_or_float(
    Prefix {
        class, bits, size, ..
    }: Prefix,
    message: &mut Cursor,
) -> Outcome<Number> {
    let (first_bit, precision) = (message.uint(2)?, message.uint(2)?);
    let element = if class == FLOAT {
        float(bits, precision, message)?
    } else {
        integer(class == INTEGER && bits & 8 != 0, size)
    };
    let Some(element) = element.filter(|_| first_bit == 0 && precision == 8 * size) else {
        let kind = if class == FLOAT { "floats" } else { "integers" };
        return Err(Fault::unsupported(format_args!(
            "its {precision}-bit {kind} in {size} bytes have no matching type"
        )));
    };
    Ok(Number {
        element,
        big_endian: bits & 1 != 0,
    })
}

fn integer(signed: bool, size: u64) -> Option<ElementType> {
    let [unsigned_type, signed_type] = match size {
        1 => [DType::U8, DType::I8],
        2 => [DType::U16, DType::I16],
        4 => [DType::U32, DType::I32],
        8 => [DType::U64, DType::I64],
        _ => return None,
    };
    Some(if signed { signed_type } else { unsigned_type }.into())
}

fn float(bits: u64, precision: u64, message: &mut Cursor) -> Outcome<Option<ElementType>> {
    let (exponent_at, exponent) = (message.uint(1)?, message.uint(1)?);
    let (mantissa_at, mantissa) = (message.uint(1)?, message.uint(1)?);
    let element = match (exponent, mantissa, message.uint(4)?) {
        (11, 52, 1023) => DType::F64.into(),
        (8, 23, 127) => DType::F32.into(),
        (5, 10, 15) => DType::F16.into(),
        (8, 7, 127) => DType::BF16.into(),
        (4, 3, 7) => LogicalType::F8E4M3Fn.into(),
        (5, 2, 15) => LogicalType::F8E5M2.into(),
        _ => return Ok(None),
    };
    // Not in VAX order, with an implied leading 1, and laid out as sign, exponent, mantissa.
    let sign_at = bits >> 8 & 0xFF;
    let is_ieee = bits & 0x70 == 0x20
        && (mantissa_at, exponent_at, sign_at) == (0, mantissa, mantissa + exponent)
        && precision == sign_at + 1;
    Ok(is_ieee.then_some(element))
}

/// An enum is read as its integers, unless it is `FALSE = 0, TRUE = 1`.
fn enumeration(prefix: Prefix, message: &mut Cursor) -> Outcome<Number> {
    let base = real(Prefix::read(message)?, message)?;
    if prefix.member_count() != 2 || prefix.size != 1 {
        return Ok(base);
    }
    let alignment = prefix.name_alignment();
    Ok(
        match (
            message.c_string(alignment)?,
            message.c_string(alignment)?,
            message.take(2)?,
        ) {
            (b"FALSE", b"TRUE", [0, 1]) | (b"TRUE", b"FALSE", [1, 0]) => Number {
                element: DType::Bool.into(),
                ..base
            },
            _ => base,
        },
    )
}

/// The only record that is a number is a pair of floats with these `names`.
fn compound(prefix: Prefix, message: &mut Cursor, names: [&[u8]; 2]) -> Outcome<Number> {
    let mut member = |name: &[u8], offset: u64| {
        if prefix.member_count() != 2 || message.c_string(prefix.name_alignment())? != name {
            return Err(Fault::unsupported(RECORDS));
        }
        let found_offset = message.uint(if prefix.version < 3 {
            4
        } else {
            width_for(prefix.size)
        })?;
        let rank = if prefix.version == 1 {
            message.take(28)?[0]
        } else {
            0
        };
        let part = Prefix::read(message)?;
        if (found_offset, rank, part.class, 2 * part.size) != (offset, 0, FLOAT, prefix.size) {
            return Err(Fault::unsupported(RECORDS));
        }
        real(part, message)
    };
    match (member(names[0], 0)?, member(names[1], prefix.size / 2)?) {
        (real, imaginary) if real == imaginary => complex(real),
        _ => Err(Fault::unsupported(RECORDS)),
    }
}

fn complex(part: Number) -> Outcome<Number> {
    let logical = match part.element.dtype() {
        DType::F16 => LogicalType::Complex32,
        DType::F32 => LogicalType::Complex64,
        DType::F64 => LogicalType::Complex128,
        _ => {
            return Err(Fault::unsupported(format_args!(
                "it holds complex numbers of {}",
                part.element
            )));
        }
    };
    Ok(Number {
        element: logical.into(),
        ..part
    })
}
