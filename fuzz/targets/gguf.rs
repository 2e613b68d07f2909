#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;
use ztensor_fuzz::Folder;

static FOLDER: Folder = Folder::new("gguf/split", "model-00002-of-00003.gguf");

fuzz_target!(|data: &[u8]| -> Corpus { FOLDER.open(data, &[FileFormat::Gguf]) });
