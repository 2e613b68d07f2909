//! What a save of a whole model does on disk: shards, cancelling, and saves in the background.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use ztensor::{
    Checkpoint, DType, Error, FileFormat, NewTensor, Progress, Reader, SaveOptions, WriteOptions,
};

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

pub fn to_bytes(model: &Checkpoint, format: FileFormat) -> ztensor::Result<(Vec<u8>, Vec<String>)> {
    let mut bytes = Vec::new();
    let saved = SaveOptions::new()
        .format(format)
        .save_to(model, &mut bytes)?;
    assert_eq!(saved.bytes, bytes.len() as u64);
    Ok((bytes, saved.warnings))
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
    // A loader that still holds the first index must not find its names again.
    check(4, 3, 5000, &[index, "model_2-00001-of-00001.safetensors"]);
    assert_eq!(Reader::open(&path).unwrap().tensors().len(), 4);

    let saved = save(&filled(1, 1, 0), &path, None).unwrap();
    assert!(saved.warnings[0].contains(index));
    assert_eq!(names(folder), ["model.safetensors"]);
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
