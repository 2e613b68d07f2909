//! What each format that we write keeps of a model, and what it refuses.

use std::fs;

use ztensor::{
    Checkpoint, DType, Error, FileFormat, Format, GgmlType, LogicalType, NewTensor, Progress,
    Reader, SaveOptions, Value,
};

use crate::fixture::{self, Expected, describe};
use crate::handmade::{noise, open};
use crate::saving::{TARGETS, contents, options, to_bytes};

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
            model.attributes_mut().remove(ztensor::State::KEY);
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
