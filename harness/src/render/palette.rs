//! One name and one colour for each file format, whichever library reads it.

use super::draw::Colour;
use crate::analysis::select::is_ceiling;
use crate::model::Row;

/// Paul Tol's "muted" scheme, which stays distinct under the common kinds of colour blindness.
const FORMATS: [(&str, &str, Colour); 10] = [
    ("safetensors", "safetensors", Colour(0xdd, 0xcc, 0x77)),
    ("zt", ".zt", Colour(0x44, 0xaa, 0x99)),
    ("pickle", "pickle", Colour(0xaa, 0x44, 0x99)),
    ("torch", "PyTorch", Colour(0xcc, 0x66, 0x77)),
    ("hdf5", "HDF5", Colour(0x33, 0x22, 0x88)),
    ("gguf", "GGUF", Colour(0x99, 0x99, 0x33)),
    ("npz", ".npz", Colour(0x88, 0xcc, 0xee)),
    ("npy", ".npy", Colour(0x88, 0xcc, 0xee)),
    ("onnx", "ONNX", Colour(0x88, 0x22, 0x55)),
    ("zarr", "Zarr", Colour(0x11, 0x77, 0x33)),
];
const NO_FORMAT: Colour = Colour(0xb4, 0xb4, 0xb4);
const OTHER: Colour = Colour(0x70, 0x70, 0x70);

/// For the rows that stand out, and for those beside them.
pub const ACCENT: Colour = Colour(0x2b, 0x7b, 0xd6);
pub const PLAIN: Colour = Colour(0xa3, 0xab, 0xb5);
pub const SLOWER: Colour = Colour(0xcc, 0x33, 0x11);
pub const FASTER: Colour = Colour(0x00, 0x99, 0x88);

pub fn colour(row: &Row) -> Colour {
    if is_ceiling(row) {
        return NO_FORMAT;
    }
    let known = FORMATS.iter().find(|it| it.0 == row.profile.format());
    known.map_or(OTHER, |it| it.2)
}

/// `format` as its makers spell it.
pub fn format_name(format: &str) -> &str {
    let known = FORMATS.iter().find(|it| it.0 == format);
    known.map_or(format, |it| it.1)
}
