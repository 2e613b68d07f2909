//! zstd frames and byte planes: a round trip, and then the same file with a few bytes changed.
//! Starting from the writer reaches tensors of several blocks, which no small seed holds.

#![no_main]

use std::io::Cursor;

use libfuzzer_sys::fuzz_target;
use ztensor::{Checksum, Compression, DType, FileFormat, Reader, WriteOptions};

const SEVERAL_BLOCKS: usize = 5 << 20;

type Edit = (u16, bool, u8);

/// Makes a few exponents common, as in weights, so that the tiered code is taken.
fn skew_top_bytes(values: &mut [u8], width: usize) {
    for value in values.chunks_exact_mut(width) {
        value[width - 1] = 60 - value[width - 1].leading_zeros() as u8;
    }
}

fuzz_target!(|input: (u8, u16, [Edit; 3], &[u8])| {
    let (choice, length_choice, edits, pattern) = input;
    let compression = [Compression::Planes, Compression::Zstd(1)][usize::from(choice & 1)];
    let dtype =
        [DType::BF16, DType::F16, DType::F32, DType::F64, DType::I8][usize::from(choice >> 1) % 5];
    // Rarely, because it is slow.
    let len = if length_choice == 0x5A5A {
        SEVERAL_BLOCKS
    } else {
        pattern.len()
    };
    let mut values = pattern.repeat(len.div_ceil(pattern.len().max(1)));
    if choice & 0x80 != 0 {
        skew_top_bytes(&mut values, dtype.byte_size());
    }
    let count = values.len() / dtype.byte_size();
    values.truncate(count * dtype.byte_size());

    let mut file = Vec::new();
    let mut writer = WriteOptions::new().threads(1).to_stream(&mut file).unwrap();
    let shape = [count as u64];
    writer
        .add_bytes("w", &shape, dtype, &values)
        .compress(compression)
        .checksum(Checksum::None)
        .write()
        .unwrap();
    writer.finish().unwrap();
    assert!(
        Reader::new(Cursor::new(&file))
            .unwrap()
            .read_data("w")
            .unwrap()
            == values
    );

    for (distance, from_end, flip) in edits {
        let distance = usize::from(distance) % file.len();
        let at = if from_end {
            file.len() - 1 - distance
        } else {
            distance
        };
        file[at] ^= flip;
    }
    let _ = ztensor_fuzz::stream(&file, &[FileFormat::Zt]);
});
