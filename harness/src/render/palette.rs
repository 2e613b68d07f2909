//! One colour for each file format, whichever library reads it.

use super::draw::Colour;
use crate::model::Row;

/// Paul Tol's "muted" scheme, which stays distinct under the common kinds of colour blindness.
/// A contender belongs to the first format that its name mentions.
const FORMATS: [(&[&str], Colour); 9] = [
    (&["safetensors"], Colour(0xdd, 0xcc, 0x77)),
    (&["ztensor", "upstream"], Colour(0x44, 0xaa, 0x99)),
    (&["pickle"], Colour(0xaa, 0x44, 0x99)),
    (&["torch"], Colour(0xcc, 0x66, 0x77)),
    (&["hdf5", "h5py"], Colour(0x33, 0x22, 0x88)),
    (&["gguf"], Colour(0x99, 0x99, 0x33)),
    (&["npz", "npy"], Colour(0x88, 0xcc, 0xee)),
    (&["onnx"], Colour(0x88, 0x22, 0x55)),
    (&["zarr", "tensorstore"], Colour(0x11, 0x77, 0x33)),
];
const NO_FORMAT: Colour = Colour(0xb4, 0xb4, 0xb4);
const OTHER: Colour = Colour(0x70, 0x70, 0x70);

pub const KEY: &str = "Colours mark the file format, whichever library reads or writes it.";

pub fn colour(row: &Row) -> Colour {
    let writer = match row.profile.file_of.as_str() {
        "" => &row.contender.name,
        other => other,
    };
    if writer == "raw" {
        return NO_FORMAT;
    }
    (FORMATS.iter())
        .find(|(words, _)| words.iter().any(|word| writer.contains(word)))
        .map_or(OTHER, |&(_, colour)| colour)
}
