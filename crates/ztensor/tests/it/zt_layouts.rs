//! `.zt` files that our writer would not make, and other writers may.

use ztensor::{Error, Value};

use crate::handmade::{cbor, file, file_with_manifest, list, map, noise, object, open};

fn zstd_file(len: usize, blob: &[u8]) -> Vec<u8> {
    file(
        blob,
        map([(
            "t",
            object(&[len as u64], blob.len(), [("encoding", "zstd".into())]),
        )]),
    )
}

#[test]
fn zstd_without_a_seek_table_is_read_whole_and_by_rows() {
    let skippable = [0x50, 0x2A, 0x4D, 0x18, 2, 0, 0, 0, 9, 9];
    for len in [1000, 1_500_000] {
        let data = noise(len, 1);
        let frame = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
        let blob = [
            &skippable[..],
            &frame(&data[..7]),
            &skippable,
            &frame(&data[7..]),
            &skippable,
        ]
        .concat();
        let digest = format!("crc32c:0x{:08x}", crc_fast::crc32_iscsi(&blob));
        let entry = object(
            &[len as u64],
            blob.len(),
            [("encoding", "zstd".into()), ("digest", digest.into())],
        );
        let reader = open(file(&blob, map([("t", entry)]))).unwrap();
        assert!(reader.read_data("t").unwrap() == data);
        assert_eq!(reader.read_rows::<u8>("t", 5..900).unwrap(), data[5..900]);
        for wrong_len in [len - 1, len + 1] {
            let error = open(zstd_file(wrong_len, &blob))
                .unwrap()
                .read_data("t")
                .unwrap_err();
            assert!(matches!(error, Error::InvalidFileStructure(_)), "{error}");
        }
    }
}

#[test]
fn a_size_that_the_stored_bytes_cannot_give_is_refused_at_open() {
    let error = open(zstd_file(1 << 32, &[0; 20])).unwrap_err();
    assert!(
        error.to_string().contains("cannot decode to 4294967296"),
        "{error}"
    );
}

#[test]
fn what_is_unknown_is_skipped_or_ignored_and_the_rest_loads() {
    let objects = map([
        ("new dtype", object(&[4], 4, [("dtype", "f128".into())])),
        (
            "new encoding",
            object(&[4], 4, [("encoding", "lz9".into())]),
        ),
        ("new type", object(&[4], 4, [("type", "nf8".into())])),
        ("new size", object(&[8], 4, [("type", "nf4".into())])),
        ("wrong type", object(&[4], 4, [("type", "f32".into())])),
        (
            "new keys",
            object(
                &[4],
                4,
                [
                    ("later", list(&[1])),
                    ("digest", "blake3:00".into()),
                    ("type", Value::Null),
                ],
            ),
        ),
    ]);
    let reader = open(file(&[1, 2, 3, 4], objects)).unwrap();
    assert_eq!(reader.keys(), ["new keys", "new type"]);
    assert_eq!(reader.get("new type").unwrap().type_name(), "nf8");
    assert!(
        reader
            .load_all()
            .unwrap()
            .iter()
            .all(|tensor| tensor.bytes() == [1, 2, 3, 4])
    );
    let skipped: Vec<_> = reader
        .skipped()
        .iter()
        .map(|entry| (&*entry.name, &*entry.reason))
        .collect();
    assert_eq!(
        skipped,
        [
            ("new dtype", "dtype \"f128\" is unknown"),
            ("new encoding", "encoding \"lz9\" is unknown"),
            (
                "new size",
                "type \"nf4\" is unknown, and \"data\" has 4 bytes, but shape [8] needs 8 as u8"
            ),
            ("wrong type", "type \"f32\" over u8 is unknown")
        ]
    );
    assert!(matches!(
        reader.read_data("new dtype"),
        Err(Error::Unsupported(_))
    ));
}

#[test]
fn indefinite_maps_and_spare_bytes_are_accepted() {
    let objects = [
        &[0xBF][..],
        &cbor(&"t".into()),
        &cbor(&object(&[1], 1, [])),
        &[0xFF],
    ]
    .concat();
    let manifest = [
        &[0xBF][..],
        &cbor(&"objects".into()),
        &objects,
        &[0xFF, 0, 0],
    ]
    .concat();
    assert_eq!(
        open(file_with_manifest(&[9], &manifest))
            .unwrap()
            .read_data("t")
            .unwrap(),
        [9]
    );
}

#[test]
fn entries_that_contradict_the_file_are_refused() {
    for (entry, cause) in [
        (object(&[5], 4, []), "needs 5"),
        (object(&[9], 9, []), "outside"),
        (object(&[4], 4, [("offset", u64::MAX.into())]), "outside"),
        (object(&[u64::MAX, 2], 4, []), "too many elements"),
        (
            object(&[4], 4, [("digest", "crc32c:0xZZ".into())]),
            "checksum",
        ),
    ] {
        let error = open(file(&[0; 4], map([("t", entry)])))
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause) && error.contains("\"t\""), "{error}");
    }
    let twice = map([("t", object(&[4], 4, [])), ("t", object(&[4], 4, []))]);
    assert!(
        open(file(&[0; 4], twice))
            .unwrap_err()
            .to_string()
            .contains("two tensors")
    );
}

#[test]
fn bytes_never_become_bool_unchecked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bools.zt");
    std::fs::write(
        &path,
        file(
            &[0, 2],
            map([("t", object(&[2], 2, [("dtype", "bool".into())]))]),
        ),
    )
    .unwrap();
    let reader = ztensor::open(&path).unwrap();
    assert!(reader.read_as::<bool>("t").is_err());
    assert!(reader.view_as::<bool>("t").is_err());
    assert!(
        reader
            .load_all()
            .unwrap()
            .get("t")
            .unwrap()
            .as_slice::<bool>()
            .is_err()
    );
}

