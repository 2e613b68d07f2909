//! What Keras, MATLAB and netCDF say of a dataset's values in its attributes.

use crate::fault::{Fault, Outcome};
use crate::{Attributes, DType, Value};

const KERAS_TYPE: &str = "dtype";
const MATLAB_CLASS: &str = "MATLAB_class";
const MATLAB_EMPTY: &str = "MATLAB_empty";
const MATLAB_OBJECT: &str = "MATLAB_object_decode";
/// netCDF's stored values mean nothing without these, so they stay with the tensor.
const KEPT: &[&str] = &[
    "scale_factor",
    "add_offset",
    "_FillValue",
    "missing_value",
    "valid_min",
    "valid_max",
    "valid_range",
    "_Unsigned",
];

#[derive(Default)]
pub(super) struct Conventions(Attributes);

impl Conventions {
    /// Whether an attribute of this name is one of them.
    pub(super) fn includes(name: &[u8]) -> bool {
        let mut known = KEPT
            .iter()
            .chain(&[KERAS_TYPE, MATLAB_CLASS, MATLAB_EMPTY, MATLAB_OBJECT]);
        known.any(|known| known.as_bytes() == name)
    }

    pub(super) fn new(attributes: Vec<(String, Value)>) -> Self {
        // netCDF stores a single number as a list of one.
        let single = |(name, value)| match value {
            Value::Array(mut items) if items.len() == 1 => (name, items.remove(0)),
            other => (name, other),
        };
        Self(attributes.into_iter().map(single).collect())
    }

    pub(super) fn opaque_is_bf16(&self) -> bool {
        self.text(KERAS_TYPE) == Some("bfloat16")
    }

    /// The names of the two parts of a complex number, which are h5py's unless MATLAB wrote it.
    pub(super) fn complex_parts(&self) -> [&'static [u8]; 2] {
        match self.text(MATLAB_CLASS) {
            Some(_) => [b"real", b"imag"],
            None => [b"r", b"i"],
        }
    }

    /// The numbers that MATLAB stores for an object only locate it in a table of its own.
    pub(super) fn ensure_values(&self) -> Outcome<()> {
        if self.0.contains_key(MATLAB_OBJECT) {
            return Err(self.not_numbers("a"));
        }
        Ok(())
    }

    /// The type of an empty MATLAB matrix, whose dataset holds its sizes in place of values.
    pub(super) fn empty_matrix(&self) -> Outcome<Option<DType>> {
        let flag = self.0.get(MATLAB_EMPTY).and_then(Value::as_u64);
        if flag.unwrap_or(0) == 0 {
            return Ok(None);
        }
        Ok(Some(match self.text(MATLAB_CLASS).unwrap_or_default() {
            "double" => DType::F64,
            "single" => DType::F32,
            "int64" => DType::I64,
            "int32" => DType::I32,
            "int16" => DType::I16,
            "int8" => DType::I8,
            "uint64" => DType::U64,
            "uint32" => DType::U32,
            "uint16" | "char" => DType::U16,
            "uint8" | "logical" => DType::U8,
            _ => return Err(self.not_numbers("an empty")),
        }))
    }

    /// The attributes that belong to the tensor.
    pub(super) fn into_kept(mut self) -> Attributes {
        self.0.retain(|name, _| KEPT.contains(&name.as_str()));
        self.0
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    fn not_numbers(&self, article: &str) -> Fault {
        let class = self.text(MATLAB_CLASS).unwrap_or_default();
        Fault::unsupported(format_args!(
            "it is {article} MATLAB value of class {class:?}"
        ))
    }
}
