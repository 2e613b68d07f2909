//! What a save does when it is told nothing: its format, its checksums, and what it refuses.

use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use ztensor::FileFormat::{Gguf, Npz, SafeTensors, Zt};
use ztensor::{
    Checkpoint, Checksum, Compression, DType, Error, NewTensor, Reader, SaveOptions, WriteOptions,
    Writer,
};

use crate::saving::{filled, save, to_bytes};

fn fixture(relative: &str) -> PathBuf {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    fixtures.join(relative)
}

#[test]
fn the_last_tensor_extension_chooses_the_format() {
    let (folder, model) = (tempfile::tempdir().unwrap(), filled(1, 4, 1));
    for (name, format) in [
        ("m.safetensors.tmp", SafeTensors),
        (".m.SafeTensors.123.part", SafeTensors),
        ("m.safetensors~", SafeTensors),
        ("m.safetensors_tmp", SafeTensors),
        ("m.gguf-1.part", Gguf),
        ("m.npzx", Zt),
        ("m.zt.part", Zt),
        ("m.pt.gguf", Gguf),
        ("m.zt.npz", Npz),
        ("m.v1.5", Zt),
        ("safetensors", Zt),
    ] {
        let path = folder.path().join(name);
        assert!(save(&model, &path, None).unwrap().warnings.is_empty());
        assert_eq!(Reader::open(path).unwrap().file_format(), format, "{name}");
    }
    for name in ["m.pt", "m.onnx.tmp", "m.zt.h5", "pytorch_model.bin"] {
        let path = folder.path().join(name);
        assert!(matches!(model.save(&path), Err(Error::InvalidArgument(_))));
        assert!(Writer::create(&path).is_err() && !path.exists());
        let saved = SaveOptions::new().format(Zt).save(&model, &path).unwrap();
        assert!(saved.warnings[0].contains("the name is that of"));
        Writer::append(&path).unwrap().finish().unwrap();
    }
    assert!(Writer::create(folder.path().join("new.safetensors")).is_err());

    let fallback = SaveOptions::new().fallback_format(SafeTensors);
    assert_eq!(fallback.format_for("m.pt"), SafeTensors);
    assert_eq!(fallback.format_for("m.zt.tmp"), Zt);
    assert_eq!(fallback.compress(Compression::Planes).format_for("m"), Zt);
}

#[test]
fn compressed_tensors_get_a_checksum_unless_told_otherwise() {
    let checksum_of = |bytes: Vec<u8>| {
        let reader = Reader::new(Cursor::new(bytes)).unwrap();
        let data = reader.get("a").unwrap().components.get("data").unwrap();
        data.checksum().map(|text| text[..6].to_owned())
    };
    let compressed = || SaveOptions::new().compress(Compression::Zstd(1));
    for (options, expected) in [
        (SaveOptions::new(), None),
        (compressed(), Some("crc32c")),
        (compressed().checksum(Checksum::Sha256), Some("sha256")),
        (compressed().checksum(Checksum::None), None),
    ] {
        let mut bytes = Vec::new();
        options.save_to(&filled(1, 100, 1), &mut bytes).unwrap();
        assert_eq!(checksum_of(bytes).as_deref(), expected);
    }
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    let tensor = writer.add_with("a", &[1], &[1f32]);
    tensor.compress(Compression::Planes).write().unwrap();
    writer.finish().unwrap();
    assert_eq!(checksum_of(bytes).as_deref(), Some("crc32c"));
}

#[test]
fn no_flipped_bit_of_a_checksummed_manifest_goes_unnoticed() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut model) = (folder.path().join("m.zt"), filled(2, 4, 1));
    model.set_attribute("step", 7);
    let options = SaveOptions::new().checksum(Checksum::Crc32c);
    options.save(&model, &path).unwrap();
    // An edit covers the manifest anew, also if it adds no checksum of its own.
    let mut writer = Writer::append(&path).unwrap();
    writer.add("c", &[1], &[1u8]).unwrap();
    writer.finish().unwrap();
    ztensor::remove_tensors(&path, &path, &["a"]).unwrap();

    let bytes = fs::read(&path).unwrap();
    assert_eq!(Reader::new(Cursor::new(&bytes)).unwrap().keys(), ["b", "c"]);
    let footer = bytes.len() - 16;
    let start = footer - u64::from_le_bytes(*bytes[footer..].first_chunk().unwrap()) as usize;
    for bit in 8 * start..8 * bytes.len() {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(Reader::new(Cursor::new(damaged)).is_err(), "bit {bit}");
    }
}

