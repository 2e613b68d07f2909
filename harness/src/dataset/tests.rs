use std::collections::HashSet;

use super::*;

fn spec(distribution: Distribution, style: Style, size_bytes: u64) -> DatasetSpec {
    DatasetSpec {
        distribution,
        style,
        size_bytes,
        ..DatasetSpec::default()
    }
}

fn layout(distribution: Distribution, style: Style, mib: u64) -> Layout {
    spec(distribution, style, mib << 20).layout().unwrap()
}

/// The dataset and the bytes of its spool.
fn generate(spec: &DatasetSpec) -> (Dataset, Vec<u8>) {
    let spool = tempfile::NamedTempFile::new().unwrap();
    let dataset = spec.generate(spool.path()).unwrap();
    (dataset, std::fs::read(spool.path()).unwrap())
}

/// One tensor of several pieces, as f32.
fn values(style: Style, dtype: Option<Dtype>) -> (Vec<u64>, Vec<f32>) {
    let bytes = 20 * 4096 * dtype.map_or(4, Dtype::size);
    let spec = spec(Distribution::Large, style, bytes);
    let (dataset, spool) = generate(&DatasetSpec { dtype, ..spec });
    let (tensor, mut values) = (&dataset.manifest.tensors[0], Vec::new());
    let dtype = tensor.element_type().unwrap();
    dtype.extend_f32(&spool, &mut values);
    (tensor.shape.clone(), values)
}

fn deviation(values: &[f32]) -> f64 {
    let nonzero = || values.iter().filter(|&&value| value != 0.0);
    let squares: f64 = nonzero().map(|&value| f64::from(value * value)).sum();
    (squares / nonzero().count() as f64).sqrt()
}

#[test]
fn mixed_has_the_size_asked_for_and_over_a_hundred_tensors() {
    for mib in [1, 3, 128, 512, 2048, 100_000] {
        for style in [Style::Random, Style::MixedDtype, Style::Int4] {
            let layout = layout(Distribution::Mixed, style, mib);
            assert_eq!((layout.bytes(), layout.tensors.len()), (mib << 20, 171));
        }
    }
}

#[test]
fn fixed_distributions_have_their_stated_shapes() {
    let lengths = |layout: Layout| Vec::from_iter(layout.tensors.iter().map(|t| t.length));
    let large = layout(Distribution::Large, Style::Random, 128);
    assert_eq!(lengths(large), [50 << 20, 50 << 20, 28 << 20]);
    let small = layout(Distribution::Small, Style::Random, 10);
    assert_eq!(lengths(small), [10 << 10; 1024]);
    let samples = layout(Distribution::Samples, Style::Random, 64);
    assert_eq!(
        lengths(samples),
        [12_000_000, 12_000_000, 8_000_000].repeat(2)
    );
    let single = layout(Distribution::Single, Style::Random, 1);
    assert_eq!(lengths(single), [4_000_000_000]);

    let llama = layout(Distribution::Llama1b, Style::Random, 1);
    assert_eq!((llama.tensors.len(), llama.dtype_label()), (146, "f16"));
    assert_eq!(llama.bytes(), 2 * 1_235_814_400);
    assert_eq!(llama.tensors[0].name, "model.embed_tokens.weight");
}

#[test]
fn mixed_dtype_divides_the_bytes_seventy_twenty_ten() {
    use Distribution::{Large, Llama1b, Mixed, Small};
    for distribution in [Mixed, Large, Small, Llama1b] {
        let layout = layout(distribution, Style::MixedDtype, 128);
        for (dtype, expected) in [("f32", 0.7), ("f16", 0.2), ("i8", 0.1)] {
            let tensors = layout.tensors.iter().filter(|t| t.dtype == dtype);
            let share = tensors.map(|t| t.length).sum::<u64>() as f64 / layout.bytes() as f64;
            assert!((share - expected).abs() < 0.01, "{distribution} {dtype}");
        }
    }
}

#[test]
fn bad_specs_name_the_cause() {
    let message = |spec: DatasetSpec| spec.layout().unwrap_err().to_string();
    let unsigned = DatasetSpec {
        dtype: Some(Dtype::U8),
        ..spec(Distribution::Mixed, Style::Int4, 1 << 20)
    };
    assert!(message(unsigned).contains("negative"));
    assert!(message(spec(Distribution::Small, Style::Random, 0)).contains("no data"));
    assert!(message(spec(Distribution::Mixed, Style::Random, 100)).contains("too small"));
    assert!(message(spec(Distribution::Model, Style::Real, 0)).contains("path"));
    let huge = DatasetSpec {
        elements: u64::MAX,
        ..spec(Distribution::Single, Style::Random, 0)
    };
    assert!(message(huge).contains("too large"));
}

