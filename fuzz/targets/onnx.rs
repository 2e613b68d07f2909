#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;
use ztensor_fuzz::Folder;

static FOLDER: Folder = Folder::new("onnx/external", "model.onnx");

fuzz_target!(|data: &[u8]| -> Corpus { FOLDER.open(data, &[FileFormat::Onnx]) });