#[test]
fn a_tied_weight_is_stored_once_or_said_to_be_repeated() {
    let (source, _) = to_bytes(&filled(2, 10_000, 3), SafeTensors).unwrap();
    let source = Reader::new(Cursor::new(source)).unwrap();
    let copy = |name, new| NewTensor::from_reader(&source, name).unwrap().rename(new);
    let model = Checkpoint::from_iter([copy("a", "embed"), copy("b", "b"), copy("a", "head")]);
    let (bytes, warnings) = to_bytes(&model, Zt).unwrap();
    assert!(bytes.len() < 21_000 && warnings.is_empty());

    let tied = Reader::new(Cursor::new(bytes)).unwrap();
    assert_eq!(tied.read_data("head").unwrap(), [3; 10_000]);
    let (bytes, warnings) = to_bytes(&Checkpoint::from_reader(&tied), SafeTensors).unwrap();
    assert!(bytes.len() > 30_000 && warnings[0].ends_with("a copy of its own: \"head\""));
}

#[test]
fn safetensors_from_torch_say_so_in_every_file() {
    let folder = tempfile::tempdir().unwrap();
    let source = Reader::open(fixture("shards/torch")).unwrap();
    let path = folder.path().join("m.safetensors");
    let saving = crate::saving::options(Some(1), Default::default())
        .save_in_background(&Checkpoint::from_reader(&source), path);
    let paths = saving.unwrap().wait().unwrap().paths;
    assert!(paths.len() > 2);
    for path in paths {
        assert_eq!(
            Reader::open(path).unwrap().attributes()["format"],
            "pt".into()
        );
    }
}

#[test]
fn a_source_whose_entries_are_all_skipped_replaces_nothing() {
    let header = br#"{"w":{"dtype":"Q3","shape":[1],"data_offsets":[0,1]}}"#;
    let source = [&(header.len() as u64).to_le_bytes()[..], header, &[0]].concat();
    let source = Reader::new(Cursor::new(source)).unwrap();
    for shard_size in [None, Some(1000)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("m.safetensors");
        save(&filled(1, 1, 1), &path, shard_size).unwrap();
        let error = Checkpoint::from_reader(&source).save(&path).unwrap_err();
        assert!(error.to_string().contains("every entry"), "{error}");
        assert_eq!(Reader::open(&path).unwrap().keys(), ["a"]);
    }
}

#[test]
fn new_values_must_have_the_stored_type_and_shape() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut model) = (folder.path().join("m.zt"), Checkpoint::new());
    model.add("w", &[2, 3], &[0f32; 6]);
    model.save(&path).unwrap();
    let replace = |shape: &[u64], dtype: DType| {
        let tensor = NewTensor::from_bytes("w", shape, dtype, vec![1; 24]);
        let replaced = WriteOptions::new().replace_values(&path, &tensor);
        replaced.map_err(|error| error.to_string())
    };
    for (shape, dtype, cause) in [
        (&[2, 3][..], DType::I32, "holds f32, not i32"),
        (&[24], DType::U8, "holds f32, not u8"),
        (&[3, 2], DType::F32, "shape [2, 3], not [3, 2]"),
    ] {
        assert!(replace(shape, dtype).unwrap_err().contains(cause));
    }
    assert_eq!(
        Reader::open(&path).unwrap().read_data("w").unwrap(),
        [0; 24]
    );
    replace(&[2, 3], DType::F32)
        .and(replace(&[6], DType::F32))
        .unwrap();
    assert_eq!(
        Reader::open(&path).unwrap().read_data("w").unwrap(),
        [1; 24]
    );
}

#[test]
fn a_shard_index_is_not_replaced_by_a_tensor_file() {
    let (folder, model) = (tempfile::tempdir().unwrap(), filled(2, 64, 1));
    let shards = SaveOptions::new().max_shard_size(100);
    let saved = shards.save(&model, folder.path().join("m.safetensors"));
    let index = saved.unwrap().paths.pop().unwrap();
    let before = fs::read(&index).unwrap();
    for options in [shards, SaveOptions::new(), SaveOptions::new().format(Zt)] {
        let error = options.save(&model, &index).unwrap_err().to_string();
        assert!(error.contains("name of a shard index"), "{error}");
    }
    assert_eq!(fs::read(&index).unwrap(), before);
}
