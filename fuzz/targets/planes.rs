//! The decoder of byte planes on any block, with and without vector instructions.

#![no_main]

use std::io::Cursor;

use libfuzzer_sys::fuzz_target;
use ztensor::ReadOptions;

/// A CBOR text string of under 24 bytes.
fn text(text: &str) -> Vec<u8> {
    [&[0x60 + text.len() as u8], text.as_bytes()].concat()
}

fn number(number: u32) -> Vec<u8> {
    [&[0x1A], &number.to_be_bytes()[..]].concat()
}

fn map(entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let pairs = entries
        .iter()
        .flat_map(|(key, value)| [text(key), value.clone()]);
    [0xA0 + entries.len() as u8]
        .into_iter()
        .chain(pairs.flatten())
        .collect()
}

/// A file whose tensor `w` is `block`, which claims to hold `len` bytes.
fn file_of(block: &[u8], len: u32) -> Vec<u8> {
    let table = [0x184D_2A5E, 17, block.len() as u32, len, 1].map(u32::to_le_bytes);
    let blob = [
        block,
        table.as_flattened(),
        &[0],
        &0x8F92_EAB1_u32.to_le_bytes(),
    ]
    .concat();
    let data = map(&[
        ("dtype", text("u8")),
        ("offset", number(64)),
        ("length", number(blob.len() as u32)),
        ("encoding", text("planes2")),
        ("uncompressed_length", number(len)),
    ]);
    let object = map(&[
        ("shape", [vec![0x81], number(len)].concat()),
        ("format", text("dense")),
        ("components", map(&[("data", data)])),
    ]);
    let manifest = map(&[
        ("version", text("1.2.0")),
        ("objects", map(&[("w", object)])),
    ]);
    let manifest_len = (manifest.len() as u64).to_le_bytes();
    [
        b"ZTEN1000",
        &[0; 56][..],
        &blob,
        &manifest,
        &manifest_len,
        b"ZTEN1000",
    ]
    .concat()
}

fuzz_target!(|input: &[u8]| {
    let Some((&[layout, low, high], top)) = input.split_first_chunk() else {
        return;
    };
    // A sound header and sound lower planes, so that the input is spent on the top plane.
    let layouts = [(1, 0), (2, 1), (2, 0), (4, 1), (8, 0)];
    let (width, rotated) = layouts[usize::from(layout >> 1) % layouts.len()];
    let values = u32::from(u16::from_le_bytes([low, high]));
    let mut block = vec![width, rotated | (layout & 1) << 1];
    block.extend((1..width).flat_map(|_| values.to_le_bytes()));
    block.extend((top.len() as u32).to_le_bytes());
    block.extend((0..values * u32::from(width - 1)).map(|at| at as u8));
    block.extend(top);

    let file = file_of(&block, values * u32::from(width));
    let read = |simd| {
        let reader = ReadOptions::new()
            .simd(simd)
            .open_stream(Cursor::new(&file));
        reader.expect("the container is sound").read_data("w").ok()
    };
    if values > 0 {
        assert!(read(true) == read(false));
    }
});
