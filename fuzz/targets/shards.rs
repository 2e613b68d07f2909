#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;
use ztensor_fuzz::Folder;

static FOLDER: Folder = Folder::new("shards/safetensors", "model.safetensors.index.json");

fuzz_target!(|data: &[u8]| -> Corpus { FOLDER.open(data, &[FileFormat::SafeTensors]) });
