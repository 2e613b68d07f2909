//! A cast load equals a plain load whose values are then converted, however they are stored.

use std::io::Cursor;
use std::path::Path;
use std::sync::Mutex;

use ztensor::half::{bf16, f16};
use ztensor::{
    Checkpoint, Checksum, Compression, DType, Error, IoMode, ReadOptions, Reader, Request,
    WriteOptions,
};

use crate::fixture::{self, Expected};

fn converted(bytes: &[u8], from: DType, to: DType) -> Vec<u8> {
    if from == to {
        return bytes.to_vec();
    }
    let values = bytes.chunks(from.byte_size()).map(|it| match from {
        DType::F64 => f64::from_le_bytes(it.try_into().unwrap()) as f32,
        DType::F32 => f32::from_le_bytes(it.try_into().unwrap()),
        DType::F16 => f16::from_le_bytes([it[0], it[1]]).to_f32(),
        _ => f32::from_le_bytes([0, 0, it[0], it[1]]),
    });
    let mut bytes = Vec::new();
    values.for_each(|it| match to {
        DType::F64 => bytes.extend(f64::from(it).to_le_bytes()),
        DType::F32 => bytes.extend(it.to_le_bytes()),
        DType::F16 => bytes.extend(f16::from_f32(it).to_le_bytes()),
        _ if it.is_nan() => bytes.extend(bf16::NAN.to_le_bytes()),
        _ => bytes.extend(bf16::from_f32(it).to_le_bytes()),
    });
    bytes
}

/// Gives how many tensors were cast.
fn check(path: &Path, options: ReadOptions, dtype: DType) -> usize {
    let (plain, cast) = (
        Reader::open(path).unwrap(),
        options.cast(dtype).open(path).unwrap(),
    );
    let (all, mut count) = (cast.load_all().unwrap(), 0);
    for (name, object) in plain.tensors() {
        let is_cast = ["f64", "f32", "f16", "bf16"].contains(&object.type_name());
        let to = if is_cast { dtype } else { object.dtype() };
        if !object.is_dense() || object.byte_len() > 4 << 20 {
            continue;
        }
        count += usize::from(to != object.dtype());
        let expected = |request: &Request| {
            let loaded = plain.request([request]).unwrap().load().unwrap();
            converted(loaded[0].bytes(), object.dtype(), to)
        };
        let (whole, place) = (
            expected(&name.into()),
            format!("{name} in {}", path.display()),
        );
        assert_eq!(cast.get(name).unwrap().dtype(), to, "{place}");
        assert!(all.get(name).unwrap().bytes() == whole, "{place}");
        let mut pieces = Vec::new();
        let visit = |piece: &[u8]| {
            pieces.extend_from_slice(piece);
            Ok::<_, Error>(())
        };
        cast.for_each_piece(name, "data", visit).unwrap();
        assert!(pieces == whole, "{place}");
        let streamed = Mutex::new(vec![0; whole.len()]);
        let place_bytes = |_, offset: u64, bytes: &[u8]| {
            streamed.lock().unwrap()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        };
        cast.request([name]).unwrap().stream(place_bytes).unwrap();
        assert!(streamed.into_inner().unwrap() == whole, "{place}");
        for (axis, &len) in object.shape.iter().enumerate().filter(|_| is_cast) {
            let slice = Request::new(name).range(axis, len / 3..len.div_ceil(2).max(len / 3));
            let loaded = cast.request([&slice]).unwrap().load().unwrap();
            assert!(
                loaded[0].bytes() == expected(&slice),
                "{place}, axis {axis}"
            );
        }
    }
    count
}

#[test]
fn every_fixture_is_cast() {
    let cases = fixture::cases()
        .into_iter()
        .zip([DType::BF16, DType::F64].into_iter().cycle());
    let counts = cases.filter_map(|((path, expected), dtype)| {
        let Expected::Contents { tensors, .. } = expected else {
            return None;
        };
        // The few with thousands of tensors or chunks would take seconds.
        let is_small = tensors.len() < 100 && path.metadata().is_ok_and(|it| it.len() < 64 << 10);
        is_small.then(|| check(&path, ReadOptions::new(), dtype))
    });
    assert!(counts.sum::<usize>() > 200);
}

#[test]
fn large_tensors_are_cast_in_every_encoding() {
    let values = Vec::from_iter((0..900 * 1001).map(|it| (it % 5003) as f32 * 0.37));
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("m.zt");
    for (compression, checksum, mode) in [
        (Compression::Raw, Checksum::Sha256, IoMode::Direct),
        (Compression::Zstd(1), Checksum::None, IoMode::Auto),
        (Compression::Planes, Checksum::Crc32c, IoMode::Auto),
    ] {
        let mut writer = WriteOptions::new().sync(false).create(&path).unwrap();
        let tensor = writer.add_with("m", &[900, 1001], &values);
        tensor
            .compress(compression)
            .checksum(checksum)
            .write()
            .unwrap();
        writer.finish().unwrap();
        assert_eq!(
            check(&path, ReadOptions::new().io_mode(mode), DType::BF16),
            1
        );
    }

    let header = br#"{"m":{"dtype":"F32","shape":[900,1001],"data_offsets":[0,3603600]}}"#;
    assert_eq!(header.len() % 4, 3, "the values are to lie out of line");
    let mut file = [&(header.len() as u64).to_le_bytes()[..], header].concat();
    file.extend(values.iter().flat_map(|it| it.to_le_bytes()));
    let path = folder.path().join("m.safetensors");
    std::fs::write(&path, file).unwrap();
    assert_eq!(check(&path, ReadOptions::new(), DType::F16), 1);
}

#[test]
fn an_overflow_can_be_refused_and_a_cast_has_no_view() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.safetensors");
    let mut model = Checkpoint::new();
    model.add("mask", &[2], &[f32::NEG_INFINITY, 65519.0]);
    model.add("large", &[2], &[1f32, -65520.0]);
    model.save(&path).unwrap();

    let options = ReadOptions::new().cast(DType::F16);
    let reader = options.open(&path).unwrap();
    assert_eq!(
        reader.read_as::<f16>("large").unwrap(),
        [f16::ONE, f16::NEG_INFINITY]
    );
    assert!(matches!(
        reader.view("mask"),
        Err(Error::NotViewable { .. })
    ));
    let reader = options.refuse_overflow(true).open(&path).unwrap();
    assert_eq!(
        reader.read_as::<f16>("mask").unwrap(),
        [f16::NEG_INFINITY, f16::MAX]
    );
    let error = reader.load_all().unwrap_err().to_string();
    assert!(
        error.contains("m.safetensors: tensor \"large\": its value -6.552e4"),
        "{error}"
    );

    let bytes = Cursor::new(std::fs::read(&path).unwrap());
    let error = ReadOptions::new()
        .cast(DType::I8)
        .open_stream(bytes)
        .unwrap_err();
    assert!(matches!(error, Error::InvalidArgument(_)), "{error}");
}
