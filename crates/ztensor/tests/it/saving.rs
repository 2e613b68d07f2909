//! Saves of a whole model, in each format that we write.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use ztensor::{
    Checkpoint, DType, Error, FileFormat, Format, GgmlType, LogicalType, NewTensor, Progress,
    Reader, SaveOptions, Value, WriteOptions,
};

use crate::fixture::{self, Expected, describe};
use crate::handmade::{noise, open};

/// A file name and a shard size for every kind of save.
pub const TARGETS: [(&str, Option<u64>); 5] = [
    ("model.zt", None),
    ("model.safetensors", None),
    ("model.gguf", None),
    ("model.npz", None),
    ("model.safetensors", Some(6 << 20)),
];

pub fn options(shard_size: Option<u64>, progress: Progress) -> SaveOptions {
    let options =
        SaveOptions::new().write_options(WriteOptions::new().sync(false).progress(progress));
    shard_size
        .into_iter()
        .fold(options, SaveOptions::max_shard_size)
}

pub fn save(
    model: &Checkpoint,
    path: &Path,
    shard_size: Option<u64>,
) -> ztensor::Result<ztensor::Saved> {
    options(shard_size, Progress::new()).save(model, path)
}

/// Tensors `a`, `b` and so on, of `len` bytes that are all `fill`.
pub fn filled(count: u8, len: usize, fill: u8) -> Checkpoint<'static> {
    let tensor = |name: u8| {
        NewTensor::from_bytes(
            char::from(name).to_string(),
            &[len as u64],
            DType::I8,
            vec![fill; len],
        )
    };
    (b'a'..b'a' + count).map(tensor).collect()
}

pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

fn names(folder: &Path) -> Vec<String> {
    let name = |path: PathBuf| path.file_name().unwrap().to_str().unwrap().to_owned();
    contents(folder).into_keys().map(name).collect()
}

fn to_bytes(model: &Checkpoint, format: FileFormat) -> ztensor::Result<(Vec<u8>, Vec<String>)> {
    let mut bytes = Vec::new();
    let saved = SaveOptions::new()
        .format(format)
        .save_to(model, &mut bytes)?;
    assert_eq!(saved.bytes, bytes.len() as u64);
    Ok((bytes, saved.warnings))
}

#[test]
fn every_tensor_of_every_fixture_is_kept_or_refused_by_name() {
    let mut kept = 0;
    for (path, case) in fixture::cases() {
        let Expected::Contents { tensors, .. } = case else {
            continue;
        };
        let reader = Reader::open(&path).unwrap();
        for format in [FileFormat::SafeTensors, FileFormat::Gguf, FileFormat::Npz] {
            let mut model = Checkpoint::from_reader(&reader);
            let options = SaveOptions::new().format(format);
            let mut expected = tensors.clone();
            model.retain(|name| {
                let alone = Checkpoint::from_iter(NewTensor::from_reader(&reader, name));
                let Err(error) = options.check(&alone, "out") else {
                    return true;
                };
                assert!(error.to_string().contains(&format!("{name:?}")), "{error}");
                assert!(matches!(error, Error::Unsupported(_)) && expected.remove(name).is_some());
                false
            });
            let copy = open(to_bytes(&model, format).unwrap().0).unwrap();
            copy.verify_archive().unwrap();
            let mut found = describe(&copy).unwrap();
            let mut original = describe(&reader).unwrap();
            original.retain(|name, _| expected.contains_key(name));
            // Any byte but zero is true, and is saved as 1.
            for tensors in [&mut found, &mut original] {
                tensors
                    .values_mut()
                    .filter(|tensor| tensor["dtype"] == "bool")
                    .for_each(|tensor| drop(tensor["sha256"].take()));
            }
            assert_eq!(
                (copy.file_format(), &found),
                (format, &original),
                "{path:?}"
            );
            kept += found.len();
        }
    }
    assert!(kept > 1000, "{kept}");
}

