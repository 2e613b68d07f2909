//! A chart has few colours. With a palette, its PNG has a third of the bytes to compress.

use std::cmp::Reverse;
use std::collections::HashMap;

type Rgb = [u8; 3];

/// The palette of an RGB image that is `width` pixels wide, and each pixel's place in it. Beyond
/// the 256 most used colours, a pixel gets the nearest of them.
pub fn indexed(image: &[u8], width: usize) -> (Vec<u8>, Vec<u8>) {
    let lines = Vec::from_iter(image.chunks(3 * width));
    // Most lines repeat the one above.
    let lines = Vec::from_iter(
        lines
            .chunk_by(|a, b| a == b)
            .map(|same| (runs(same[0]), same.len())),
    );
    let mut uses: HashMap<Rgb, usize> = HashMap::new();
    for (runs, height) in &lines {
        for &(colour, length) in runs {
            *uses.entry(colour).or_default() += length * height;
        }
    }
    let mut palette = Vec::from_iter(uses.keys().copied());
    palette.sort_by_key(|colour| (Reverse(uses[colour]), *colour));
    palette.truncate(256);
    let nearest = |colour: Rgb| {
        let distance = |other: &Rgb| -> u32 {
            (0..3)
                .map(|it| u32::from(colour[it].abs_diff(other[it])).pow(2))
                .sum()
        };
        let places = (0..=u8::MAX).zip(&palette);
        places
            .min_by_key(|(_, other)| distance(other))
            .map_or(0, |(place, _)| place)
    };
    let places: HashMap<Rgb, u8> = uses.keys().map(|&it| (it, nearest(it))).collect();

    let mut pixels = Vec::with_capacity(image.len() / 3);
    for (runs, height) in lines {
        let start = pixels.len();
        for (colour, length) in runs {
            pixels.resize(pixels.len() + length, places[&colour]);
        }
        for _ in 1..height {
            pixels.extend_from_within(start..start + width);
        }
    }
    (palette.concat(), pixels)
}

/// Each stretch of one colour in `line`, with its length.
fn runs(line: &[u8]) -> Vec<(Rgb, usize)> {
    /// So many bytes are passed over at once where they only repeat the pixel before.
    const STRIDE: usize = 3 * 16;
    let (mut runs, mut start) = (Vec::new(), 0);
    while start < line.len() {
        let mut end = start + 3;
        for step in [STRIDE, 3] {
            while end + step <= line.len() && line[end..end + step] == line[end - 3..end + step - 3]
            {
                end += step;
            }
        }
        runs.push((
            [line[start], line[start + 1], line[start + 2]],
            (end - start) / 3,
        ));
        start = end;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(image: &[Rgb], width: usize) -> Vec<Rgb> {
        let (palette, pixels) = indexed(image.as_flattened(), width);
        let colour = |&place: &u8| palette.as_chunks().0[usize::from(place)];
        pixels.iter().map(colour).collect()
    }

    #[test]
    fn few_colours_stay_exact_and_the_rarest_of_too_many_take_the_nearest() {
        let mut image = vec![[9, 9, 9]; 200];
        (image[3], image[170]) = ([1, 2, 3], [9, 9, 8]);
        assert_eq!(round_trip(&image, 40), image);

        let mut image = Vec::from_iter((0..=255).flat_map(|grey| [[grey; 3]; 2]));
        image.push([100, 100, 101]);
        let shown = round_trip(&image, image.len());
        assert_eq!((&shown[..512], shown[512]), (&image[..512], [100; 3]));
    }
}
