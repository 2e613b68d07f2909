//! What is written comes back, for any type, shape, name and codec.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ztensor::{
    Checksum, Compression, DType, ElementType, Format, GgmlType, LogicalType, Reader, Value, Writer,
};

use crate::handmade::{noise, open};

const TYPES: [&str; 22] = [
    "f64",
    "f32",
    "f16",
    "bf16",
    "i64",
    "i32",
    "i16",
    "i8",
    "u64",
    "u32",
    "u16",
    "u8",
    "bool",
    "f8_e4m3fn",
    "f8_e5m2",
    "f8_e4m3fnuz",
    "f8_e5m2fnuz",
    "f8_e8m0",
    "f4_e2m1",
    "i2",
    "complex64",
    "complex128",
];

type Case = (&'static str, Vec<u64>, Compression, Checksum, u64);

fn case() -> impl Strategy<Value = Case> {
    let compressions = vec![
        Compression::Raw,
        Compression::Zstd(-1),
        Compression::Zstd(3),
        Compression::Planes,
    ];
    (
        prop::sample::select(&TYPES[..]),
        prop::collection::vec(0..7u64, 0..6),
        prop::sample::select(compressions),
        prop::sample::select(vec![Checksum::None, Checksum::Crc32c, Checksum::Sha256]),
        any::<u64>(),
    )
}

fn data((type_name, shape, _, _, seed): &Case) -> Vec<u8> {
    let len = ElementType::from_name(type_name)
        .unwrap()
        .byte_len(shape.iter().product())
        .unwrap();
    let mask = if *type_name == "bool" {
        1
    } else {
        [0xFF, 0x03, 0][*seed as usize % 3]
    };
    noise(len as usize, *seed)
        .into_iter()
        .map(|byte| byte & mask)
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_tensors_come_back(cases in prop::collection::btree_map(any::<String>(), case(), 0..8)) {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        for (name, case) in &cases {
            let element = ElementType::from_name(case.0).unwrap();
            writer.add_bytes(name, &case.1, element, &data(case)).compress(case.2).checksum(case.3).write().unwrap();
        }
        writer.finish().unwrap();

        let reader = open(bytes).unwrap();
        let loaded = reader.load_all().unwrap();
        prop_assert_eq!(loaded.len(), cases.len());
        for (name, case) in &cases {
            let tensor = loaded.get(name).unwrap();
            prop_assert_eq!((tensor.object().type_name(), tensor.shape()), (case.0, &case.1[..]));
            prop_assert_eq!(tensor.bytes(), data(case));
            prop_assert_eq!(reader.read_data(name).unwrap(), data(case));
        }
    }
}

fn nested_attribute() -> Value {
    let items = vec![
        Value::Null,
        true.into(),
        (-7).into(),
        u64::MAX.into(),
        0.25.into(),
        Value::Bytes(vec![0, 255]),
    ];
    Value::Map(vec![(1.into(), Value::Tagged(42, Box::new(items.into())))])
}

fn write_every_kind(path: &Path) -> ztensor::Result<u64> {
    let q8 = Format::Ggml(GgmlType::from_name("gguf.q8_0").unwrap());
    let mut writer = Writer::create(path)?;
    writer.set_attribute("name", "sample")?;
    writer.set_attribute("nested", nested_attribute())?;
    writer
        .add_with("raw", &[2, 2], &[1f32, 2., 3., 4.])
        .checksum(Checksum::Crc32c)
        .attribute("unit", "m")
        .write()?;
    writer
        .add_with("zstd", &[300], &[7i16; 300])
        .compress(Compression::Zstd(3))
        .checksum(Checksum::Sha256)
        .write()?;
    writer
        .add_with("planes", &[256], &planes_values())
        .compress(Compression::Planes)
        .write()?;
    writer
        .add_bytes("fp8", &[2], LogicalType::F8E5M2, &[0x3C, 0x40])
        .write()?;
    writer
        .add_csr("csr", &[2, 3], &[5f32, 6.], &[0, 2], &[0, 1, 2])
        .compress(Compression::Zstd(1))
        .write()?;
    writer.add_coo("coo", &[4, 5], &[9i8], &[3, 4]).write()?;
    writer
        .add_object("blocks", &[1, 32], q8)
        .component("data", &[1u8; 34])
        .write()?;
    writer
        .add_object("groups", &[2, 4], Format::QuantizedGroup)
        .component("scales", &[0.5f32])
        .component("packed_weight", &[0x7654_3210i32])
        .component("zeros", &[8i32])
        .attribute("bits", 4)
        .write()?;
    writer.finish()
}

fn planes_values() -> Vec<f32> {
    (0..256).map(|index| 1.0 + index as f32 / 512.0).collect()
}

fn assert_every_kind(path: &Path) -> ztensor::Result<()> {
    let reader = Reader::open(path)?;
    assert_eq!(reader.attributes()["name"].as_str(), Some("sample"));
    assert_eq!(reader.attributes()["nested"], nested_attribute());
    assert_eq!(reader.get("raw").unwrap().attributes()["unit"], "m".into());
    assert_eq!(reader.read_as::<f32>("raw")?, [1., 2., 3., 4.]);
    assert_eq!(reader.read_as::<i16>("zstd")?, [7; 300]);
    assert_eq!(reader.read_as::<f32>("planes")?, planes_values());
    assert_eq!(
        (
            reader.get("fp8").unwrap().type_name(),
            reader.read_as::<u8>("fp8")?
        ),
        ("f8_e5m2", vec![0x3C, 0x40])
    );
    assert_eq!(reader.read_component_as::<u64>("csr", "indptr")?, [0, 1, 2]);
    assert_eq!(reader.read_component_as::<u64>("coo", "coords")?, [3, 4]);
    assert_eq!(
        (
            reader.get("blocks").unwrap().type_name(),
            reader.read_data("blocks")?
        ),
        ("gguf.q8_0", vec![1; 34])
    );
    assert_eq!(
        reader.get("groups").unwrap().attributes()["bits"].as_u64(),
        Some(4)
    );

    let loaded = reader.load(["groups", "csr", "csr"])?;
    assert_eq!(
        loaded
            .iter()
            .map(|tensor| tensor.name())
            .collect::<Vec<_>>(),
        ["csr", "groups"]
    );
    assert_eq!(loaded.get("csr").unwrap().as_slice::<f32>()?, [5., 6.]);
    let groups = loaded.get("groups").unwrap();
    assert_eq!(
        (groups.dtype(), groups.component("zeros")),
        (DType::I32, Some(&[8, 0, 0, 0][..]))
    );
    assert!(loaded.get("raw").is_none());
    assert!(
        reader
            .read_data("csr")
            .unwrap_err()
            .to_string()
            .contains("sparse_csr")
    );
    Ok(())
}

#[test]
fn every_kind_of_object_comes_back_and_copies() -> ztensor::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("all.zt");
    write_every_kind(&path)?;
    assert_every_kind(&path)?;

    let reader = Reader::open(&path)?;
    let mut writer = Writer::create(&path)?;
    writer.set_attributes(reader.attributes().clone())?;
    for name in reader.keys() {
        writer
            .add_from(&reader, name)?
            .compress(Compression::Planes)
            .write()?;
    }
    writer.finish()?;
    assert_every_kind(&path)
}

/// The sample is what `write_every_kind` gave in version 0.1.0. It must never be made again.
#[test]
fn the_stored_sample_still_opens() -> ztensor::Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/v0.1.0.zt");
    assert_every_kind(&path)
}

/// Version 0.1.0 converted this sample from GGUF, and took a Q8_1 block for 40 bytes.
#[test]
fn stored_blocks_of_a_wrong_size_still_open_as_bytes() -> ztensor::Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/v0.1.0-q8_1.zt");
    let reader = Reader::open(path)?;
    assert!(!reader.get("q").unwrap().is_dense());
    assert_eq!(
        reader.read_component_data("q", "data")?,
        Vec::from_iter(0..80u8)
    );
    Ok(())
}
