#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;
use ztensor_fuzz::Folder;

static CACHE: Folder = Folder::new("repositories/models--a--b", "refs/main");
static VISION: Folder = Folder::new("repositories/vision", "a-eyes.gguf");

fuzz_target!(|data: &[u8]| -> Corpus {
    match data.starts_with(b"GGUF") {
        true => VISION.open_whole(data, &[FileFormat::Gguf]),
        false => CACHE.open_whole(data, &[FileFormat::SafeTensors]),
    }
});
