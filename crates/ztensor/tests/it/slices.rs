//! Random slices against a plain reference, over formats, strides and encodings.

use std::io::{Read, Seek};
use std::ops::Range;
use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use ztensor::{
    Checksum, Compression, DType, Error, Format, IoMode, ReadOptions, Reader, Request, Writer,
};

use crate::craft::{self, Sparse};
use crate::fixture::{self, Expected};
use crate::handmade::{noise, open};
use crate::supplied::Store;

/// The elements in `ranges` of an array with these strides, which count in elements.
pub fn reference(from: &[u8], width: usize, strides: &[u64], ranges: &[Range<u64>]) -> Vec<u8> {
    match (strides, ranges) {
        ([1], [only]) => from[only.start as usize * width..only.end as usize * width].to_vec(),
        ([stride, strides @ ..], [range, ranges @ ..]) => {
            let mut out = Vec::new();
            for index in range.clone() {
                let from = &from[(index * stride) as usize * width..];
                out.extend_from_slice(&reference(from, width, strides, ranges));
            }
            out
        }
        _ => from[..width].to_vec(),
    }
}

fn row_major(shape: &[u64]) -> Vec<u64> {
    (1..=shape.len())
        .map(|axis| shape[axis..].iter().product())
        .collect()
}

/// A range on each axis, drawn from `seed`. About a third of them are whole.
fn random_ranges(shape: &[u64], seed: u64) -> Vec<Range<u64>> {
    let mut state = seed;
    let mut below = |bound: u64| {
        state = state.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
        (state >> 33) % bound
    };
    let range = |&len: &u64| match below(3) {
        _ if len == 0 => 0..0,
        0 => 0..len,
        _ => {
            let start = below(len);
            start..start + 1 + below(len - start)
        }
    };
    shape.iter().map(range).collect()
}

fn request(name: &str, ranges: &[Range<u64>]) -> Request {
    let axes = ranges.iter().cloned().enumerate();
    axes.fold(Request::new(name), |request, (axis, range)| {
        request.range(axis, range)
    })
}

/// Loads slices of one tensor in one call, both into new memory and into used buffers.
fn check(
    reader: &Reader<impl Read + Seek>,
    name: &str,
    seeds: &[u64],
    expected: impl Fn(&[Range<u64>]) -> Vec<u8>,
) {
    let shape = &reader.get(name).unwrap().shape;
    let slices = Vec::from_iter(seeds.iter().map(|&seed| random_ranges(shape, seed)));
    let requests = slices.iter().map(|ranges| request(name, ranges));
    let requests = (reader.request(requests).unwrap()).verify_slices(seeds[0].is_multiple_of(2));
    let mut buffers = Vec::from_iter(requests.byte_lens().map(|len| vec![0xAA; len as usize]));
    let mut borrowed = Vec::from_iter(buffers.iter_mut().map(|buffer| &mut buffer[..]));
    requests.load_into(&mut borrowed).unwrap();
    for ((tensor, buffer), ranges) in requests.load().unwrap().iter().zip(buffers).zip(slices) {
        let lens = Vec::from_iter(ranges.iter().map(|range| range.end - range.start));
        assert_eq!(tensor.shape(), lens);
        let expected = expected(&ranges);
        assert!(
            tensor.bytes() == expected && buffer == expected,
            "{reader:?}: {name} {shape:?} {ranges:?}"
        );
    }
}

#[test]
fn slices_of_every_fixture_match_the_whole() {
    let mut storages = std::collections::BTreeSet::new();
    for (seed, (path, expected)) in (0..).step_by(4).zip(fixture::cases()) {
        if !matches!(expected, Expected::Contents { .. }) {
            continue;
        }
        let reader = Reader::open(&path).unwrap();
        for (name, object) in reader.tensors().iter().take(60) {
            let bits = object.element_type().bits() as usize;
            if object.format != Format::Dense
                || !bits.is_multiple_of(8)
                || object.element_count() == 0
            {
                continue;
            }
            let (whole, strides) = (reader.read_data(name).unwrap(), row_major(&object.shape));
            let seeds = [seed, seed + 1, seed + 2, seed + 3];
            check(&reader, name, &seeds, |ranges| {
                reference(&whole, bits / 8, &strides, ranges)
            });
            let storage = object.components.get("data").unwrap().storage();
            storages.extend(storage.split('+').map(str::to_owned));
        }
    }
    for kind in [
        "raw",
        "zstd",
        "strided",
        "chunked",
        "deflate",
        "big-endian",
        "protobuf",
    ] {
        assert!(storages.contains(kind), "no fixture is {kind}");
    }
}

