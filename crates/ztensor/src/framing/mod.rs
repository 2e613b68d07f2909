//! Containers and serialisations that formats are built on.

pub(crate) mod cbor;
#[cfg(feature = "onnx")]
pub(crate) mod protobuf;
