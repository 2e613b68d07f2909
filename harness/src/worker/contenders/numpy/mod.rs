//! numpy's two formats, through `ndarray-npy`. Its users name each array and its element type in
//! their code, so reads take both from the manifest.

mod element;
mod npy;
mod npz;

pub(super) use npy::Npy;
pub(super) use npz::Npz;
