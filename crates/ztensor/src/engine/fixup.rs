//! Byte order and signs, changed in place.

use crate::Component;

pub(super) fn apply(component: &Component, values: &mut [u8]) {
    let Some(fixups) = component.recipe().map(|recipe| recipe.fixups) else {
        return;
    };
    let width = component.dtype.byte_size();
    // A cast has put the bytes in order.
    if fixups.big_endian && component.cast_from().is_none() {
        match width {
            2 => swap_bytes::<2>(values),
            4 => swap_bytes::<4>(values),
            _ => swap_bytes::<8>(values),
        }
    }
    // In a little-endian float the sign is the top bit of the last byte, and the imaginary part
    // is the second float of its pair.
    if fixups.negate {
        flip_signs(values, width);
    }
    if fixups.conjugate {
        flip_signs(values, 2 * width);
    }
}

fn swap_bytes<const WIDTH: usize>(values: &mut [u8]) {
    values
        .as_chunks_mut::<WIDTH>()
        .0
        .iter_mut()
        .for_each(|value| value.reverse());
}

fn flip_signs(values: &mut [u8], step: usize) {
    values
        .chunks_exact_mut(step)
        .for_each(|value| value[step - 1] ^= 0x80);
}
