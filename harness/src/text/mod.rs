//! Turning values into text for people.
//!
//! Tensor names, model names and error messages come from outside. Each place they are written
//! to has one function here that keeps them from being read as anything but text.

mod decode;
mod escape;
mod number;
mod prose;
mod table;

pub use decode::decode;
pub use escape::{csv_cell, from_csv_cell, json, markdown, shell_word, visible};
pub use number::{bytes, figure, rough_time, seconds};
pub use prose::{COLUMNS, list, paragraph, slug};
pub use table::Table;
