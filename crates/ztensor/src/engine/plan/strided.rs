//! Copies a box of elements between two layouts.

use smallvec::SmallVec;

/// One axis of the box. Steps are in bytes.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) len: usize,
    pub(super) from_step: usize,
    pub(super) to_step: usize,
}

/// The steps, in bytes, of a row-major array.
pub(super) fn row_major_steps(shape: &[u64], width: usize) -> Vec<usize> {
    let mut steps = vec![width; shape.len()];
    for axis in (1..shape.len()).rev() {
        steps[axis - 1] = steps[axis] * shape[axis] as usize;
    }
    steps
}

/// Copies elements of `width` bytes. Both slices start at the box's first element.
pub(super) fn copy_box(axes: &[Axis], width: usize, from: &[u8], to: &mut [u8]) {
    let axes = SmallVec::from_slice(axes);
    match width {
        1 => copy_box_with(axes, from, to, &copy_fixed::<1>),
        2 => copy_box_with(axes, from, to, &copy_fixed::<2>),
        4 => copy_box_with(axes, from, to, &copy_fixed::<4>),
        8 => copy_box_with(axes, from, to, &copy_fixed::<8>),
        _ => copy_box_with(axes, from, to, &|from, to| {
            to[..width].copy_from_slice(&from[..width])
        }),
    }
}

/// `copy` gets slices that start at one element.
pub(super) fn copy_box_with(
    mut axes: SmallVec<[Axis; 4]>,
    from: &[u8],
    to: &mut [u8],
    copy: &impl Fn(&[u8], &mut [u8]),
) {
    // Writing in order is quicker than reading in order.
    axes.sort_by_key(|axis| std::cmp::Reverse(axis.to_step));
    copy_axes(&axes, from, to, copy);
}

fn copy_fixed<const WIDTH: usize>(from: &[u8], to: &mut [u8]) {
    to[..WIDTH].copy_from_slice(&from[..WIDTH]);
}

fn copy_axes(axes: &[Axis], from: &[u8], to: &mut [u8], copy: &impl Fn(&[u8], &mut [u8])) {
    /// Columns per pass, so that a transposition reuses the cache lines that it loads.
    const TILE: usize = 64;
    match axes {
        [] => copy(from, to),
        [only] => {
            for index in 0..only.len {
                copy(
                    &from[index * only.from_step..],
                    &mut to[index * only.to_step..],
                );
            }
        }
        [rows, columns] => {
            for first in (0..columns.len).step_by(TILE) {
                for row in 0..rows.len {
                    let (from, to) = (&from[row * rows.from_step..], &mut to[row * rows.to_step..]);
                    for column in first..columns.len.min(first + TILE) {
                        copy(
                            &from[column * columns.from_step..],
                            &mut to[column * columns.to_step..],
                        );
                    }
                }
            }
        }
        [outer, inner @ ..] => {
            for index in 0..outer.len {
                copy_axes(
                    inner,
                    &from[index * outer.from_step..],
                    &mut to[index * outer.to_step..],
                    copy,
                );
            }
        }
    }
}