#[test]
fn packed_values_are_cut_between_blocks_and_bytes() {
    let mut cuts = [0, 0];
    for (path, _) in fixture::cases() {
        let Ok(reader) = Reader::open(&path) else {
            continue;
        };
        for (name, object) in reader.tensors().iter() {
            let (unit, kind) = match object.format {
                Format::Ggml(blocks) => (blocks.block_elements(), 0),
                Format::Dense if object.element_type().bits() == 4 => (2, 1),
                _ => continue,
            };
            let (Some((&columns, outer)), Ok(whole)) =
                (object.shape.split_last(), reader.read_data(name))
            else {
                continue;
            };
            if whole.is_empty() || columns % unit != 0 {
                continue;
            }
            let in_units = [outer, &[columns / unit]].concat();
            let width = whole.len() / in_units.iter().product::<u64>() as usize;
            for seed in 0..8 {
                let mut ranges = random_ranges(&in_units, seed);
                let expected = reference(&whole, width, &row_major(&in_units), &ranges);
                let last = ranges.last_mut().unwrap();
                *last = last.start * unit..last.end * unit;
                let loaded = reader.request([request(name, &ranges)]).unwrap().load();
                assert!(
                    loaded.unwrap()[0].bytes() == expected,
                    "{path:?}: {name} {ranges:?}"
                );
            }
            let through = reader.request([Request::new(name).range(outer.len(), 0..1)]);
            assert!(matches!(through, Err(Error::InvalidArgument(_))));
            cuts[kind] += 1;
        }
    }
    assert!(cuts[0] > 0 && cuts[1] > 0, "{cuts:?}");
}

/// Long enough for several frames, windows, bands and threads.
const LARGE: [u64; 3] = [6, 41, 4500];
static VALUES: LazyLock<Vec<u8>> = LazyLock::new(|| noise(6 * 41 * 4500 * 4, 7));

/// Readers of `LARGE` tensors named `data`, each with its strides over `VALUES`.
static READERS: LazyLock<Vec<(Reader, Vec<u64>)>> = LazyLock::new(|| {
    let mut files = Vec::new();
    for (compression, checksum) in [
        (Compression::Raw, Checksum::Crc32c),
        (Compression::Zstd(1), Checksum::None),
        (Compression::Planes, Checksum::Crc32c),
    ] {
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file).unwrap();
        let tensor = writer.add_bytes("data", &LARGE, DType::F32, &VALUES);
        tensor
            .compress(compression)
            .checksum(checksum)
            .write()
            .unwrap();
        writer.finish().unwrap();
        files.push((file, row_major(&LARGE)));
    }
    for strides in [
        row_major(&LARGE),
        vec![4500, 6 * 4500, 1],
        vec![1, 6, 6 * 41],
    ] {
        let view = craft::tensor(VALUES.len() as u64 / 4, 0, &LARGE, &strides);
        let stored = craft::torch(&view, Sparse::of(&*VALUES)).into_bytes();
        files.push((stored, strides.clone()));
        if strides[0] != 1 {
            files.push((craft::deflated_torch(&view, &VALUES), strides));
        }
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut readers = Vec::new();
    for (index, (file, strides)) in files.into_iter().enumerate() {
        let path = folder.path().join(index.to_string());
        std::fs::write(&path, &file).unwrap();
        for mode in [IoMode::Buffered, IoMode::Direct] {
            let reader = ReadOptions::new().io_mode(mode).threads(3).open(&path);
            readers.push((reader.unwrap(), strides.clone()));
        }
        readers.push((Store::of("m", file).remote().reader("m").unwrap(), strides));
    }
    readers
});

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn slices_of_large_tensors_match(which: prop::sample::Index, seeds in vec(any::<u64>(), 1..4)) {
        let (reader, strides) = which.get(&READERS);
        check(reader, "data", &seeds, |ranges| reference(&VALUES, 4, strides, ranges));
    }
}

proptest! {
    #[test]
    fn slices_of_any_strides_match(
        axes in vec((1..6u64, prop_oneof![0..8u64, 0..30_000u64]), 0..5),
        offset in 0..9u64,
        seeds in vec(any::<u64>(), 1..4),
    ) {
        let (shape, strides): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
        let count = offset + 1 + axes.iter().map(|(len, stride)| (len - 1) * stride).sum::<u64>();
        let (storage, view) = (&VALUES[..count as usize * 4], craft::tensor(count, offset, &shape, &strides));
        let file = match count < 2000 && offset % 2 == 0 {
            true => craft::deflated_torch(&view, storage),
            false => craft::torch(&view, Sparse::of(storage)).into_bytes(),
        };
        let from = &storage[offset as usize * 4..];
        check(&open(file).unwrap(), "data", &seeds, |ranges| reference(from, 4, &strides, ranges));
    }
}
