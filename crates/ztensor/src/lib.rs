//! Reads the common tensor file formats through one API, and writes `.zt`, safetensors, GGUF and npz.
//!
//! | To | Start from |
//! |---|---|
//! | Open a file, a shard index or a model's folder, in any format | [`Reader::open`] |
//! | Load a whole model | [`Reader::load_all`] |
//! | Load many tensors or slices, and own each by itself | [`Reader::request`] |
//! | Use a file's bytes without a copy | [`Reader::view`], [`Reader::private_view`] |
//! | Read from somewhere other than a disk | [`Source`] |
//! | Watch or cancel the work | [`Progress`] |
//! | Save or convert a whole model | [`Checkpoint`], [`SaveOptions`] |
//! | Write `.zt` one tensor at a time | [`Writer`] |
//!
//! The repository's `docs/library/` is the manual.

#![deny(missing_docs)]
// The catalog offers every format the same tools, and a build without some formats leaves some unused.
#![cfg_attr(not(feature = "all-formats"), allow(dead_code, unused_imports))]

#[cfg(target_endian = "big")]
compile_error!(
    "ztensor hands out little-endian bytes as values, so it needs a little-endian target"
);

mod catalog;
mod codec;
mod engine;
mod error;
mod fault;
mod formats;
mod framing;
mod limits;
mod model;
mod platform;
mod progress;
mod reader;
mod source;
mod writer;

pub use catalog::{Catalog, Component, Components, Object, Skipped};
pub use codec::{Checksum, Compression};
pub use engine::IoMode;
pub use error::{Error, Result};
pub use formats::FileFormat;
pub use half;
pub use limits::Limits;
pub use model::{
    Attributes, DType, ElementType, Format, GgmlType, LogicalType, Shape, TensorElement, Value,
};
pub use model::{Instance, SkippedState, State, StateTensor, TensorKind};
pub use progress::{Counters, Progress};
pub use reader::*;
pub use source::{Source, SourceEntry, SourceFile, display_name, is_url, without_secrets};
pub use writer::*;

/// Runs the manual's examples. It lies outside the crate, so nothing but its doctests may need it.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/library/rust.md")]
mod manual {}
