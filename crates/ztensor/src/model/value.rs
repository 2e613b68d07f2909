//! Metadata of files and tensors.

use std::collections::BTreeMap;

/// Metadata by key.
pub type Attributes = BTreeMap<String, Value>;

/// The widths that [`Value`] does not keep. Each key that came from a GGUF file is listed in stored
/// order, with the numbers of the types that the file names for it: the value's, and then that of
/// the items of each array.
pub(crate) type GgufTypes = Vec<(String, Vec<u8>)>;

/// One metadata value. It holds whatever CBOR, JSON and GGUF can.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Null,
    /// True or false.
    Bool(bool),
    /// An integer. `.zt` holds those from −2⁶⁴ to 2⁶⁴ − 1.
    Int(i128),
    /// A floating-point number.
    Float(f64),
    /// Text.
    Text(String),
    /// Bytes that are not text.
    Bytes(Vec<u8>),
    /// A list.
    Array(Vec<Value>),
    /// Keys and values, in stored order.
    Map(Vec<(Value, Value)>),
    /// A value under a CBOR tag.
    Tagged(u64, Box<Value>),
}

impl Value {
    /// The text, if this is text.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The integer, if this is one that fits.
    pub fn as_u64(&self) -> Option<u64> {
        match self {
            Self::Int(int) => u64::try_from(*int).ok(),
            _ => None,
        }
    }
}

macro_rules! values_from {
    ($($variant:ident: $($from:ty),*;)*) => {$($(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

values_from! {
    Bool: bool;
    Int: i8, i16, i32, i64, u8, u16, u32, u64;
    Float: f32, f64;
    Text: &str, String;
    Array: Vec<Value>;
}
