//! The names, types and shapes of each generated distribution.

use std::cmp::Reverse;

use anyhow::{Result, bail, ensure};

use super::layout::Slot;
use super::{DatasetSpec, Dtype, Layout};
use crate::model::{Distribution, Style};

const LARGE_BYTES: u64 = 50 << 20;
const SMALL_BYTES: u64 = 10 << 10;
const SAMPLE_ROWS: u64 = 1_000_000;
/// Beyond these the list of tensors alone would exhaust memory.
const MAX_BYTES: u64 = 1 << 46;
const MAX_SMALL_TENSORS: u64 = 30_000_000;

/// The types of `mixed_dtype`, each with its tenths of the bytes.
const MIX: [(Dtype, u64); 3] = [(Dtype::F32, 7), (Dtype::F16, 2), (Dtype::I8, 1)];

pub(super) fn layout(spec: &DatasetSpec) -> Result<Layout> {
    check(spec)?;
    let (bytes, mix) = (spec.size_bytes, spec.style == Style::MixedDtype);
    let chosen = match spec.style {
        Style::Int4 | Style::Ternary => spec.dtype.or(Some(Dtype::I8)),
        Style::MixedDtype => Some(Dtype::F32),
        _ => spec.dtype,
    };
    let dtype = chosen.unwrap_or(Dtype::F32);
    let mut slots = match spec.distribution {
        Distribution::Mixed => transformer(bytes / dtype.size(), dtype)?,
        Distribution::Large if mix => large(&MIX.map(|(dtype, n)| (dtype, bytes / 10 * n))),
        Distribution::Large => large(&[(dtype, bytes)]),
        Distribution::Small => small(bytes, dtype)?,
        Distribution::Llama1b => llama(chosen.unwrap_or(Dtype::F16)),
        Distribution::Single => vec![Slot::new("tensor", dtype, &[spec.elements])],
        Distribution::Samples => samples(bytes, chosen),
        Distribution::Training => training(bytes, dtype)?,
        Distribution::Model => bail!("a checkpoint is not generated"),
    };
    match spec.distribution {
        Distribution::Mixed | Distribution::Small if mix => mix_types(&mut slots, Keep::Bytes),
        Distribution::Llama1b if mix => mix_types(&mut slots, Keep::Shapes),
        _ => {}
    }
    let mut layout = Layout::pack(slots)?;
    let name = spec.distribution;
    ensure!(layout.bytes() > 0, "this size leaves `{name}` no data");
    if spec.distribution == Distribution::Samples {
        layout.tensors_per_sample = SAMPLE_PARTS.len();
    }
    Ok(layout)
}

fn check(spec: &DatasetSpec) -> Result<()> {
    let (style, distribution) = (spec.style, spec.distribution);
    ensure!(spec.size_bytes <= MAX_BYTES, "the size is above 64 TiB");
    match (style, spec.dtype, distribution) {
        (Style::Real, ..) => bail!("the data style `real` needs a checkpoint"),
        (Style::MixedDtype, Some(dtype), _) => {
            bail!("the data style `{style}` has its own types, so it cannot be {dtype}")
        }
        (
            Style::MixedDtype,
            _,
            Distribution::Single | Distribution::Samples | Distribution::Training,
        ) => {
            bail!("the data style `{style}` does not go with the distribution `{distribution}`")
        }
        (Style::Int4 | Style::Ternary, Some(dtype), _) if !dtype.is_signed() => {
            bail!("the data style `{style}` has negative values, which {dtype} cannot hold")
        }
        _ => Ok(()),
    }
}

/// Twelve layers as wide as four fifths of `elements` allow. The embedding takes the rest.
fn transformer(elements: u64, dtype: Dtype) -> Result<Vec<Slot>> {
    const LAYERS: u64 = 12;
    // The matrices of a layer hold twelve squares of the width.
    let widest = (elements * 4 / 5 / (12 * LAYERS)).isqrt();
    let width = widest - widest % if widest >= 512 { 64 } else { 8 };
    ensure!(width >= 8, "this size is too small for a transformer");
    let linears = [
        ("attention.query", width, width),
        ("attention.key", width, width),
        ("attention.value", width, width),
        ("attention.output", width, width),
        ("mlp.up", 4 * width, width),
        ("mlp.down", width, 4 * width),
    ];
    let mut slots = Vec::new();
    for layer in 0..LAYERS {
        let mut add = |name: &str, kind: &str, shape: &[u64]| {
            let name = format!("layers.{layer}.{name}.{kind}");
            slots.push(Slot::new(name, dtype, shape));
        };
        for (name, outputs, inputs) in linears {
            add(name, "weight", &[outputs, inputs]);
            add(name, "bias", &[outputs]);
        }
        add("attention_norm", "weight", &[width]);
        add("mlp_norm", "weight", &[width]);
    }
    slots.push(Slot::new("norm.weight", dtype, &[width]));
    let rest = elements - slots.iter().map(Slot::elements).sum::<u64>();
    let words = rest / width - 1;
    slots.insert(0, Slot::new("embedding.weight", dtype, &[words, width]));
    slots.push(Slot::new("head.bias", dtype, &[rest - words * width]));
    Ok(slots)
}

