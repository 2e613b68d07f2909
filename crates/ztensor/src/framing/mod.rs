//! Containers and serialisations that formats are built on.

pub(crate) mod cbor;
#[cfg(any(
    feature = "npz",
    feature = "pickle",
    feature = "zarr",
    feature = "flax"
))]
pub(crate) mod dtype_code;
pub(crate) mod json;
#[cfg(feature = "flax")]
pub(crate) mod msgpack;
#[cfg(feature = "pickle")]
pub(crate) mod pickle;
#[cfg(any(feature = "onnx", feature = "zarr", feature = "tensorflow"))]
pub(crate) mod protobuf;
#[cfg(any(
    feature = "npz",
    feature = "pickle",
    feature = "hdf5",
    feature = "zarr"
))]
pub(crate) mod zip;
