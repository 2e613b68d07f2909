//! Writing: a format lays out its header and offsets, and one pipeline streams, syncs and renames.

mod destination;
mod layout;
mod naming;
mod options;
mod original;
mod pipeline;
mod publish;
mod save;
mod sink;
mod sparse;
mod temporary;
mod tensor;
mod zt;

pub use options::WriteOptions;
pub use save::{BackgroundSave, Checkpoint, SaveOptions, Saved, release_snapshot_memory};
pub use sink::FileSink;
pub use tensor::NewTensor;
pub use zt::{AddBuilder, Writer, remove_tensors, replace_tensor};
