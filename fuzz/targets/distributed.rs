#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;
use ztensor_fuzz::Folder;

static METADATA: Folder = Folder::new("distributed/four_ranks", ".metadata");
static DATA: Folder = Folder::new("distributed/four_ranks", "__0_0.distcp");

fuzz_target!(|data: &[u8]| -> Corpus {
    let folder = if data.starts_with(b"PK") {
        &DATA
    } else {
        &METADATA
    };
    folder.open_whole(data, &[FileFormat::Torch])
});
