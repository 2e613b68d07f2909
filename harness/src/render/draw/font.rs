//! Measuring and fitting text in DejaVu Sans, which is part of the binary.

use std::sync::LazyLock;

use ab_glyph::{Font as _, FontRef, PxScaleFont, ScaleFont as _};

use super::Colour;
use crate::text;

/// What an SVG asks its viewer for. Verdana is as wide as DejaVu, and the usual fallbacks narrower.
pub const FAMILY: &str = "DejaVu Sans, Verdana, sans-serif";

#[derive(Debug, Clone, Copy)]
pub struct Font {
    /// Pixels per em.
    pub size: f64,
    pub bold: bool,
    pub colour: Colour,
}

const SMALLEST: f64 = 9.0;
const INK: Colour = Colour(0x1c, 0x20, 0x24);
const MUTED: Colour = Colour(0x4a, 0x51, 0x59);

impl Font {
    pub const TITLE: Self = Self::new(19.0, true, INK);
    pub const SUBTITLE: Self = Self::new(13.0, false, MUTED);
    pub const HEADING: Self = Self::new(14.0, true, INK);
    pub const LABEL: Self = Self::new(12.0, false, INK);
    pub const NOTE: Self = Self::new(11.0, false, MUTED);
    pub const WARNING: Self = Self::new(12.0, true, Colour(0xa8, 0x24, 0x1c));
    pub const DETAIL: Self = Self::new(10.0, false, MUTED);

    /// Small print on a coloured ground.
    pub const INK_DETAIL: Self = Self::new(10.0, false, INK);

    const fn new(size: f64, bold: bool, colour: Colour) -> Self {
        Self { size, bold, colour }
    }

    pub fn line_height(self) -> f64 {
        (self.size * 1.4).round()
    }

    /// The typeface at `zoom` times this size.
    pub fn face(self, zoom: f64) -> PxScaleFont<&'static FontRef<'static>> {
        static FACES: LazyLock<[FontRef; 2]> = LazyLock::new(|| {
            [dejavu::sans::regular(), dejavu::sans::bold()]
                .map(|bytes| FontRef::try_from_slice(bytes).expect("the embedded font is valid"))
        });
        let face = &FACES[usize::from(self.bold)];
        let em = face.units_per_em().expect("the embedded font has a size");
        face.as_scaled((self.size * zoom) as f32 * face.height_unscaled() / em)
    }

    pub fn width(self, text: &str) -> f64 {
        let face = self.face(1.0);
        let advance = |c| match face.glyph_id(c) {
            // A viewer takes what DejaVu lacks from another font, at up to a full em.
            ab_glyph::GlyphId(0) => self.size,
            glyph => face.h_advance(glyph).into(),
        };
        text::visible(text).chars().map(advance).sum()
    }

    /// The width of the widest of `texts`.
    pub fn widest<'a>(self, texts: impl IntoIterator<Item = &'a String>) -> f64 {
        let widths = texts.into_iter().map(|text| self.width(text));
        widths.fold(0.0, f64::max).ceil()
    }

    /// This font, made smaller if `text` is wider than `width`, as far as it stays legible.
    pub fn shrunk_for(self, text: &str, width: f64) -> Self {
        let fitting = (self.size * width / self.width(text)).floor();
        let size = self.size.min(fitting.max(SMALLEST));
        Self { size, ..self }
    }

    /// `text`, cut short with an ellipsis if it is wider than `width`.
    pub fn fit(self, text: &str, width: f64) -> String {
        let text = text::visible(text);
        if self.width(&text) <= width {
            return text.into_owned();
        }
        format!("{}…", self.prefix(&text, width - self.width("…")))
    }

    /// Like [`Self::fit`], but keeps both ends, since similar names differ at either.
    pub fn fit_name(self, name: &str, width: f64) -> String {
        let name = text::visible(name);
        if self.width(&name) <= width {
            return name.into_owned();
        }
        let half = (width - self.width("…")) / 2.0;
        let reversed: String = name.chars().rev().collect();
        let end: String = self.prefix(&reversed, half).chars().rev().collect();
        format!("{}…{end}", self.prefix(&name, half))
    }

    /// `text` broken at spaces into lines no wider than `width`.
    pub fn wrap(self, text: &str, width: f64) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        let mut used = f64::INFINITY;
        for word in text.split(' ').map(|word| self.fit_name(word, width)) {
            used += self.width(" ") + self.width(&word);
            match lines.last_mut() {
                Some(line) if used <= width => line.extend([" ", &word]),
                _ => {
                    used = self.width(&word);
                    lines.push(word);
                }
            }
        }
        lines
    }

    /// `name` on two lines, if it is wider than `width` and has a space. It breaks before a bracket
    /// where it can.
    pub fn halves(self, name: &str, width: f64) -> Option<[String; 2]> {
        let fits = |text: &str| self.width(text) <= width;
        let breaks = name
            .match_indices(' ')
            .map(|(at, _)| (&name[..at], &name[at + 1..]));
        let (first, rest) = (breaks.filter(|(first, _)| !fits(name) && fits(first)))
            .max_by_key(|(_, rest)| rest.starts_with('(') && fits(rest))?;
        Some([first.to_owned(), self.fit_name(rest, width)])
    }

    fn prefix(self, text: &str, width: f64) -> &str {
        let mut used = 0.0;
        let overflow = text.char_indices().find(|(_, c)| {
            used += self.width(c.encode_utf8(&mut [0; 4]));
            used > width
        });
        &text[..overflow.map_or(text.len(), |(at, _)| at)]
    }
}
