//! Counts NaN and infinite values.

use anyhow::{Result, ensure};
use ztensor::{DType, ElementType, LogicalType, Object, Reader};

use crate::number::{self, Number};
use crate::terminal::count;

/// Reads the floating-point components of a tensor, and fails if any value is not finite. Returns
/// whether that was all of the tensor.
pub fn check(reader: &Reader, name: &str, object: &Object, file: &str) -> Result<bool> {
    let (mut nan, mut infinite, mut is_all) = (0, 0, true);
    for (role, component) in object.components.iter() {
        let element = component.element_type();
        if !can_be_infinite_or_nan(element) {
            is_all = false;
            continue;
        }
        reader.for_each_piece(name, role, |piece| {
            let [more_nan, more_infinite] = count_in(element, piece);
            (nan, infinite) = (nan + more_nan, infinite + more_infinite);
            Ok::<_, ztensor::Error>(())
        })?;
    }
    ensure!(
        nan + infinite == 0,
        "{file}: tensor {name:?} has {} and {}",
        count(nan, "NaN value"),
        count(infinite, "infinite value")
    );
    Ok(is_all)
}

fn can_be_infinite_or_nan(element: ElementType) -> bool {
    use LogicalType::*;
    number::is_float(element) && !matches!(element.logical(), Some(F6E2M3 | F6E3M2 | F4E2M1))
}

/// The parts of a complex value count one by one.
fn count_in(element: ElementType, bytes: &[u8]) -> [u64; 2] {
    macro_rules! by_exponent {
        ($bits:ty, $infinity:expr) => {{
            let magnitudes = || {
                let values = bytes.as_chunks().0.iter();
                values.map(|value| <$bits>::from_le_bytes(*value) & <$bits>::MAX >> 1)
            };
            // The largest alone is quick to find, and usually settles it.
            match magnitudes().fold(0, <$bits>::max) < $infinity {
                true => [0; 2],
                false => [
                    magnitudes().filter(|&it| it > $infinity).count() as u64,
                    magnitudes().filter(|&it| it == $infinity).count() as u64,
                ],
            }
        }};
    }
    match element.dtype() {
        DType::F64 => by_exponent!(u64, f64::INFINITY.to_bits()),
        DType::F32 => by_exponent!(u32, f32::INFINITY.to_bits()),
        DType::F16 => by_exponent!(u16, ztensor::half::f16::INFINITY.to_bits()),
        DType::BF16 => by_exponent!(u16, ztensor::half::bf16::INFINITY.to_bits()),
        _ => {
            let mut occurs = [0u64; 256];
            bytes
                .iter()
                .for_each(|&byte| occurs[usize::from(byte)] += 1);
            [f64::is_nan, f64::is_infinite].map(|is_counted| {
                let is_counted = |&byte: &u8| {
                    matches!(number::at(element, &[byte], 0), Number::Float(it, _) if is_counted(it))
                };
                let counted = (0..=u8::MAX).filter(is_counted);
                counted.map(|byte| occurs[usize::from(byte)]).sum()
            })
        }
    }
}
