//! What a tensor is, whatever file it came from.

mod dtype;
mod element;
mod format;
mod ggml;
mod shape;
mod state;
mod value;

pub use dtype::{DType, ElementType, LogicalType};
pub use element::TensorElement;
pub(crate) use element::{cast_elements, check_values, invalid_bool};
pub use format::Format;
pub(crate) use format::{DATA_ROLE, PACKED_FORMAT};
pub use ggml::GgmlType;
pub use shape::Shape;
pub(crate) use shape::element_count;
pub use state::{Instance, SkippedState, State, StateTensor, TensorKind};
pub(crate) use value::GgufTypes;
pub use value::{Attributes, Value};
