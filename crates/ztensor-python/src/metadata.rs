//! Metadata values, to and from Python's.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use ztensor::{Attributes, Value};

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
