//! The byte-plane encoding: lossless, and never much worse than zstd.

use half::bf16;
use ztensor::{Compression, DType, NewTensor, Reader, Writer};

use crate::handmade::{noise, open, weights};

fn stored(dtype: DType, data: &[u8], compression: Compression) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    writer
        .add_bytes("t", &[(data.len() / dtype.byte_size()) as u64], dtype, data)
        .compress(compression)
        .write()
        .unwrap();
    writer.finish().unwrap();
    bytes
}

/// The stored size as a share of the original, after checking that it comes back.
fn share(dtype: DType, data: &[u8], compression: Compression) -> f64 {
    let bytes = stored(dtype, data, compression);
    let size = bytes.len();
    assert!(open(bytes).unwrap().read_data("t").unwrap() == data);
    size as f64 / data.len() as f64
}

#[test]
fn every_bit_pattern_comes_back_and_noise_does_not_grow() {
    let all_16_bit: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
    for dtype in [DType::BF16, DType::F16, DType::F32, DType::F64, DType::I8] {
        share(dtype, &all_16_bit, Compression::Planes);
        assert!(share(dtype, &noise(200_008, 5), Compression::Planes) < 1.002);
    }
}

#[test]
fn weights_are_smaller_than_with_zstd() {
    let data = as_bf16(weights(200_000, 1));
    assert!(share(DType::BF16, &data, Compression::Planes) < 0.675);
    assert!(share(DType::BF16, &data, Compression::Zstd(3)) > 0.75);
}

/// Whether the first block of a one-tensor file has its top plane in the tiered code.
fn is_tiered(dtype: DType, data: &[u8]) -> bool {
    stored(dtype, data, Compression::Planes)[64 + 1] & 2 != 0
}

fn as_bf16(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    let bytes = |value| bf16::from_f32(value).to_le_bytes();
    values.into_iter().flat_map(bytes).collect()
}

#[test]
fn weights_of_any_scale_take_the_tiered_code() {
    let unit = weights(70_001, 6);
    // Where the values lie between two powers of two decides how well the tiers fit.
    for step in 0..8 {
        let scaled = unit.iter().map(|value| value * (step as f32 / 8.0).exp2());
        let wide = Vec::from_iter(scaled.clone().flat_map(f32::to_le_bytes));
        for (dtype, data, most) in [
            (DType::BF16, as_bf16(scaled), 0.675),
            (DType::F32, wide, 0.838),
        ] {
            assert!(is_tiered(dtype, &data), "{dtype} at step {step}");
            assert!(share(dtype, &data, Compression::Planes) < most);
        }
    }
}

#[test]
fn the_tiered_code_is_left_where_it_would_cost_a_percent() {
    let dense = weights(100_000, 8);
    let dice = noise(dense.len(), 9);
    let f16 = dense
        .iter()
        .flat_map(|&it| half::f16::from_f32(it).to_le_bytes());
    let pruned = dense
        .iter()
        .zip(&dice)
        .map(|(&it, &die)| if die < 51 { it } else { 0.0 });
    let rows = dense
        .iter()
        .enumerate()
        .map(|(at, &it)| if at / 500 % 20 == 0 { 0.0 } else { it });
    for (dtype, data) in [
        (DType::F16, f16.collect()),
        (DType::BF16, as_bf16(pruned)),
        (DType::BF16, as_bf16(rows)),
        (DType::I8, dice.iter().map(|die| die % 3).collect()),
        (DType::U8, dice.iter().map(|die| die % 16).collect()),
    ] {
        assert!(!is_tiered(dtype, &data), "{dtype}");
    }
}

#[test]
fn the_stored_sample_of_the_tiered_code_opens() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/stored/v0.2.0-planes2.zt"
    );
    let (values, file) = (as_bf16(weights(33_000, 10)), std::fs::read(path).unwrap());
    assert_eq!(file[64..66], [2, 3], "bf16, rotated and tiered");
    let reader = Reader::open(path).unwrap();
    assert!(reader.read_data("t").unwrap() == values);
    let rows = reader.read_rows::<bf16>("t", 32_700..32_900).unwrap();
    assert_eq!(
        as_bf16(rows.into_iter().map(f32::from)),
        values[65_400..65_800]
    );
}