/// A transformer, AdamW's two moments and step for each of its tensors, and torch's random state.
fn training(bytes: u64, dtype: Dtype) -> Result<Vec<Slot>> {
    let model = transformer(bytes / 3 / dtype.size(), dtype)?;
    let weights = model.iter();
    let weights = weights.map(|it| Slot::new(format!("model.{}", it.name), dtype, &it.shape));
    let optimizer = model.iter().enumerate().flat_map(|(index, weight)| {
        let name = |part| format!("optimizer.state.{index}.{part}");
        [
            Slot::new(name("step"), Dtype::F32, &[]),
            Slot::new(name("exp_avg"), dtype, &weight.shape),
            Slot::new(name("exp_avg_sq"), dtype, &weight.shape),
        ]
    });
    let random_state = Slot::new("rng", Dtype::U8, &[5056]);
    Ok(weights.chain(optimizer).chain([random_state]).collect())
}

fn large(budgets: &[(Dtype, u64)]) -> Vec<Slot> {
    let mut slots = Vec::new();
    for &(dtype, bytes) in budgets {
        let whole = (0..bytes / LARGE_BYTES).map(|_| LARGE_BYTES);
        let sizes = whole.chain([bytes % LARGE_BYTES]);
        for elements in sizes.map(|size| size / dtype.size()).filter(|&n| n > 0) {
            let width = 1 << elements.trailing_zeros().min(12);
            let name = format!("tensor.{:04}", slots.len());
            slots.push(Slot::new(name, dtype, &[elements / width, width]));
        }
    }
    slots
}

fn small(bytes: u64, dtype: Dtype) -> Result<Vec<Slot>> {
    let count = bytes / SMALL_BYTES;
    ensure!(
        count <= MAX_SMALL_TENSORS,
        "this size gives `small` more than {MAX_SMALL_TENSORS} tensors"
    );
    let shape = [40, SMALL_BYTES / 40 / dtype.size()];
    let slot = |index| Slot::new(format!("tensor.{index:06}"), dtype, &shape);
    Ok((0..count).map(slot).collect())
}

fn llama(dtype: Dtype) -> Vec<Slot> {
    const HIDDEN: u64 = 2048;
    const KEY_VALUE: u64 = 512;
    const MLP: u64 = 8192;
    const LAYER: [(&str, &[u64]); 9] = [
        ("self_attn.q_proj", &[HIDDEN, HIDDEN]),
        ("self_attn.k_proj", &[KEY_VALUE, HIDDEN]),
        ("self_attn.v_proj", &[KEY_VALUE, HIDDEN]),
        ("self_attn.o_proj", &[HIDDEN, HIDDEN]),
        ("mlp.gate_proj", &[MLP, HIDDEN]),
        ("mlp.up_proj", &[MLP, HIDDEN]),
        ("mlp.down_proj", &[HIDDEN, MLP]),
        ("input_layernorm", &[HIDDEN]),
        ("post_attention_layernorm", &[HIDDEN]),
    ];
    let slot = |name: &str, shape: &[u64]| Slot::new(format!("model.{name}.weight"), dtype, shape);
    let mut slots = vec![slot("embed_tokens", &[128_256, HIDDEN])];
    for layer in 0..16 {
        slots.extend(LAYER.map(|(name, shape)| slot(&format!("layers.{layer}.{name}"), shape)));
    }
    slots.push(slot("norm", &[HIDDEN]));
    slots
}

const SAMPLE_PARTS: [(&str, Dtype, u64); 3] = [
    ("position", Dtype::F32, 3),
    ("velocity", Dtype::F32, 3),
    ("features", Dtype::F16, 4),
];

/// A size below one whole sample gives one shorter sample.
fn samples(bytes: u64, chosen: Option<Dtype>) -> Vec<Slot> {
    let parts = SAMPLE_PARTS.map(|(name, dtype, width)| (name, chosen.unwrap_or(dtype), width));
    let row_bytes: u64 = parts.iter().map(|part| part.1.size() * part.2).sum();
    let all_rows = bytes / row_bytes;
    let rows = all_rows.min(SAMPLE_ROWS);
    let sample = |index| {
        parts.map(|(name, dtype, width)| {
            Slot::new(format!("sample.{index:04}.{name}"), dtype, &[rows, width])
        })
    };
    let count = (all_rows / SAMPLE_ROWS).max(1);
    (0..count).flat_map(sample).collect()
}

/// What stays when an f32 tensor gets a narrower type.
#[derive(Clone, Copy, PartialEq)]
enum Keep {
    Bytes,
    Shapes,
}

/// Gives each tensor, largest first, the type that is furthest from its share of the bytes.
fn mix_types(slots: &mut [Slot], keep: Keep) {
    let weights = MIX.map(|(dtype, tenths)| match keep {
        Keep::Bytes => tenths as f64,
        Keep::Shapes => tenths as f64 / dtype.size() as f64,
    });
    let elements = slots.iter().map(Slot::elements).sum::<u64>() as f64;
    let mut wanted = weights.map(|weight| elements * weight / weights.iter().sum::<f64>());
    let mut order: Vec<&mut Slot> = slots.iter_mut().collect();
    order.sort_by_key(|slot| Reverse(slot.elements()));
    for slot in order {
        let neediest = (0..MIX.len()).max_by(|&a, &b| wanted[a].total_cmp(&wanted[b]));
        let choice = neediest.unwrap_or(0);
        wanted[choice] -= slot.elements() as f64;
        slot.dtype = MIX[choice].0;
        if let (Keep::Bytes, Some(width)) = (keep, slot.shape.last_mut()) {
            *width *= Dtype::F32.size() / slot.dtype.size();
        }
    }
}
