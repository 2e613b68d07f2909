//! Programs written for upstream `ztensor` compile and run unchanged.

use std::io::Cursor;

use half::{bf16, f16};
use ztensor::{Checksum, Compression, DType, Error, Format, Reader, TensorReader, Writer};

#[test]
fn a_program_over_a_cursor() -> Result<(), Error> {
    let mut buffer = Cursor::new(Vec::new());
    let mut writer = Writer::new(&mut buffer)?;
    let (shape, data) = (vec![2, 2], vec![1.0f32, 2.0, 3.0, 4.0]);
    writer.add("vectors", &shape, &data)?;
    writer.add("arrays", &[2], &[f16::ONE, f16::ZERO])?;
    writer
        .add_with("slices", &shape[..1], &[bf16::ONE; 2][..])
        .compress(Compression::Zstd(3))
        .checksum(Checksum::Crc32c)
        .write()?;
    let size = writer.finish()?;
    assert_eq!(size, buffer.get_ref().len() as u64);

    let reader = Reader::new(&mut buffer)?;
    assert_eq!(reader.keys(), ["arrays", "slices", "vectors"]);
    assert_eq!(reader.tensors().len(), 3);
    assert!(reader.tensors().contains_key("arrays"));
    let object = reader.get("vectors").unwrap();
    assert_eq!(object.shape, shape);
    assert_eq!(object.format, Format::Dense);
    assert_eq!(object.components.get("data").unwrap().dtype, DType::F32);
    assert_eq!(reader.read_as::<f32>("vectors")?, data);
    assert_eq!(reader.read_as::<bf16>("slices")?, [bf16::ONE; 2]);
    assert!(matches!(
        reader.read_as::<i32>("vectors"),
        Err(Error::TypeMismatch { .. })
    ));
    assert!(
        matches!(reader.read_as::<f32>("absent"), Err(Error::ObjectNotFound(name)) if name == "absent")
    );
    Ok(())
}

#[test]
fn a_program_over_a_file() -> Result<(), Error> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model.zt");
    let mut writer = Writer::create(&path)?;
    writer.add("a", &[2], &[1u16, 2])?;
    writer.finish()?;
    let mut writer = Writer::append(&path)?;
    writer.add("b", &[], &[true])?;
    writer.finish()?;

    let any: Box<dyn TensorReader + Send> = ztensor::open(&path)?;
    assert_eq!(any.read_data("a")?.as_slice(), [1, 0, 2, 0]);
    assert_eq!(any.keys(), ["a", "b"]);
    let reader = Reader::open(&path)?;
    assert_eq!(reader.view("a")?, [1, 0, 2, 0]);
    assert_eq!(reader.view_as::<u16>("a")?, [1, 2]);
    assert_eq!(reader.view_as::<bool>("b")?, [true]);
    #[cfg(feature = "safetensors")]
    assert!(matches!(
        ztensor::SafeTensorsReader::open(&path),
        Err(Error::InvalidMagicNumber { .. })
    ));
    Ok(())
}

#[test]
fn bad_files_give_the_same_variants() {
    let wrong_magic = Reader::new(Cursor::new([&b"BADMAGIC"[..], &[0; 64]].concat()));
    assert!(
        matches!(wrong_magic, Err(Error::InvalidMagicNumber { .. })),
        "{wrong_magic:?}"
    );
    let cut_off = Reader::new(Cursor::new(b"ZTEN1000 and no more"));
    assert!(
        matches!(cut_off, Err(Error::InvalidFileStructure(text)) if text.contains("truncated"))
    );
}

const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<Reader>();
    crosses_threads::<Reader<Cursor<Vec<u8>>>>();
    crosses_threads::<ztensor::Tensors>();
};
