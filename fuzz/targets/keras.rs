#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;
use ztensor_fuzz::Folder;

static FOLDER: Folder = Folder::new("keras/sharded", "model.weights.json");

fuzz_target!(|data: &[u8]| -> Corpus {
    if data.starts_with(b"PK") {
        ztensor_fuzz::stream(data, &[FileFormat::Hdf5])
    } else {
        FOLDER.open(data, &[FileFormat::Hdf5])
    }
});