#[test]
fn misaligned_values_are_read_but_not_viewed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("odd.zt");
    let entry = object(&[1], 4, [("dtype", "u32".into()), ("offset", 65.into())]);
    std::fs::write(&path, file(&[0, 7, 0, 0, 0], map([("t", entry)]))).unwrap();
    let reader = ztensor::open(&path).unwrap();
    assert!(
        reader
            .view_as::<u32>("t")
            .unwrap_err()
            .to_string()
            .contains("misaligned")
    );
    assert_eq!(reader.view("t").unwrap(), [7, 0, 0, 0]);
    assert_eq!(reader.read_as::<u32>("t").unwrap(), [7]);
    assert_eq!(
        reader
            .load_all()
            .unwrap()
            .get("t")
            .unwrap()
            .as_slice::<u32>()
            .unwrap(),
        [7]
    );
}

#[test]
fn version_0_1_honours_big_endian_data() {
    let entry = map([
        ("name", "t".into()),
        ("offset", 64.into()),
        ("size", 2.into()),
        ("dtype", "uint16".into()),
        ("shape", list(&[1])),
        ("data_endianness", "big".into()),
        ("author", "me".into()),
    ]);
    let manifest = cbor(&Value::Array(vec![entry]));
    let bytes = [
        &b"ZTEN0001"[..],
        &[0; 56],
        &[1, 2],
        &manifest,
        &(manifest.len() as u64).to_le_bytes(),
    ]
    .concat();
    let reader = open(bytes).unwrap();
    assert_eq!(reader.read_as::<u16>("t").unwrap(), [0x0102]);
    assert_eq!(reader.get("t").unwrap().attributes()["author"], "me".into());
}

fn version_2(blob: &[u8], manifest: &[u8]) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x89ZT2\r\n\x1A\n";
    let mut bytes = MAGIC.to_vec();
    for part in [blob, manifest] {
        bytes.resize(bytes.len().next_multiple_of(4096), 0);
        bytes.extend(part);
    }
    let (start, len) = ((bytes.len() - manifest.len()) as u64, manifest.len() as u64);
    bytes.extend(
        [start, len, xxhash_rust::xxh3::xxh3_64(manifest), 2]
            .into_iter()
            .flat_map(u64::to_le_bytes),
    );
    [&bytes, MAGIC].concat()
}

#[test]
fn version_2_reads_blobs_from_its_shards() {
    let folder = tempfile::tempdir().unwrap();
    let shard = version_2(&[4, 5], &[]);
    let part = map([
        ("dtype", "u8".into()),
        ("blob", list(&[4096, 2])),
        ("shard", "a".into()),
    ]);
    let entry = map([
        ("shape", list(&[2])),
        ("layout", "dense".into()),
        ("parts", map([("data", part)])),
    ]);
    let shards = map([("a", map([("size", (shard.len() as u64).into())]))]);
    let root = folder.path().join("model.zt");
    std::fs::write(
        &root,
        version_2(
            &[],
            &cbor(&map([("objects", map([("t", entry)])), ("shards", shards)])),
        ),
    )
    .unwrap();
    assert!(
        ztensor::open(&root)
            .unwrap_err()
            .to_string()
            .contains("missing file \"model-a.zt\"")
    );
    std::fs::write(folder.path().join("model-a.zt"), shard).unwrap();
    assert_eq!(
        ztensor::open(&root).unwrap().read_data("t").unwrap(),
        [4, 5]
    );
}

#[test]
fn a_small_file_cannot_ask_for_much_through_shared_blobs_or_metadata() {
    let blob = zstd::encode_all(&vec![0; 16 << 20][..], 1).unwrap();
    let entry = object(&[16 << 20], blob.len(), [("encoding", "zstd".into())]);
    let repeated = Value::Map(
        (0..2000)
            .map(|index| (index.to_string().into(), entry.clone()))
            .collect(),
    );
    let error = open(file(&blob, repeated)).unwrap_err();
    assert!(
        matches!(
            error,
            Error::LimitExceeded {
                limit: "expansion_bytes",
                ..
            }
        ),
        "{error}"
    );

    let manifest = map([
        ("objects", map([])),
        ("attributes", map([("a", list(&[0; 1000]))])),
    ]);
    let mut limits = ztensor::Limits::default();
    limits.header_bytes = 10_000;
    let bytes = std::io::Cursor::new(file_with_manifest(&[], &cbor(&manifest)));
    let error = ztensor::ReadOptions::new()
        .limits(limits)
        .open_stream(bytes)
        .unwrap_err();
    assert!(
        matches!(
            error,
            Error::LimitExceeded {
                limit: "header_bytes",
                ..
            }
        ),
        "{error}"
    );
}

#[test]
fn copies_hold_only_what_upstream_cannot_misread() {
    let objects = map([
        ("flags", object(&[2], 2, [("dtype", "bool".into())])),
        ("nibbles", object(&[4], 2, [("type", "u4".into())])),
    ]);
    let (source, mut bytes) = (open(file(&[0, 255], objects)).unwrap(), Vec::new());
    let mut writer = ztensor::Writer::new(&mut bytes).unwrap();
    for name in source.keys() {
        writer.add_from(&source, name).unwrap().write().unwrap();
    }
    writer.finish().unwrap();
    assert_eq!(bytes.windows(6).filter(|word| word == b"packed").count(), 1);
    let copy = open(bytes).unwrap();
    assert_eq!(copy.read_as::<bool>("flags").unwrap(), [false, true]);
    assert_eq!(copy.read_data("nibbles").unwrap(), [0, 255]);
}