#[test]
fn bytes_depend_on_the_seed_alone() {
    let spec = spec(Distribution::Samples, Style::Random, 768 << 10);
    let on_threads = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
        pool.build().unwrap().install(|| generate(&spec))
    };
    let (dataset, bytes) = on_threads(1);
    assert!(bytes == on_threads(5).1);
    // Results from other machines and releases are comparable only while this holds.
    assert_eq!(crc32fast::hash(&bytes), 2_997_480_473);
    for (tensor, digest) in dataset.manifest.tensors.iter().zip(&dataset.digests) {
        let data = &bytes[tensor.offset as usize..][..tensor.length as usize];
        assert_eq!(crc32fast::hash(data), digest.crc32);
    }
    assert!(bytes != generate(&DatasetSpec { seed: 1, ..spec }).1);
}

#[test]
fn no_two_tensors_are_equal_even_when_short_and_mostly_zero() {
    let (dataset, bytes) = generate(&spec(Distribution::Mixed, Style::Pruned, 64 << 10));
    let tensors = dataset.manifest.tensors.iter();
    let data = tensors.map(|t| &bytes[t.offset as usize..][..t.length as usize]);
    assert_eq!(data.collect::<HashSet<_>>().len(), 171);
}

#[test]
fn styles_have_their_stated_values() {
    for dtype in [Dtype::F64, Dtype::F32, Dtype::F16, Dtype::Bf16] {
        assert!((deviation(&values(Style::Random, Some(dtype)).1) - 1.0).abs() < 0.02);
    }
    let (shape, structured) = values(Style::Structured, None);
    let rows = structured.chunks(shape[1] as usize);
    let zero_rows = rows.filter(|row| row.iter().all(|&value| value == 0.0));
    assert_eq!(zero_rows.count() as u64 * 5, shape[0]);
    assert!((deviation(&structured) - 0.02).abs() < 0.001);

    let pruned = values(Style::Pruned, None).1;
    let zeros = pruned.iter().filter(|&&value| value == 0.0).count();
    assert!((zeros as f64 / pruned.len() as f64 - 0.8).abs() < 0.01);
    assert!((deviation(&pruned) - 0.02).abs() < 0.001);

    for (style, range) in [(Style::Int4, -8..=7), (Style::Ternary, -1..=1)] {
        let values = values(style, Some(Dtype::I8)).1;
        let seen: HashSet<i32> = values.iter().map(|&value| value as i32).collect();
        assert_eq!(seen, range.collect());
    }
}

#[test]
fn selective_takes_a_tenth_of_the_tensors_and_of_the_bytes() {
    use Distribution::{Large, Llama1b, Mixed, Small};
    for (distribution, mib) in [
        (Mixed, 1),
        (Mixed, 512),
        (Large, 1024),
        (Small, 4),
        (Llama1b, 0),
    ] {
        let layout = layout(distribution, Style::Random, mib);
        for seed in 0..20 {
            let selection = layout.select(seed);
            let share = selection.bytes as f64 / layout.bytes() as f64;
            assert!((0.08..=0.12).contains(&share), "{distribution} {share}");
            assert_eq!(selection.names.len(), (layout.tensors.len() + 5) / 10);
            assert_eq!(selection.note, None);
        }
        assert_eq!(layout.select(1), layout.select(1));
        assert_ne!(layout.select(1), layout.select(2));
    }
}

#[test]
fn selective_falls_back_to_the_nearest_share() {
    let selection = layout(Distribution::Large, Style::Random, 128).select(0);
    assert_eq!(selection.names, ["tensor.0002"]);
    assert!(selection.note.unwrap().contains("21.9%"));
    assert_eq!(selection::choose(&[0, 900, 30, 30, 40], 0), [2, 3, 4]);
    assert_eq!(selection::choose(&[75, 59, 59, 807], 0), [1, 2]);
    assert_eq!(selection::choose(&[0, 7], 0), [1]);
}

#[test]
fn blocks_read_a_fifth_of_every_tensor_of_a_sample() {
    let spec = spec(Distribution::Samples, Style::Random, 32_000);
    let plan = spec.layout().unwrap().plan_blocks(3, 6, 4).unwrap();
    assert_eq!(Vec::from_iter(plan.batches.iter().map(Vec::len)), [4, 2]);
    assert_eq!(plan.delivered_bytes, 6 * 200 * 10 * 4);

    let spool = tempfile::NamedTempFile::new().unwrap();
    let dataset = spec.generate(spool.path()).unwrap();
    let bytes = std::fs::read(spool.path()).unwrap();
    let mut expected = Vec::new();
    for read in &plan.batches[1] {
        let (start, end) = (read.start as usize, read.end as usize);
        expected.extend(&bytes[start * 12..end * 12]);
        expected.extend(&bytes[12_032..][start * 12..end * 12]);
        let halves = bytes[24_064..][start * 8..end * 8].as_chunks().0.iter();
        expected.extend(halves.flat_map(|b| half::f16::from_le_bytes(*b).to_f32().to_le_bytes()));
    }
    let digest = &dataset.block_digests(&plan).unwrap()[1];
    assert_eq!(digest.shape, [2 * 200 * 10]);
    assert_eq!(digest.crc32, crc32fast::hash(&expected));
}
