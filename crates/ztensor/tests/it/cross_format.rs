//! The same tensors come back bit for bit from every format.

use std::io::{Cursor, Read, Seek};

use ztensor::{DType, FileFormat, Reader, Writer};

use crate::craft::{self, Sparse};
use crate::fixture;

type Contents = Vec<(String, Vec<u64>, DType, Vec<u8>)>;

fn contents(reader: &Reader<impl Read + Seek>) -> Contents {
    let tensors = reader.load_all().unwrap();
    let mut all = Vec::from_iter(tensors.iter().map(|tensor| {
        (
            tensor.name().to_owned(),
            tensor.shape().to_vec(),
            tensor.dtype(),
            tensor.bytes().to_vec(),
        )
    }));
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all
}

fn through_zt(tensors: &Contents) -> Contents {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file).unwrap();
    for (name, shape, dtype, bytes) in tensors {
        writer
            .add_bytes(name, shape, *dtype, bytes)
            .write()
            .unwrap();
    }
    writer.finish().unwrap();
    contents(&Reader::new(Cursor::new(file)).unwrap())
}

#[test]
fn a_ten_layer_model_of_mixed_types_is_the_same_everywhere() {
    let open = |extension| {
        Reader::open(fixture::path(&format!("same_tensors/model.{extension}"))).unwrap()
    };
    let expected = contents(&open("safetensors"));
    assert_eq!(expected.len(), 28);
    assert_eq!(through_zt(&expected), expected);
    for (extension, format) in [
        ("pt", FileFormat::Torch),
        ("pkl", FileFormat::Pickle),
        ("npz", FileFormat::Npz),
        ("gguf", FileFormat::Gguf),
        ("onnx", FileFormat::Onnx),
        ("h5", FileFormat::Hdf5),
    ] {
        let reader = open(extension);
        assert_eq!(reader.file_format(), format);
        assert_eq!(contents(&reader), expected, "{extension}");
        for (name, _, _, bytes) in &expected {
            assert_eq!(reader.view(name).unwrap(), bytes, "{extension}: {name}");
        }
    }
}

#[test]
fn a_large_matrix_is_the_same_everywhere() {
    // Scattered bit patterns, NaNs among them.
    let bits = Vec::from_iter((0..1024 * 512u32).map(|index| index.wrapping_mul(0x9E37_79B9)));
    let bytes: &[u8] = bytemuck::cast_slice(&bits);
    let expected = vec![(
        "data".to_owned(),
        vec![1024, 512],
        DType::F32,
        bytes.to_vec(),
    )];
    assert!(through_zt(&expected) == expected);
    for (name, file) in craft::matrix_files(1024, 512, &Sparse::of(bytes)) {
        assert!(contents(&Reader::new(file).unwrap()) == expected, "{name}");
    }
}
