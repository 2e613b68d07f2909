//! Presents floating-point tensors in another type than they are stored in.

use super::Catalog;
use crate::codec::Cast;
use crate::{DType, Format};

impl Catalog {
    /// Leaves alone what only lies in floats, such as complex numbers and the scales of quantized groups.
    pub(crate) fn cast(&mut self, dtype: DType) {
        for object in &mut self.objects {
            let values = &mut object.components.0[0];
            let is_plain = values.logical.is_none() && values.foreign_type().is_none();
            let holds_values = matches!(
                object.format,
                Format::Dense | Format::SparseCsr | Format::SparseCoo
            );
            if holds_values && is_plain && Cast::supports(values.dtype) && values.dtype != dtype {
                let count = values.size / values.dtype.byte_size() as u64;
                values.size = count.saturating_mul(dtype.byte_size() as u64);
                values.rare().cast_from = Some(std::mem::replace(&mut values.dtype, dtype));
            }
        }
    }
}
