//! Compares the values of two tensors.

use anyhow::Result;
use indicatif::ProgressBar;
use ztensor::{Component, ElementType, Format, Object};

use super::stream::Stream;
use crate::number::{self, Number};

/// Items compared at a time. A multiple of 8, so that packed values end on a byte.
const STEP: u64 = 8 << 10;

#[derive(Clone, Copy, clap::Args)]
pub struct Tolerance {
    /// Count values as equal if |a - b| <= ATOL + RTOL * |b|, also across floating-point types
    #[arg(long, value_parser = parse_tolerance)]
    atol: Option<f64>,

    /// The tolerance relative to B's value
    #[arg(long, value_parser = parse_tolerance)]
    rtol: Option<f64>,
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse::<f64>().ok();
    (number.filter(|it| it.is_finite() && *it >= 0.0))
        .ok_or("expected a number from 0 up, such as 0.001 or 1e-3")
}

impl Tolerance {
    pub fn is_given(self) -> bool {
        self.atol.or(self.rtol).is_some()
    }

    /// No tolerance covers NaN or infinity on one side.
    fn covers(self, distance: f64, b: Number) -> bool {
        let relative = self.rtol.map_or(0.0, |rtol| rtol * b.magnitude());
        distance.is_finite() && distance <= self.atol.unwrap_or(0.0) + relative
    }
}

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

fn is_index(object: &Object, role: &str) -> bool {
    let is_sparse = matches!(object.format, Format::SparseCsr | Format::SparseCoo);
    is_sparse && matches!(role, "indices" | "indptr" | "coords")
}

/// The width of sparse indices is a matter of storage, which converting changes.
pub fn same_types([a, b]: [&Object; 2], tolerance: Tolerance) -> bool {
    a.components.iter().all(|(role, in_a)| {
        let in_b = b.components.get(role);
        let are_alike = |in_b: &Component| {
            let are_floats = [in_a, in_b]
                .iter()
                .all(|it| number::is_float(it.element_type()));
            in_a.type_name() == in_b.type_name() || are_floats && tolerance.is_given()
        };
        is_index(a, role) || in_b.is_some_and(are_alike)
    })
}

/// Takes all bytes of two tensors that [`can_pair`] from their streams.
pub fn values(
    objects: [&Object; 2],
    tolerance: Tolerance,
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
    for ([a, b], (role, _)) in runs(objects).flatten().zip(objects[0].components.iter()) {
        // An index that is off by one is another place, not a close value.
        let tolerance = (!is_index(objects[0], role)).then_some(tolerance);
        let mut left = [a.byte_len, b.byte_len];
        for start in (0..a.count).step_by(STEP as usize) {
            let count = STEP.min(a.count - start);
            let [len_a, len_b] = [a, b].map(|run| (count * run.item.bits()).div_ceil(8));
            let bytes = [
                stream_a.take(len_a as usize)?,
                stream_b.take(len_b as usize)?,
            ];
            values.add([a.item, b.item], bytes, count as usize, tolerance);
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
    fn add(
        &mut self,
        items: [Item; 2],
        [a, b]: [&[u8]; 2],
        count: usize,
        tolerance: Option<Tolerance>,
    ) {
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
                self.differing += u64::from(!tolerance.is_some_and(|it| it.covers(distance, b)));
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
