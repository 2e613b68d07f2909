//! Metadata values, to and from Python's.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use ztensor::{Attributes, Checkpoint, Value};

/// More than any format takes. It stops a list that holds itself.
const MAX_DEPTH: usize = 256;

pub(crate) fn to_dict<'py>(py: Python<'py>, all: &Attributes) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (key, value) in all {
        dict.set_item(key, to_python(py, value)?)?;
    }
    Ok(dict)
}

fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    let is_key = |key: &Value| !matches!(key, Value::Array(_) | Value::Map(_) | Value::Tagged(..));
    match value {
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Int(int) => int.into_bound_py_any(py),
        Value::Float(float) => float.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::Array(items) => {
            let items = items.iter().map(|item| to_python(py, item));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Map(entries) => {
            let pairs =
                (entries.iter()).map(|(key, it)| Ok((to_python(py, key)?, to_python(py, it)?)));
            let pairs = pairs.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)?;
            match entries.iter().all(|(key, _)| is_key(key)) {
                true => Ok(PyDict::from_sequence(&pairs)?.into_any()),
                false => Ok(pairs),
            }
        }
        Value::Tagged(_, inner) => to_python(py, inner),
        _ => Ok(py.None().into_bound(py)),
    }
}

/// A copy in which the text that `safe_open` made of a value is that value again.
pub(crate) fn typed<'py>(dict: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
    let typed = PyDict::new(dict.py());
    for (key, value) in dict {
        typed.set_item(key, value.getattr_opt("typed_value")?.unwrap_or(value))?;
    }
    Ok(typed)
}

/// What a save is told about the whole model.
#[derive(Default)]
pub(crate) struct ModelMetadata {
    attributes: Option<Attributes>,
    gguf_types: Vec<(String, Vec<u8>)>,
}

impl ModelMetadata {
    pub(crate) fn new(dict: Option<&Bound<PyDict>>, file: &str) -> PyResult<Self> {
        let Some(dict) = dict else {
            return Ok(Self::default());
        };
        let (attributes, mut gguf_types) = (Some(from_dict(Some(dict), file)?), Vec::new());
        for (key, value) in dict {
            if let Some(types) = gguf_type(&value)? {
                gguf_types.push((key.extract()?, types));
            }
        }
        Ok(Self {
            attributes,
            gguf_types,
        })
    }

    pub(crate) fn apply_to(&self, model: &mut Checkpoint) {
        if let Some(attributes) = &self.attributes {
            model.declare_attributes();
            model.attributes_mut().clone_from(attributes);
        }
        for (key, types) in &self.gguf_types {
            model.set_gguf_type(key, types);
        }
    }
}

/// The type that a value was read with, or that numpy gives it. `int64` and `float64` are what
/// numpy takes unasked, so they count as Python's numbers do.
fn gguf_type(value: &Bound<PyAny>) -> PyResult<Option<Vec<u8>>> {
    /// In the order of GGUF's numbers.
    const TYPES: [&str; 11] = [
        "uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "bool", "", "", "uint64",
    ];
    const ARRAY: u8 = 9;
    if let Some(types) = value.getattr_opt("gguf_type")? {
        return types.extract();
    }
    let Some(dtype) = value.getattr_opt("dtype")? else {
        return Ok(None);
    };
    let name = dtype.str()?;
    let Some(number) = TYPES.iter().position(|it| name == *it) else {
        return Ok(None);
    };
    Ok(match value.getattr("ndim")?.extract()? {
        0 => Some(vec![number as u8]),
        1 => Some(vec![ARRAY, number as u8]),
        _ => None,
    })
}

/// `place` names the file, and the tensor if the metadata is a tensor's.
pub(crate) fn from_dict(dict: Option<&Bound<PyDict>>, place: &str) -> PyResult<Attributes> {
    let entries = dict.into_iter().flatten().map(|(key, value)| {
        let entry = (key.extract()).and_then(|key| Ok((key, from_python(&value, 0)?)));
        entry.map_err(|error: PyErr| {
            let cause = error.value(key.py());
            PyTypeError::new_err(format!(
                "{place}: metadata {key:?} cannot be saved: {cause}"
            ))
        })
    });
    entries.collect()
}

fn from_python(value: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    if depth > MAX_DEPTH {
        return Err(PyTypeError::new_err("it is nested too deeply"));
    }
    let inner = |item: &Bound<PyAny>| from_python(item, depth + 1);
    Ok(if value.is_none() {
        Value::Null
    } else if value.is_instance_of::<PyBool>() {
        Value::Bool(value.extract()?)
    } else if value.is_instance_of::<PyInt>() {
        Value::Int(value.extract()?)
    } else if value.is_instance_of::<PyFloat>() {
        Value::Float(value.extract()?)
    } else if value.is_instance_of::<PyString>() {
        Value::Text(value.extract()?)
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Value::Bytes(bytes.as_bytes().to_owned())
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        let items = value.try_iter()?.map(|item| inner(&item?));
        Value::Array(items.collect::<PyResult<_>>()?)
    } else if let Ok(dict) = value.cast::<PyDict>() {
        let entries = dict.iter().map(|(key, it)| Ok((inner(&key)?, inner(&it)?)));
        Value::Map(entries.collect::<PyResult<_>>()?)
    } else if value.hasattr("tolist")? {
        // numpy's scalars and arrays.
        inner(&value.call_method0("tolist")?)?
    } else {
        let kind = value.get_type().name()?;
        return Err(PyTypeError::new_err(format!("no format holds a {kind}")));
    })
}
