//! One model as release 0.2.0 saved it in each format. These files must never be made again.

use std::fs;
use std::path::{Path, PathBuf};

use ztensor::{Checkpoint, FileFormat, Reader, SaveOptions};

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/stored/v0.2.0")
        .join(name)
}

#[test]
fn every_saved_format_opens_whole() -> ztensor::Result<()> {
    for (name, architecture, width) in [
        ("model.zt", Some("sample"), Some(3)),
        ("model.gguf", Some("sample"), Some(3)),
        ("shards", Some("sample"), Some(3)),
        ("model.safetensors", Some("sample"), None),
        ("model.npz", None, None),
    ] {
        let reader = Reader::open(stored(name))?;
        assert_eq!(reader.keys(), ["steps", "weight"], "{name}");
        assert_eq!(
            reader.read_rows::<f32>("weight", 0..2)?,
            [0., 1., 2., 3., 4., 5.]
        );
        assert_eq!(reader.read_as::<i32>("steps")?, [7, -8]);
        let attribute = |key| reader.attributes().get(key);
        let found = attribute("general.architecture").and_then(|it| it.as_str());
        assert_eq!(found, architecture, "{name}");
        assert_eq!(
            attribute("width").and_then(|it| it.as_u64()),
            width,
            "{name}"
        );
    }
    Ok(())
}

#[test]
fn a_zt_file_remembers_the_types_of_its_gguf_keys() -> ztensor::Result<()> {
    let (reader, mut bytes) = (Reader::open(stored("model.zt"))?, Vec::new());
    let options = SaveOptions::new().format(FileFormat::Gguf);
    options.save_to(&Checkpoint::from_reader(&reader), &mut bytes)?;
    assert_eq!(bytes, fs::read(stored("model.gguf"))?);
    Ok(())
}
