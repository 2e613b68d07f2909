#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;

const INSIDE: &[FileFormat] = &[
    FileFormat::Pickle,
    FileFormat::Torch,
    FileFormat::SafeTensors,
];

fuzz_target!(|data: &[u8]| -> Corpus { ztensor_fuzz::stream(data, INSIDE) });
