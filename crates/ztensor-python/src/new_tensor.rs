//! A tensor that Python hands over to be saved.

use std::io::{self, Write};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyDict;
use ztensor::{Attributes, Checksum, Compression, ElementType, Format, NewTensor};

use crate::array::Memory;
use crate::error::InvalidArgumentError;
use crate::metadata;

const DEFAULT_ZSTD_LEVEL: i32 = 3;

/// `_saving.Entry`: the name, the shape, the format, the components and the attributes.
pub(crate) type RawEntry<'py> = (
    PyBackedStr,
    Vec<u64>,
    PyBackedStr,
    Vec<RawPart<'py>>,
    Option<Bound<'py, PyDict>>,
);
/// `_saving.Part`: the role, the storage type, the logical type and the data.
type RawPart<'py> = (PyBackedStr, PyBackedStr, Option<String>, Bound<'py, PyAny>);

/// It can be used without the GIL.
pub(crate) struct Entry {
    name: PyBackedStr,
    shape: Vec<u64>,
    format: Format,
    parts: Vec<Part>,
    attributes: Attributes,
}

struct Part {
    role: PyBackedStr,
    element: ElementType,
    foreign_type: Option<String>,
    data: Data,
}

enum Data {
    Memory(Memory),
    /// A function that gives the bytes of a dense tensor as buffers, one after the other.
    Pieces(Py<PyAny>),
}

impl Entry {
    pub(crate) fn new(raw: RawEntry, file: &str) -> PyResult<Self> {
        let (name, shape, format, parts, attributes) = raw;
        let place = || format!("{file}: tensor {:?}", &*name);
        let parts = parts.into_iter().map(|(role, dtype, logical, data)| {
            let known = logical.as_deref().and_then(ElementType::from_name);
            let storage = ElementType::from_name(&dtype);
            let element = known.or(storage);
            let element = element.filter(|it| storage == Some(it.dtype().into()));
            let element = element.ok_or_else(|| {
                let (place, logical) = (place(), logical.as_deref().unwrap_or("it"));
                InvalidArgumentError::new_err(format!(
                    "{place}: {logical} is not stored as {dtype}"
                ))
            })?;
            Ok(Part {
                role,
                element,
                foreign_type: logical.filter(|_| known.is_none()),
                data: match data.is_callable() {
                    true => Data::Pieces(data.unbind()),
                    false => Data::Memory(data.extract()?),
                },
            })
        });
        Ok(Self {
            parts: parts.collect::<PyResult<_>>()?,
            attributes: match attributes {
                Some(attributes) => metadata::from_dict(Some(&attributes), &place())?,
                None => Attributes::new(),
            },
            format: Format::from_name(&format),
            name,
            shape,
        })
    }

    /// About how many bytes it has.
    pub(crate) fn byte_len(&self) -> u64 {
        let sizes = self.parts.iter().map(|part| match &part.data {
            Data::Memory(memory) => memory.bytes().len() as u64,
            Data::Pieces(_) => (self.shape.iter())
                .fold(part.element.bits().div_ceil(8), |all, &len| {
                    all.saturating_mul(len)
                }),
        });
        sizes.fold(0, u64::saturating_add)
    }

    pub(crate) fn tensor(&self) -> NewTensor<'_> {
        let mut tensor = NewTensor::object(&*self.name, &self.shape, self.format.clone());
        for part in &self.parts {
            tensor = match &part.data {
                Data::Memory(memory) => {
                    tensor.component_bytes(&*part.role, part.element, memory.bytes())
                }
                Data::Pieces(pieces) => {
                    NewTensor::from_fn(&*self.name, &self.shape, part.element, |out| {
                        write_pieces(pieces, out)
                    })
                }
            };
            if let Some(name) = &part.foreign_type {
                tensor = tensor.foreign_type(name);
            }
        }
        (self.attributes.iter()).fold(tensor, |tensor, (key, value)| {
            tensor.attribute(key, value.clone())
        })
    }
}

/// The GIL is held to get each piece, and not to write it.
fn write_pieces(function: &Py<PyAny>, out: &mut dyn Write) -> io::Result<()> {
    let pieces = attached(|py| Ok(function.bind(py).call0()?.try_iter()?.unbind()))?;
    let next = |py: Python| {
        let piece = pieces.bind(py).clone().next();
        piece.map(|piece| piece?.extract::<Memory>()).transpose()
    };
    while let Some(piece) = attached(next)? {
        out.write_all(piece.bytes())?;
    }
    Ok(())
}

pub(crate) fn attached<T>(work: impl FnOnce(Python) -> PyResult<T>) -> io::Result<T> {
    let outcome = Python::try_attach(|py| {
        let guard = StayOnExit;
        let outcome = work(py);
        std::mem::forget(guard);
        outcome
    });
    (outcome.ok_or_else(|| io::Error::other("Python is shutting down"))?).map_err(io::Error::other)
}

/// `None`, a flag, a level of zstd, or `"planes"`.
pub(crate) fn compression(choice: &Bound<PyAny>) -> PyResult<Compression> {
    if let Ok(flag) = choice.extract::<Option<bool>>() {
        return Ok(match flag {
            Some(true) => Compression::Zstd(DEFAULT_ZSTD_LEVEL),
            _ => Compression::Raw,
        });
    }
    match choice.extract() {
        Ok(..=0) => Ok(Compression::Raw),
        Ok(level) => Ok(Compression::Zstd(level)),
        Err(_) if choice.eq("planes")? => Ok(Compression::Planes),
        Err(_) => Err(PyTypeError::new_err(format!(
            "compression is a bool, a level of zstd or 'planes', not {choice:?}"
        ))),
    }
}

pub(crate) fn checksum(name: &str) -> PyResult<Checksum> {
    match &*name.to_ascii_lowercase() {
        "none" | "" => Ok(Checksum::None),
        "crc32c" => Ok(Checksum::Crc32c),
        "sha256" => Ok(Checksum::Sha256),
        _ => Err(InvalidArgumentError::new_err(format!(
            "a checksum is 'none', 'crc32c' or 'sha256', not '{name}'"
        ))),
    }
}

/// An interpreter that is shutting down ends a daemon thread by unwinding it, without the GIL.
/// Detaching on the way out would abort the process, so the thread stays here instead.
struct StayOnExit;

impl Drop for StayOnExit {
    fn drop(&mut self) {
        while !std::thread::panicking() {
            std::thread::park();
        }
    }
}
