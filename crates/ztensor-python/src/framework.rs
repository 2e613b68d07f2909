//! Turns arrays into a framework's own tensors, without a Python call for each of the usual ones.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::array::Array;

#[pyclass(frozen, module = "ztensor._native")]
pub(crate) struct Framework {
    import: Import,
    /// Takes an `Array` whose type the framework has to be told, or to unpack.
    from_array: Py<PyAny>,
}

enum Import {
    /// `ndarray(shape, dtype_of(element), buffer)`.
    Buffer {
        ndarray: Py<PyAny>,
        dtype_of: Py<PyAny>,
    },
    Dlpack(Py<PyAny>),
}

#[pymethods]
impl Framework {
    #[staticmethod]
    fn by_buffer(ndarray: Py<PyAny>, dtype_of: Py<PyAny>, from_array: Py<PyAny>) -> Self {
        let import = Import::Buffer { ndarray, dtype_of };
        Self { import, from_array }
    }

    #[staticmethod]
    fn by_dlpack(from_capsule: Py<PyAny>, from_array: Py<PyAny>) -> Self {
        let import = Import::Dlpack(from_capsule);
        Self { import, from_array }
    }
}

impl Framework {
    pub(crate) fn tensors<'py>(
        &self,
        py: Python<'py>,
        arrays: impl Iterator<Item = Array>,
    ) -> PyResult<Bound<'py, PyList>> {
        let (tensors, mut last_type) = (PyList::empty(py), None);
        for array in arrays {
            let element = array.layout.element;
            tensors.append(match &self.import {
                _ if !array.layout.is_ordinary() => self.from_array.bind(py).call1((array,)),
                Import::Dlpack(from_capsule) => from_capsule
                    .bind(py)
                    .call1((array.export()?.unversioned(py)?,)),
                Import::Buffer { ndarray, dtype_of } => {
                    let (_, dtype) = match last_type.take() {
                        Some(same @ (last, _)) if last == element => last_type.insert(same),
                        _ => last_type
                            .insert((element, dtype_of.bind(py).call1((element.as_str(),))?)),
                    };
                    let shape = PyTuple::new(py, array.layout.shape.iter())?;
                    ndarray.bind(py).call1((shape, &*dtype, array))
                }
            }?)?;
        }
        Ok(tensors)
    }
}
