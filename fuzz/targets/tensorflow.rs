#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;
use ztensor_fuzz::Folder;

static INDEX: Folder = Folder::new("tensorflow/sliced", "model.index");
static STATE: Folder = Folder::new("tensorflow/run", "checkpoint");

fuzz_target!(|data: &[u8]| -> Corpus {
    let folder = if data.starts_with(b"model_") {
        &STATE
    } else {
        &INDEX
    };
    folder.open(data, &[FileFormat::TensorFlow])
});
