//! How much of a model each type holds.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ztensor::Reader;

#[derive(Clone, Copy, Default)]
pub struct Share {
    pub tensors: u64,
    pub parameters: u64,
    /// Once read.
    pub bytes: u64,
}

impl Share {
    pub fn plus(self, other: Self) -> Self {
        Self {
            tensors: self.tensors + other.tensors,
            parameters: self.parameters.saturating_add(other.parameters),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

/// The types by name, largest first.
pub fn shares(reader: &Reader) -> Vec<(&str, Share)> {
    let mut shares = BTreeMap::<_, Share>::new();
    for (_, object) in reader.tensors().iter() {
        let share = shares.entry(object.type_name()).or_default();
        *share = share.plus(Share {
            tensors: 1,
            parameters: object.element_count(),
            bytes: object.byte_len(),
        });
    }
    let mut shares = Vec::from_iter(shares);
    shares.sort_by_key(|(_, share)| Reverse(share.bytes));
    shares
}