#[test]
fn values_that_come_in_pieces_give_the_same_file() {
    let data = Vec::from_iter(weights(300_000, 7).into_iter().flat_map(f32::to_le_bytes));
    for compression in [Compression::Planes, Compression::Zstd(1)] {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        let tensor = NewTensor::from_fn("t", &[300_000], DType::F32, |out| {
            data.chunks(300_001)
                .try_for_each(|piece| out.write_all(piece))
        });
        writer.add_tensor(&tensor.compress(compression)).unwrap();
        writer.finish().unwrap();
        assert!(bytes == stored(DType::F32, &data, compression));
    }
}

#[test]
fn data_that_suits_zstd_is_not_much_larger() {
    let dense = weights(100_000, 2);
    let floats = |keep: &dyn Fn(usize) -> bool| -> Vec<u8> {
        dense
            .iter()
            .enumerate()
            .flat_map(|(at, value)| {
                if keep(at) {
                    value.to_le_bytes()
                } else {
                    [0; 4]
                }
            })
            .collect()
    };
    let dice = noise(400_000, 3);
    for (what, dtype, data) in [
        ("pruned", DType::F32, floats(&|at| dice[at] < 51)),
        ("zero rows", DType::F32, floats(&|at| at / 1000 % 5 != 0)),
        (
            "two copies",
            DType::F32,
            floats(&|_| true)[..200_004].repeat(2),
        ),
        ("zeros", DType::F32, vec![0; 400_000]),
        (
            "int4",
            DType::I8,
            dice.iter()
                .map(|byte| (byte % 16).wrapping_sub(8))
                .collect(),
        ),
        (
            "ternary",
            DType::I8,
            dice.iter().map(|byte| (byte % 3).wrapping_sub(1)).collect(),
        ),
        (
            "counting",
            DType::I64,
            (0..50_000i64).flat_map(i64::to_le_bytes).collect(),
        ),
        (
            "token ids",
            DType::I32,
            dice.chunks(4)
                .flat_map(|id| [id[0], id[1] / 2, 0, 0])
                .collect(),
        ),
    ] {
        let (planes, zstd) = (
            share(dtype, &data, Compression::Planes),
            share(dtype, &data, Compression::Zstd(3)),
        );
        assert!(
            planes <= zstd * 1.02 + 0.001,
            "{what}: planes {planes}, zstd {zstd}"
        );
    }
}

#[test]
fn our_zstd_is_within_a_percent_of_one_plain_frame() {
    let dense = weights(250_000, 4);
    let dice = noise(500_000, 5);
    let pick = |at: usize, choices: usize| {
        usize::from(u16::from_le_bytes([dice[2 * at], dice[2 * at + 1]])) % choices
    };
    let floats = |value: &dyn Fn(usize) -> f32| {
        Vec::from_iter((0..dense.len()).flat_map(|at| value(at).to_le_bytes()))
    };
    for (what, data) in [
        ("weights", floats(&|at| dense[at])),
        (
            "widened bf16",
            floats(&|at| bf16::from_f32(dense[at]).to_f32()),
        ),
        ("4,096 values", floats(&|at| dense[pick(at, 4096)])),
        (
            "2% zero rows",
            floats(&|at| if at / 500 % 50 == 0 { 0.0 } else { dense[at] }),
        ),
        ("two copies", floats(&|at| dense[at % 125_001])),
    ] {
        let plain = zstd::bulk::compress(&data, 3).unwrap().len() as f64 / data.len() as f64;
        let ours = share(DType::F32, &data, Compression::Zstd(3));
        assert!(ours <= plain * 1.01, "{what}: ours {ours}, plain {plain}");
    }
}
