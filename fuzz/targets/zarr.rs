#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;

fuzz_target!(|data: &[u8]| -> Corpus { ztensor_fuzz::stream(data, &[FileFormat::Zarr]) });
