//! Painting a canvas with plotters.

use std::collections::HashMap;

use ab_glyph::ScaleFont as _;
use anyhow::{Result, anyhow};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::canvas::{Anchor, Canvas, Colour, Mark, Position, Text};
use super::font::FAMILY;
use super::pixels::indexed;

/// PNG pixels per canvas pixel, for dense screens.
const PNG_ZOOM: f64 = 2.0;
/// The levels of opacity at the edge of a letter, few enough to fit a PNG's palette.
const SHADES: f32 = 12.0;

impl Canvas {
    /// The drawing as an SVG document.
    pub fn svg(&self) -> Result<String> {
        let mut svg = String::new();
        let mut backend = SVGBackend::with_string(&mut svg, self.pixels(1.0));
        self.paint(&mut backend, 1.0, svg_text)?;
        drop(backend);
        Ok(svg)
    }

    /// The drawing as a PNG file.
    pub fn png(&self) -> Result<Vec<u8>> {
        let (width, height) = self.pixels(PNG_ZOOM);
        let mut pixels = vec![0; 3 * width as usize * height as usize];
        let mut backend = BitMapBackend::with_buffer(&mut pixels, (width, height));
        let mut glyphs = Glyphs::default();
        self.paint(&mut backend, PNG_ZOOM, |backend, text| {
            glyphs.draw(backend, text)
        })?;
        drop(backend);

        let (palette, pixels) = indexed(&pixels, width as usize);
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, width, height);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(palette);
        // Published charts live in git, so they are worth compressing well; but that takes
        // seconds for each chart in an unoptimised build.
        encoder.set_compression(if cfg!(debug_assertions) {
            png::Compression::Fast
        } else {
            png::Compression::Default
        });
        // Flat colour and repeated letters compress best unfiltered.
        encoder.set_filter(png::FilterType::NoFilter);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        writer.finish()?;
        Ok(file)
    }

    fn pixels(&self, zoom: f64) -> (u32, u32) {
        ((self.size.0 * zoom) as u32, (self.size.1 * zoom) as u32)
    }

    fn paint<B: DrawingBackend>(
        &self,
        backend: &mut B,
        zoom: f64,
        mut draw_text: impl FnMut(&mut B, &Text) -> Result<()>,
    ) -> Result<()> {
        let pixel = |(x, y): Position| ((x * zoom).round() as i32, (y * zoom).round() as i32);
        let background = Mark::Rectangle((0.0, 0.0), self.size, Colour::WHITE);
        for mark in std::iter::once(&background).chain(&self.marks) {
            let painted = match *mark {
                Mark::Rectangle(from, to, colour) => {
                    backend.draw_rect(pixel(from), pixel(to), &rgb(colour).filled(), true)
                }
                Mark::Line(from, to, width, colour) => {
                    let stroke = rgb(colour).stroke_width((width * zoom) as u32);
                    backend.draw_line(pixel(from), pixel(to), &stroke)
                }
                Mark::Dot(at, radius, colour) => {
                    let radius = (radius * zoom) as u32;
                    backend.draw_circle(pixel(at), radius, &rgb(colour).filled(), true)
                }
                Mark::Text(ref text) => {
                    draw_text(backend, text)?;
                    continue;
                }
            };
            painted.map_err(describe)?;
        }
        backend.present().map_err(describe)
    }
}

fn rgb(Colour(red, green, blue): Colour) -> RGBColor {
    RGBColor(red, green, blue)
}

fn describe(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{error}")
}

fn svg_text(backend: &mut SVGBackend, text: &Text) -> Result<()> {
    /// plotters divides a font's size by this.
    const SIZE_PER_EM: f64 = 1.24;
    let weight = if text.font.bold {
        FontStyle::Bold
    } else {
        FontStyle::Normal
    };
    let anchor = match text.anchor {
        Anchor::Left => HPos::Left,
        Anchor::Centre => HPos::Center,
        Anchor::Right => HPos::Right,
    };
    let style = FontDesc::new(FAMILY.into(), text.font.size * SIZE_PER_EM, weight)
        .color(&rgb(text.font.colour))
        .pos(Pos::new(anchor, VPos::Center));
    let at = (text.at.0.round() as i32, text.at.1.round() as i32);
    backend.draw_text(&text.text, &style, at).map_err(describe)
}

/// The inked pixels of a glyph, from its origin, with their opacity.
type Ink = Vec<(i32, i32, f32)>;

/// Bitmap text. plotters' own drops each glyph's side bearing, which spaces letters unevenly.
#[derive(Default)]
struct Glyphs(HashMap<(char, u64, bool), Ink>);

impl Glyphs {
    fn draw(&mut self, backend: &mut BitMapBackend, text: &Text) -> Result<()> {
        /// Half of DejaVu's x-height: where the SVG puts the baseline too.
        const BASELINE_EM: f64 = 0.27;
        let Text { font, at, .. } = *text;
        let face = font.face(PNG_ZOOM);
        let mut colour = rgb(font.colour).to_backend_color();
        let mut pen = text.left() * PNG_ZOOM;
        let baseline = ((at.1 + BASELINE_EM * font.size) * PNG_ZOOM).round() as i32;
        for c in text.text.chars() {
            let key = (c, font.size.to_bits(), font.bold);
            let ink = self.0.entry(key).or_insert_with(|| {
                let mut ink = Ink::new();
                if let Some(outline) = face.outline_glyph(face.scaled_glyph(c)) {
                    let corner = outline.px_bounds().min;
                    let (left, top) = (corner.x as i32, corner.y as i32);
                    outline.draw(|x, y, alpha| ink.push((left + x as i32, top + y as i32, alpha)));
                }
                ink.retain(|&(_, _, alpha)| alpha > 0.02);
                ink
            });
            let origin = pen.round() as i32;
            for &(x, y, alpha) in ink.iter() {
                colour.alpha = ((alpha.min(1.0) * SHADES).round() / SHADES).into();
                let at = (origin + x, baseline + y);
                backend.draw_pixel(at, colour).map_err(describe)?;
            }
            pen += f64::from(face.h_advance(face.glyph_id(c)));
        }
        Ok(())
    }
}
