#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;

const INSIDE: &[FileFormat] = &[FileFormat::Torch, FileFormat::SafeTensors, FileFormat::Hdf5];
const CHECKSUM: std::ops::Range<usize> = 148..156;

fuzz_target!(|data: &[u8]| -> Corpus {
    // A changed header would otherwise never get past its checksum.
    let mut data = data.to_vec();
    let blocks = data.chunks_exact_mut(512);
    for header in blocks.filter(|block| block[257..].starts_with(b"ustar")) {
        header[CHECKSUM].fill(b' ');
        let sum: u32 = header.iter().map(|&byte| u32::from(byte)).sum();
        header[CHECKSUM].copy_from_slice(format!("{sum:06o}\0 ").as_bytes());
    }
    ztensor_fuzz::stream(&data, INSIDE)
});
