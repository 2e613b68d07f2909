#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::FileFormat;
use ztensor_fuzz::Folder;

/// Each with a key that marks its file.
static FOLDERS: [(&str, Folder); 4] = [
    (
        "_class_name",
        Folder::new("folders/pipeline", "model_index.json"),
    ),
    ("path", Folder::new("folders/embedder", "modules.json")),
    ("types", Folder::new("folders/router", "router_config.json")),
    (
        "weight_map",
        Folder::new("folders/stale_index", "model.safetensors.index.json"),
    ),
];

fuzz_target!(|data: &[u8]| -> Corpus {
    let text = String::from_utf8_lossy(data);
    match FOLDERS.iter().find(|(key, _)| text.contains(key)) {
        Some((_, folder)) => folder.open_whole(data, &[FileFormat::SafeTensors]),
        None => Corpus::Reject,
    }
});
