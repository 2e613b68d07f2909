//! The kinds of chart, which know nothing about benchmarks.
//!
//! A [`Chart`] is measured and laid out once, as marks on a canvas, and plotters paints the same
//! marks as SVG and as PNG. Text is measured before it is placed, so nothing overlaps or is clipped
//! whatever the names and however many rows there are.

mod axis;
mod bars;
mod canvas;
mod chart;
mod font;
mod heat;
mod lines;
mod paint;
mod pixels;
mod scatter;

pub use bars::{Bar, Bars, Reference};
pub use canvas::Colour;
pub use chart::{Chart, NARROW, Panel, WIDE};
pub use heat::{Heat, Tile};
pub use lines::{Lines, Series};
pub use scatter::{Point, Scatter};
