//! Element types: how values are stored, and what they mean.

use std::fmt;

/// Declares an enum with a text name and one more property for each variant.
macro_rules! named_enum {
    (
        $(#[$doc:meta])* $name:ident, $property:ty;
        $($variant:ident = $text:literal, $value:expr;)*
    ) => {
        $(#[$doc])*
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] $variant,)*
        }

        impl $name {
            /// The name that `.zt` files and `zt info` use.
            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The inverse of [`as_str`](Self::as_str).
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($text => Some(Self::$variant),)* _ => None }
            }

            const fn property(self) -> $property {
                match self { $(Self::$variant => $value,)* }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

named_enum! {
    /// How elements are stored.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    DType, usize;
    F64 = "f64", 8;
    F32 = "f32", 4;
    F16 = "f16", 2;
    BF16 = "bf16", 2;
    I64 = "i64", 8;
    I32 = "i32", 4;
    I16 = "i16", 2;
    I8 = "i8", 1;
    U64 = "u64", 8;
    U32 = "u32", 4;
    U16 = "u16", 2;
    U8 = "u8", 1;
    Bool = "bool", 1;
}

impl DType {
    /// Bytes in one element.
    pub const fn byte_size(self) -> usize {
        self.property()
    }
}

named_enum! {
    /// A type that Rust lacks, stored as elements of a [`DType`].
    ///
    /// Complex numbers are pairs, real part first. Types of under 8 bits are packed, low bits first.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    #[non_exhaustive]
    LogicalType, (DType, u64);
    F8E4M3Fn = "f8_e4m3fn", (DType::U8, 8);
    F8E5M2 = "f8_e5m2", (DType::U8, 8);
    F8E4M3Fnuz = "f8_e4m3fnuz", (DType::U8, 8);
    F8E5M2Fnuz = "f8_e5m2fnuz", (DType::U8, 8);
    F8E8M0 = "f8_e8m0", (DType::U8, 8);
    F6E2M3 = "f6_e2m3", (DType::U8, 6);
    F6E3M2 = "f6_e3m2", (DType::U8, 6);
    F4E2M1 = "f4_e2m1", (DType::U8, 4);
    I4 = "i4", (DType::U8, 4);
    U4 = "u4", (DType::U8, 4);
    I2 = "i2", (DType::U8, 2);
    U2 = "u2", (DType::U8, 2);
    Complex32 = "complex32", (DType::F16, 32);
    Complex64 = "complex64", (DType::F32, 64);
    Complex128 = "complex128", (DType::F64, 128);
}

/// A storage type with its logical type, if it has one. Either converts into this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ElementType {
    dtype: DType,
    logical: Option<LogicalType>,
}

impl ElementType {
    /// How the values are stored.
    pub const fn dtype(self) -> DType {
        self.dtype
    }

    /// What the stored values mean, where that is not the storage type itself.
    pub const fn logical(self) -> Option<LogicalType> {
        self.logical
    }

    /// The logical type's name, or else the storage type's.
    pub fn as_str(self) -> &'static str {
        self.logical
            .map_or(self.dtype.as_str(), LogicalType::as_str)
    }

    /// The inverse of [`as_str`](Self::as_str).
    pub fn from_name(name: &str) -> Option<Self> {
        let plain = DType::from_name(name).map(Self::from);
        plain.or_else(|| LogicalType::from_name(name).map(Self::from))
    }

    /// Bits in one logical element.
    pub fn bits(self) -> u64 {
        self.logical
            .map_or(8 * self.dtype.byte_size() as u64, |logical| {
                logical.property().1
            })
    }

    /// Bytes that `count` elements take, or `None` on overflow.
    pub fn byte_len(self, count: u64) -> Option<u64> {
        Some(count.checked_mul(self.bits())?.div_ceil(8))
    }
}

impl From<DType> for ElementType {
    fn from(dtype: DType) -> Self {
        Self {
            dtype,
            logical: None,
        }
    }
}

impl From<LogicalType> for ElementType {
    fn from(logical: LogicalType) -> Self {
        Self {
            dtype: logical.property().0,
            logical: Some(logical),
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
