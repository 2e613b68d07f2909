//! Tied weights: tensors that an open model stores once, under several names.

use hashbrown::HashMap;

use super::Checkpoint;
use crate::catalog::Arrangement;
use crate::writer::NewTensor;
use crate::writer::tensor::Data;

impl Checkpoint<'_> {
    /// For each tensor that is copied from the same stored values as an earlier one, the position of
    /// the first. Tensors in memory are never compared, and are written as they are given.
    pub(in crate::writer) fn ties(&self) -> HashMap<usize, usize> {
        let mut first = HashMap::new();
        let tied = self.tensors.iter().enumerate().filter_map(|(at, tensor)| {
            let first = *first.entry(stored_values(tensor)?).or_insert(at);
            (first != at).then_some((at, first))
        });
        tied.collect()
    }
}

/// Equal only for tensors with the same bytes.
fn stored_values<'t>(tensor: &'t NewTensor) -> Option<impl Eq + std::hash::Hash + use<'t>> {
    let [Data::Stored(origin, part)] = tensor.data[..] else {
        return None;
    };
    let data = origin.engine().component(part);
    let steps = match data.recipe() {
        None => String::new(),
        Some(recipe) => match recipe.arrangement {
            Arrangement::RowMajor | Arrangement::Strided(_) => format!("{recipe:?}"),
            _ => return None,
        },
    };
    let model = std::ptr::from_ref(origin).addr();
    let place = (model, data.extent.file, data.extent.offset, data.extent.len);
    let kind = (
        data.type_name(),
        data.cast_from(),
        data.encoding.as_str(),
        data.size,
    );
    (data.size > 0).then_some((place, kind, tensor.header.shape.as_slice(), steps))
}
