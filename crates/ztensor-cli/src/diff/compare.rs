//! Compares the values of two tensors.

use anyhow::Result;
use indicatif::ProgressBar;
use ztensor::{Component, ElementType, Format, Object};

use super::number;
use super::stream::Stream;

/// Items compared at a time. A multiple of 8, so that packed values end on a byte.
const STEP: u64 = 8 << 10;

#[derive(Clone, Copy)]
pub struct Values {
    pub count: u64,
    pub differing: u64,
    /// The largest absolute difference: NaN where only one side is. `None` if some that differ are
    /// not numbers that we decode.
    pub largest: Option<f64>,
    /// What was counted.
    pub unit: &'static str,
}

/// What a component is a run of.
#[derive(Clone, Copy, PartialEq)]
enum Item<'a> {
    Number(ElementType),
    /// Quantized blocks, or values of an unknown type, which are equal only as bytes.
    Opaque {
        type_name: &'a str,
        bytes: u64,
    },
}

impl<'a> Item<'a> {
    fn of(object: &'a Object, role: &str, component: &'a Component) -> Self {
        let (type_name, element) = (component.type_name(), component.element_type());
        match &object.format {
            Format::Ggml(blocks) if role == "data" => Self::Opaque {
                type_name: blocks.as_str(),
                bytes: blocks.block_bytes(),
            },
            _ if type_name == element.as_str() => Self::Number(element),
            _ => Self::Opaque {
                type_name,
                bytes: component.dtype.byte_size() as u64,
            },
        }
    }

    fn bits(self) -> u64 {
        match self {
            Self::Number(element) => element.bits(),
            Self::Opaque { bytes, .. } => 8 * bytes,
        }
    }
}

/// A component of one tensor.
#[derive(Clone, Copy)]
struct Run<'a> {
    item: Item<'a>,
    count: u64,
    byte_len: u64,
}

impl<'a> Run<'a> {
    fn of(object: &'a Object, role: &str) -> Option<Self> {
        let component = object.components.get(role)?;
        let (item, byte_len) = (Item::of(object, role, component), component.byte_len());
        let count = match object.format {
            // The last byte of packed values may not be full.
            Format::Dense if role == "data" => object.element_count(),
            _ => byte_len.saturating_mul(8) / item.bits(),
        };
        Some(Self {
            item,
            count,
            byte_len,
        })
    }
}

fn runs<'a>([a, b]: [&'a Object; 2]) -> impl Iterator<Item = Option<[Run<'a>; 2]>> {
    let roles = a.components.iter();
    roles.map(move |(role, _)| Some([Run::of(a, role)?, Run::of(b, role)?]))
}

/// Whether each value of one has its counterpart in the other.
pub fn can_pair(objects @ [a, b]: [&Object; 2]) -> bool {
    let pairs = |[a, b]: [Run; 2]| {
        let numbers = matches!((a.item, b.item), (Item::Number(_), Item::Number(_)));
        a.count == b.count && (numbers || a.item == b.item)
    };
    a.shape == b.shape
        && a.format == b.format
        && a.components.len() == b.components.len()
        && runs(objects).all(|runs| runs.is_some_and(pairs))
}

/// The width of sparse indices is a matter of storage, which converting changes.
pub fn same_types([a, b]: [&Object; 2]) -> bool {
    let is_sparse = matches!(a.format, Format::SparseCsr | Format::SparseCoo);
    a.components.iter().all(|(role, in_a)| {
        let is_index = is_sparse && matches!(role, "indices" | "indptr" | "coords");
        let in_b = b.components.get(role);
        is_index || in_b.is_some_and(|in_b| in_a.type_name() == in_b.type_name())
    })
}

/// Takes all bytes of two tensors that [`can_pair`] from their streams.
pub fn values(
    objects: [&Object; 2],
    [stream_a, stream_b]: &mut [Stream; 2],
    progress: &ProgressBar,
) -> Result<Values> {
    let is_blocks = matches!(objects[0].format, Format::Ggml(_));
    let mut values = Values {
        count: 0,
        differing: 0,
        largest: Some(0.0),
        unit: if is_blocks { "block" } else { "value" },
    };
    for [a, b] in runs(objects).flatten() {
        let mut left = [a.byte_len, b.byte_len];
        for start in (0..a.count).step_by(STEP as usize) {
            let count = STEP.min(a.count - start);
            let [len_a, len_b] = [a, b].map(|run| (count * run.item.bits()).div_ceil(8));
            let bytes = [
                stream_a.take(len_a as usize)?,
                stream_b.take(len_b as usize)?,
            ];
            values.add([a.item, b.item], bytes, count as usize);
            left = [left[0] - len_a, left[1] - len_b];
            progress.inc(len_a);
        }
        // Part of an item, which no sound file has.
        if stream_a.take(left[0] as usize)? != stream_b.take(left[1] as usize)? {
            (values.differing, values.largest) = (values.differing + 1, None);
        }
    }
    Ok(values)
}

impl Values {
    fn add(&mut self, items: [Item; 2], [a, b]: [&[u8]; 2], count: usize) {
        self.count += count as u64;
        if items[0] == items[1] && a == b {
            return;
        }
        let [Item::Number(type_a), Item::Number(type_b)] = items else {
            let len = a.len() / count;
            let pairs = a.chunks(len).zip(b.chunks(len));
            self.differing += pairs.filter(|(a, b)| a != b).count() as u64;
            self.largest = None;
            return;
        };
        for index in 0..count {
            let (a, b) = (number::at(type_a, a, index), number::at(type_b, b, index));
            if let Some(distance) = a.distance(b) {
                self.differing += 1;
                // NaN stays, once it is there.
                self.largest =
                    self.largest
                        .map(|largest| match distance.is_nan() || distance > largest {
                            true => distance,
                            false => largest,
                        });
            }
        }
    }
}
