//! numpy's own formats: one array in a `.npy` file, or a zip of such files.

mod header;
pub(super) mod npy;
pub(super) mod npz;
