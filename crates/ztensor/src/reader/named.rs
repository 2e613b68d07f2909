//! The trait and the per-format readers that programs written for upstream `ztensor` name.

use std::io::{Read, Seek};
use std::path::Path;

use crate::{Catalog, Error, FileFormat, Object, Reader, Result};

/// What every reader can do, for code that is generic over readers or holds a `dyn` one.
pub trait TensorReader {
    /// Every tensor, in stored order.
    fn tensors(&self) -> &Catalog;

    /// Reads a dense tensor's bytes.
    fn read_data(&self, name: &str) -> Result<Vec<u8>>;

    /// The tensors' names, sorted.
    fn keys(&self) -> Vec<&str> {
        self.tensors().sorted_keys()
    }

    /// What the file says about one tensor.
    fn get(&self, name: &str) -> Option<&Object> {
        self.tensors().get(name)
    }
}

impl<R: Read + Seek> TensorReader for Reader<R> {
    fn tensors(&self) -> &Catalog {
        Reader::tensors(self)
    }

    fn read_data(&self, name: &str) -> Result<Vec<u8>> {
        Reader::read_data(self, name)
    }
}

impl<T: TensorReader + ?Sized> TensorReader for Box<T> {
    fn tensors(&self) -> &Catalog {
        T::tensors(self)
    }

    fn read_data(&self, name: &str) -> Result<Vec<u8>> {
        T::read_data(self, name)
    }
}

/// Opens a file, a shard index or a model's folder, in any format.
///
/// This is [`Reader::open`] in a box, which also coerces to `Box<dyn TensorReader>`.
pub fn open(path: impl AsRef<Path>) -> Result<Box<Reader>> {
    Reader::open(path).map(Box::new)
}

#[cfg_attr(not(feature = "all-formats"), allow(dead_code))]
fn open_only(path: &Path, accepted: &[FileFormat]) -> Result<Reader> {
    let reader = Reader::open(path)?;
    if accepted.contains(&reader.file_format()) {
        return Ok(reader);
    }
    let input = crate::source::Files::default().open(reader.paths().next().unwrap_or(path));
    let found = input.and_then(|input| input.read_array::<8>(0, "its magic number"));
    Err(Error::InvalidMagicNumber {
        file: path.display().to_string(),
        found: found.map(Vec::from).unwrap_or_default(),
        looks_like: format!(
            "the format is {}, not {}",
            reader.file_format(),
            accepted[0]
        ),
    })
}

macro_rules! format_readers {
    ($($feature:literal, $name:ident, $what:literal, [$($format:ident),+];)*) => {$(
        #[doc = concat!("A [`Reader`] that only opens ", $what, ".")]
        #[cfg(feature = $feature)]
        #[derive(Debug)]
        pub struct $name(Reader);

        #[cfg(feature = $feature)]
        impl $name {
            /// Opens the model, and refuses any other format.
            pub fn open(path: impl AsRef<Path>) -> Result<Self> {
                open_only(path.as_ref(), &[$(FileFormat::$format),+]).map(Self)
            }
        }

        #[cfg(feature = $feature)]
        impl std::ops::Deref for $name {
            type Target = Reader;

            fn deref(&self) -> &Reader {
                &self.0
            }
        }

        #[cfg(feature = $feature)]
        impl TensorReader for $name {
            fn tensors(&self) -> &Catalog {
                self.0.tensors()
            }

            fn read_data(&self, name: &str) -> Result<Vec<u8>> {
                self.0.read_data(name)
            }
        }
    )*};
}

format_readers! {
    "safetensors", SafeTensorsReader, "safetensors", [SafeTensors];
    "pickle", PyTorchReader, "torch files and pickles", [Torch, Pickle];
    "gguf", GgufReader, "GGUF", [Gguf];
    "npz", NpzReader, "npz and npy", [Npz, Npy];
    "onnx", OnnxReader, "ONNX", [Onnx];
    "hdf5", Hdf5Reader, "HDF5", [Hdf5];
}
