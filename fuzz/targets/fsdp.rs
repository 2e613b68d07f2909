#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;
use ztensor_fuzz::Folder;

/// Each with a key that marks its files.
static FOLDERS: [(&str, Folder); 3] = [
    (
        "one_row",
        Folder::new("fsdp/meshes", "model_world_size_4_rank_1.pt"),
    ),
    (
        "sharded_row",
        Folder::new("fsdp/earlier", "model_world_size_2_rank_0.pt"),
    ),
    ("", Folder::new("fsdp/two", "model_world_size_2_rank_0.pt")),
];

fuzz_target!(|data: &[u8]| -> Corpus {
    let text = String::from_utf8_lossy(data);
    let (_, folder) = FOLDERS.iter().find(|(key, _)| text.contains(key)).unwrap();
    ztensor_fuzz::stream(data, &[FileFormat::Torch]);
    folder.open_whole(data, &[FileFormat::Torch])
});
