//! The words of the benchmark, as types.

mod dtype;
mod names;
mod tensor;

pub use dtype::Dtype;
pub use names::{Backend, Cache, Distribution, Mode, Role, Scenario, Status, Style, unknown};
pub use tensor::{BlockRead, Digest, Manifest, RealType, Slice, SpooledTensor};
