#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;
use ztensor_fuzz::Folder;

static NAMED: Folder = Folder::new(
    "safetensors_ranks/three",
    "shard-00003-model-00001-of-00002.safetensors",
);
static WITH_METADATA: Folder = Folder::new("safetensors_ranks/distcp", "__2_0.distcp");

fuzz_target!(|data: &[u8]| -> Corpus {
    WITH_METADATA.open_whole(data, &[FileFormat::Torch]);
    NAMED.open_whole(data, &[FileFormat::SafeTensors])
});
