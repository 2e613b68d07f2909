//! Whatever happens to a writer, nothing that was there is lost.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use ztensor::{Checksum, Compression, DType, Error, Reader, Value, Writer};

use crate::handmade::{cbor, file_with_manifest, map, noise, object, open};

fn old_model() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.zt");
    let mut writer = Writer::create(&path).unwrap();
    writer.add("old", &[9000], &noise(9000, 1)).unwrap();
    writer.finish().unwrap();
    (folder, path)
}

fn assert_untouched(path: &Path) {
    let reader = Reader::open(path).unwrap();
    assert_eq!(reader.keys(), ["old"]);
    assert_eq!(reader.read_data("old").unwrap(), noise(9000, 1));
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn refused_tensors_leave_the_writer_usable() {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    writer.add("a", &[1], &[1u8]).unwrap();
    let too_deep = (0..200).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
    for (result, cause) in [
        (writer.add("a", &[1], &[2u8]), "already has"),
        (writer.add("b", &[3], &[2u8]), "needs 3"),
        (writer.add("b", &[u64::MAX, 2], &[2u8]), "too many"),
        (writer.add("b", &[1; 65], &[2u8]), "rank"),
        (
            writer.add_bytes("b", &[1], DType::Bool, &[2]).write(),
            "neither 0 nor 1",
        ),
        (
            writer
                .add_bytes("b", &[1], DType::Bool, &[2])
                .compress(Compression::Planes)
                .write(),
            "neither 0 nor 1",
        ),
        (
            writer
                .add_with("b", &[1], &[2u8])
                .compress(Compression::Zstd(23))
                .write(),
            "level",
        ),
        (
            writer
                .add_with("b", &[1], &[2u8])
                .attribute("k", too_deep.clone())
                .write(),
            "nesting",
        ),
        (
            writer.add_csr("b", &[1, 2], &[1u8], &[2], &[0, 1]).write(),
            "outside",
        ),
        (
            writer.add_csr("b", &[1, 2], &[1u8], &[0], &[0, 0]).write(),
            "indptr",
        ),
        (
            writer.add_coo("b", &[2, 2], &[1u8], &[0, 1, 1]).write(),
            "coords",
        ),
        (writer.set_attribute("k", Value::Int(i128::MAX)), "64 bits"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    writer
        .add_with("b", &[1], &[3u8])
        .compress(Compression::Zstd(3))
        .write()
        .unwrap();
    writer.finish().unwrap();
    let loaded = open(bytes).unwrap().load_all().unwrap();
    assert_eq!(
        loaded
            .iter()
            .map(|tensor| (tensor.name(), tensor.bytes()[0]))
            .collect::<Vec<_>>(),
        [("a", 1), ("b", 3)]
    );
}

#[test]
fn a_damaged_source_is_not_copied() {
    let mut source = Vec::new();
    let mut writer = Writer::new(&mut source).unwrap();
    writer
        .add_with("t", &[4], &[1u8; 4])
        .checksum(Checksum::Crc32c)
        .write()
        .unwrap();
    writer.finish().unwrap();
    source[64] = 0;

    let (reader, mut copy) = (open(source).unwrap(), Vec::new());
    let mut writer = Writer::new(&mut copy).unwrap();
    assert!(matches!(
        writer.add_from(&reader, "t").unwrap().write(),
        Err(Error::ChecksumMismatch { .. })
    ));
    writer.finish().unwrap();
    assert!(open(copy).unwrap().tensors().is_empty());
}

#[test]
fn a_writer_cannot_finish_after_a_failed_write() {
    struct FailsOnce(bool);
    impl Write for FailsOnce {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if std::mem::take(&mut self.0) {
                Err(io::ErrorKind::StorageFull.into())
            } else {
                Ok(bytes.len())
            }
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut writer = Writer::new(FailsOnce(true)).unwrap();
    let error = writer
        .add("a", &[1 << 20], &vec![0u8; 1 << 20])
        .unwrap_err();
    assert!(matches!(error, Error::Io(error) if error.kind() == io::ErrorKind::StorageFull));
    assert!(writer.add("b", &[1], &[0u8]).is_err());
    assert!(writer.finish().is_err());
}

#[test]
fn a_dropped_writer_changes_nothing() {
    let (_folder, path) = old_model();
    for start in [Writer::create, Writer::append] {
        let mut writer = start(&path).unwrap();
        writer.add("new", &[5 << 20], &vec![1u8; 5 << 20]).unwrap();
        drop(writer);
        assert_untouched(&path);
    }
}

#[test]
fn appending_keeps_what_it_does_not_understand() {
    let (_folder, path) = old_model();
    let objects = map([("odd", object(&[1], 1, [("encoding", "lz9".into())]))]);
    let manifest = map([
        ("later", "kept".into()),
        ("attributes", map([("a", 1.into())])),
        ("objects", objects),
    ]);
    fs::write(&path, file_with_manifest(&[7], &cbor(&manifest))).unwrap();

    let mut writer = Writer::append(&path).unwrap();
    assert!(writer.add("odd", &[1], &[0u8]).is_err());
    assert!(
        Writer::append(&path)
            .unwrap_err()
            .to_string()
            .contains("another writer")
    );
    writer.set_attribute("b", 2).unwrap();
    writer.add("new", &[3 << 20], &noise(3 << 20, 2)).unwrap();
    writer.finish().unwrap();

    let reader = Reader::open(&path).unwrap();
    assert_eq!(
        (reader.skipped()[0].name.as_str(), reader.attributes().len()),
        ("odd", 2)
    );
    assert!(reader.read_data("new").unwrap() == noise(3 << 20, 2));
    let bytes = fs::read(&path).unwrap();
    assert!(
        bytes[64] == 7
            && bytes[3 << 20..]
                .windows(10)
                .any(|window| window == b"laterdkept")
    );
}

#[cfg(unix)]
#[test]
fn replacing_a_file_keeps_its_views_permissions_and_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (folder, path) = old_model();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let (ordinary, link) = (
        folder.path().join("ordinary"),
        folder.path().join("link.zt"),
    );
    fs::write(&ordinary, "").unwrap();
    assert_eq!(mode(&path), mode(&ordinary));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("model.zt", &link).unwrap();

    let old = Reader::open(&path).unwrap();
    let view = old.view("old").unwrap();
    let mut writer = Writer::create(&link).unwrap();
    writer.add("new", &[1], &[1u8]).unwrap();
    writer.finish().unwrap();

    assert_eq!(
        (view, old.read_data("old").unwrap()),
        (&noise(9000, 1)[..], noise(9000, 1))
    );
    assert_eq!(Reader::open(&path).unwrap().keys(), ["new"]);
    assert!(link.is_symlink() && mode(&path) == 0o640);
}
