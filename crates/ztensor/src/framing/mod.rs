//! Containers and serialisations that formats are built on.

pub(crate) mod cbor;
#[cfg(any(feature = "npz", feature = "pickle"))]
pub(crate) mod dtype_code;
#[cfg(feature = "pickle")]
pub(crate) mod pickle;
#[cfg(feature = "onnx")]
pub(crate) mod protobuf;
#[cfg(any(feature = "npz", feature = "pickle"))]
pub(crate) mod zip;