#[test]
fn files_hold_every_tensor_aligned_and_equal_the_bytes_in_memory() {
    let (odd, large) = (noise(3, 1), noise(5 << 20, 2));
    let mut model = Checkpoint::new();
    model.push(NewTensor::from_bytes("odd", &[3], DType::I8, &odd));
    model.add("wide \"é\"", &[2, 1], &[1.5f64, -2.]);
    model.add("/scalar/../", &[], &[7i16]);
    model.add::<f32>("empty", &[0, 4], &[]);
    model.push(NewTensor::from_fn("large", &[5 << 18], DType::I32, |out| {
        large
            .chunks(999_999)
            .try_for_each(|piece| out.write_all(piece))
    }));
    for (name, shard_size) in TARGETS {
        let folder = tempfile::tempdir().unwrap();
        let progress = Progress::new();
        let saved = options(shard_size, progress.clone())
            .save(&model, folder.path().join(name))
            .unwrap();
        assert_eq!([progress.done(), progress.total()], [model.byte_len(); 2]);
        let files = contents(folder.path());
        assert!(files.keys().eq(&saved.paths) && saved.warnings.is_empty());
        assert_eq!(
            files.values().map(Vec::len).sum::<usize>() as u64,
            saved.bytes
        );
        assert_eq!(progress.counters().bytes, saved.bytes);
        if shard_size.is_none() {
            assert!(files[&saved.paths[0]] == to_bytes(&model, saved.format).unwrap().0);
        }
        let reader = Reader::open(folder.path()).unwrap();
        assert_eq!(reader.view_as::<f64>("wide \"é\"").unwrap(), [1.5, -2.]);
        assert_eq!(reader.view_as::<i16>("/scalar/../").unwrap(), [7]);
        assert_eq!(reader.get("empty").unwrap().shape, [0, 4]);
        assert_eq!(reader.view_as::<i32>("large").unwrap().len(), 5 << 18);
        assert!(reader.view("large").unwrap() == large && reader.view("odd").unwrap() == odd);
    }
}

#[test]
fn what_a_format_cannot_hold_is_refused_before_anything_is_written() {
    use FileFormat::{Gguf, Npz, SafeTensors, Zt};
    let q8 = || Format::Ggml(GgmlType::from_name("gguf.q8_0").unwrap());
    let blocks = |shape| NewTensor::object("t", shape, q8()).component("data", &[0u8; 34]);
    let sparse = NewTensor::object("t", &[2], Format::SparseCoo)
        .component("values", &[1f32])
        .component("coords", &[1u64]);
    for (format, tensor, cause) in [
        (
            Npz,
            NewTensor::from_bytes("t", &[1], DType::BF16, &[0; 2]),
            "no type for bf16",
        ),
        (Npz, NewTensor::new("t\0", &[1], &[0u8]), "this name"),
        (
            Npz,
            NewTensor::new("first.npy", &[1], &[0u8]),
            "numpy would give",
        ),
        (Gguf, NewTensor::new("t", &[1], &[0u8]), "no type for u8"),
        (
            Gguf,
            NewTensor::from_bytes("t", &[1], LogicalType::Complex64, &[0; 8]),
            "complex64",
        ),
        (Gguf, blocks(&[2, 16]), "whole blocks"),
        (
            Gguf,
            blocks(&[32]).attribute("byte_order", "big"),
            "big-endian",
        ),
        (SafeTensors, blocks(&[32]), "no type for gguf.q8_0"),
        (SafeTensors, sparse, "sparse_coo"),
        (
            SafeTensors,
            NewTensor::new("__metadata__", &[1], &[0u8]),
            "keeps this name",
        ),
        (
            SafeTensors,
            NewTensor::from_bytes("t", &[1], LogicalType::F4E2M1, &[0]),
            "whole bytes",
        ),
        (Zt, NewTensor::new("first", &[1], &[0u8]), "two tensors"),
        (Zt, NewTensor::new("t", &[2], &[0u8]), "needs 2"),
    ] {
        let first = NewTensor::from_fn("first", &[1], DType::F32, |_| panic!("it was written"));
        let error = to_bytes(&Checkpoint::from_iter([first, tensor]), format).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_function_must_write_just_its_tensor() {
    for (len, cause) in [(3, "wrote 3 of the 4"), (5, "more bytes")] {
        let tensor = NewTensor::from_fn("t", &[1], DType::F32, move |out| {
            let _ = out.write_all(&vec![0; len]);
            Ok(())
        });
        let error =
            to_bytes(&Checkpoint::from_iter([tensor]), FileFormat::SafeTensors).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn metadata_is_kept_or_dropped_with_a_warning() {
    let mut model =
        Checkpoint::from_iter([NewTensor::new("t", &[1], &[1f32]).attribute("unit", "m")]);
    model.set_attribute("text", "a \"b\"\n");
    model.set_attribute("count", 7);
    model.set_attribute("list", vec![Value::from(0.1f64), Value::from(0.5f64)]);
    model.set_attribute("nothing", Value::Null);
    model.set_attribute("general.alignment", "wide");
    model.set_attribute("split.count", 3);
    let all = model.attributes_mut().clone();
    for (format, dropped) in [
        (FileFormat::Zt, &[][..]),
        (
            FileFormat::SafeTensors,
            &["count", "list", "nothing", "split.count"],
        ),
        (
            FileFormat::Gguf,
            &["general.alignment", "nothing", "split.count"],
        ),
        (
            FileFormat::Npz,
            &Vec::from_iter(all.keys().map(String::as_str))[..],
        ),
    ] {
        let (bytes, warnings) = to_bytes(&model, format).unwrap();
        let (copy, warnings) = (open(bytes).unwrap(), warnings.join("; "));
        for (key, value) in &all {
            let is_dropped = dropped.contains(&key.as_str());
            assert_eq!(copy.attributes().get(key), (!is_dropped).then_some(value));
            assert_eq!(
                warnings.contains(&format!("{key:?}")),
                is_dropped,
                "{warnings}"
            );
        }
        assert_eq!(warnings.contains("\"t\""), format != FileFormat::Zt);
    }
}

#[test]
fn gguf_comes_back_from_zt_byte_for_byte() {
    for name in [
        "gguf/metadata.gguf",
        "gguf/types.gguf",
        "same_tensors/model.gguf",
    ] {
        let reader = Reader::open(fixture::path(name)).unwrap();
        let (zt, _) = to_bytes(&Checkpoint::from_reader(&reader), FileFormat::Zt).unwrap();
        let between = open(zt).unwrap();
        assert_eq!(between.attributes().len(), reader.attributes().len());
        let (back, _) = to_bytes(&Checkpoint::from_reader(&between), FileFormat::Gguf).unwrap();
        let original = fs::read(fixture::path(name)).unwrap();
        // A file without tensors need not pad its header.
        let padding = back.strip_prefix(&original[..]).expect(name);
        assert!(
            padding.len() < 64 && padding.iter().all(|&byte| byte == 0),
            "{name}"
        );
    }
}

#[test]
fn a_gguf_key_that_outgrows_its_type_takes_another() {
    let reader = Reader::open(fixture::path("gguf/metadata.gguf")).unwrap();
    let mut model = Checkpoint::from_reader(&reader);
    model.attributes_mut().remove("general.alignment");
    model
        .attributes_mut()
        .values_mut()
        .for_each(|value| *value = Value::Int(-1 << 40));
    let copy = open(to_bytes(&model, FileFormat::Gguf).unwrap().0).unwrap();
    assert_eq!(copy.attributes(), model.attributes_mut());
}

#[test]
fn a_gguf_file_that_is_passed_over_leaves_nothing_in_the_model() {
    let folder = tempfile::tempdir().unwrap();
    let copy = |from, to| fs::copy(fixture::path(from), folder.path().join(to)).unwrap();
    let saved = || {
        let reader = Reader::open(&folder).unwrap();
        let model = Checkpoint::from_reader(&reader);
        to_bytes(&model, FileFormat::Zt).unwrap().0
    };
    copy("gguf/version2.gguf", "weights.gguf");
    let alone = saved();
    copy("gguf/metadata.gguf", "vocabulary.gguf");
    assert!(saved() == alone);
}

#[test]
fn a_format_that_is_given_by_name_is_checked_as_that_format() {
    let saved = |format, index: u64| {
        let tensor = NewTensor::object("a", &[2], format)
            .component_bytes("values", DType::U8, vec![1])
            .component_bytes("coords", DType::U64, index.to_le_bytes().to_vec());
        to_bytes(&Checkpoint::from_iter([tensor]), FileFormat::Zt).is_ok()
    };
    for format in [Format::SparseCoo, Format::Other("sparse_coo".into())] {
        assert!(saved(format.clone(), 1) && !saved(format, 2));
    }
}

#[test]
fn shards_fit_their_limit_and_replace_the_old_model_under_new_names() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, index) = (&folder.path().join("new"), "model.safetensors.index.json");
    let path = folder.join("model.safetensors");
    let check = |count, fill, shard_size, expected: &[&str]| {
        let mut model = filled(count, 1000, fill);
        model.set_attribute("format", "pt");
        model.set_attribute("total_parameters", 4000);
        let saved = save(&model, &path, Some(shard_size)).unwrap();
        assert_eq!(names(folder), expected);
        assert!(
            saved
                .paths
                .iter()
                .all(|path| path.metadata().unwrap().len() <= shard_size)
        );
        let reader = Reader::open(folder).unwrap();
        assert_eq!(reader.attributes(), model.attributes_mut());
        let loaded = reader.load_all().unwrap();
        assert!(
            loaded.len() == usize::from(count)
                && loaded.iter().all(|tensor| tensor.bytes() == [fill; 1000])
        );
    };
    let usual = [
        "model-00001-of-00002.safetensors",
        "model-00002-of-00002.safetensors",
        index,
    ];
    check(4, 1, 3000, &usual);
    check(
        4,
        2,
        3000,
        &[
            index,
            "model_1-00001-of-00002.safetensors",
            "model_1-00002-of-00002.safetensors",
        ],
    );
    check(4, 3, 3000, &usual);

    let saved = save(&filled(1, 1, 0), &path, None).unwrap();
    assert!(saved.warnings[0].contains(index));
    check(2, 4, 3000, &["model-00001-of-00001.safetensors", index]);

    let saved = save(&filled(1, 1000, 0), &path, Some(10)).unwrap();
    assert!(saved.warnings[0].contains("over the size limit: \"a\""));
}

#[test]
fn a_folder_is_refused_as_the_name_of_a_model() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |name, shard_size| {
        let options = options(shard_size, Progress::new()).format(FileFormat::SafeTensors);
        let saved = options.save(&filled(1, 1, 0), folder.path().join(name));
        saved.unwrap_err().to_string()
    };
    for name in [".", "new/", "v1.0/"] {
        assert!(refusal(name, None).contains("names a folder"), "{name}");
        assert!(refusal(name, Some(100)).contains("DIR/model"), "{name}");
    }
    assert!(refusal("new", Some(100)).contains("DIR/model"));
    assert!(names(folder.path()).is_empty());
}

#[test]
fn more_shards_than_a_process_keeps_open_are_written() {
    let folder = tempfile::tempdir().unwrap();
    let tensors = (0..70)
        .map(|number: u8| NewTensor::from_bytes(number.to_string(), &[1], DType::U8, vec![number]));
    save(
        &tensors.collect(),
        &folder.path().join("m.safetensors"),
        Some(1),
    )
    .unwrap();
    assert_eq!(names(folder.path()).len(), 71);
    assert_eq!(
        Reader::open(folder.path())
            .unwrap()
            .read_data("69")
            .unwrap(),
        [69]
    );
}

#[test]
fn a_cancelled_save_changes_nothing() {
    let model = filled(3, 5 << 20, 2);
    for (name, shard_size) in TARGETS {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        save(&filled(3, 10, 1), &path, shard_size).unwrap();
        let before = contents(folder.path());
        let cancel_late = || {
            Progress::with_observer(|progress| {
                if progress.done() > 11 << 20 {
                    progress.cancel();
                }
            })
        };
        let now = options(shard_size, cancel_late()).save(&model, &path);
        let later = options(shard_size, cancel_late())
            .save_in_background(&model, &path)
            .unwrap();
        assert!(matches!(
            (now, later.wait()),
            (Err(Error::Cancelled), Err(Error::Cancelled))
        ));
        assert_eq!(contents(folder.path()), before);
    }
}

#[test]
fn a_source_that_changes_leaves_the_destination_alone() {
    let rewrite = |path: &Path| {
        let (file, bytes) = (fs::File::options().write(true).open(path)?, fs::read(path)?);
        io::Write::write_all(&mut &file, &bytes)?;
        // File times are coarser than this test is slow.
        file.set_modified(std::time::UNIX_EPOCH)
    };
    let replace = |path: &Path| {
        fs::copy(path, path.with_extension("new"))?;
        fs::rename(path.with_extension("new"), path)
    };
    let changes: [fn(&Path) -> io::Result<()>; 3] = [rewrite, replace, |path| fs::write(path, "")];
    for ((name, shard_size), change) in TARGETS
        .into_iter()
        .flat_map(|target| changes.map(|change| (target, change)))
    {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let source = save(
            &filled(2, 100, 1),
            &from.path().join("m.safetensors"),
            Some(200),
        )
        .unwrap();
        save(&filled(1, 1, 0), &to.path().join(name), shard_size).unwrap();
        let before = contents(to.path());
        let reader = Reader::open(from.path()).unwrap();
        let mut model = Checkpoint::new();
        model.push(NewTensor::from_fn("during", &[0], DType::I8, |_| {
            change(&source.paths[1])
        }));
        model.extend(["a", "b"].map(|name| NewTensor::from_reader(&reader, name).unwrap()));
        let error = save(&model, &to.path().join(name), shard_size).unwrap_err();
        assert!(
            matches!(&error, Error::Changed { file, .. } if file.contains("00002-of")),
            "{error}"
        );
        assert_eq!(contents(to.path()), before);
    }
}

#[test]
fn a_background_save_has_its_own_copy_and_keeps_its_place_in_line() {
    let folder = tempfile::tempdir().unwrap();
    let (path, other) = (
        folder.path().join("m.safetensors"),
        folder.path().join("other.zt"),
    );
    let (release, held) = mpsc::channel::<()>();
    let held = std::sync::Mutex::new(held);
    let stall = Progress::with_observer(move |_| {
        let _ = held.lock().unwrap().recv();
    });
    let mut values = vec![1u8; 17 << 20];
    let start = |values: &[u8], path: &Path, progress| {
        let mut model = Checkpoint::new();
        model.add("t", &[values.len() as u64], values);
        model.push(NewTensor::from_fn("made", &[1], DType::U8, |out| {
            out.write_all(&values[..1])
        }));
        options(None, progress)
            .save_in_background(&model, path)
            .unwrap()
    };
    let (first, copy) = (
        start(&values, &path, stall.clone()),
        start(&values, &other, stall),
    );
    values.fill(2);
    let second = start(&values[..1], &path, Progress::new());
    std::thread::sleep(std::time::Duration::from_millis(50));
    assert!(!first.is_finished() && !second.is_finished() && !path.exists());
    drop(release);
    for save in [second, first, copy] {
        save.wait().unwrap();
    }
    assert_eq!(Reader::open(&path).unwrap().read_data("t").unwrap(), [2]);
    let copy = Reader::open(&other).unwrap();
    assert!(
        copy.read_data("t").unwrap() == vec![1; 17 << 20] && copy.read_data("made").unwrap() == [1]
    );

    let failed = start(&[0], &folder.path().join("absent/m.zt"), Progress::new());
    assert!(failed.wait().unwrap_err().to_string().contains("absent"));
}

#[cfg(unix)]
#[test]
fn nothing_writes_into_the_hugging_face_cache() {
    let cache = tempfile::tempdir().unwrap();
    let (blobs, snapshot) = (
        cache.path().join("blobs"),
        cache.path().join("snapshots/0a"),
    );
    fs::create_dir_all(&snapshot)
        .and(fs::create_dir(&blobs))
        .unwrap();
    fs::write(
        blobs.join("1f"),
        to_bytes(&filled(1, 1, 0), FileFormat::Zt).unwrap().0,
    )
    .unwrap();
    let link = snapshot.join("model.safetensors");
    std::os::unix::fs::symlink("../../blobs/1f", &link).unwrap();
    let before = contents(&blobs);
    for error in [
        save(&filled(1, 1, 1), &link, None).unwrap_err(),
        save(&filled(1, 1, 1), &link, Some(1000)).unwrap_err(),
        save(&filled(1, 1, 1), &blobs.join("1f"), None).unwrap_err(),
        ztensor::Writer::append(&link).unwrap_err(),
        ztensor::replace_tensor(&link, "a", &[1]).unwrap_err(),
    ] {
        assert!(error.to_string().contains("Hugging Face cache"), "{error}");
    }
    assert_eq!((contents(&blobs), names(&snapshot).len()), (before, 1));
}
