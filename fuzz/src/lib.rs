//! What the fuzz targets share: open the input, read all that it lists in every way, and
//! convert it.

use std::fs;
use std::io::{Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use libfuzzer_sys::Corpus;
use ztensor::{
    Checkpoint, FileFormat, Format, Limits, Object, ReadOptions, Reader, Request, SaveOptions,
    Source, WriteOptions,
};

/// The defaults let a small file ask for a gigabyte, which libFuzzer would report.
fn options() -> ReadOptions {
    let mut limits = Limits::default();
    limits.header_bytes = 16 << 20;
    limits.decompressed_bytes = 16 << 20;
    limits.expansion_bytes = 4 << 20;
    limits.tensor_count = 50_000;
    ReadOptions::new().limits(limits).threads(1)
}

/// Reads `data` from memory. An input that turns into another format is left to that one's target.
pub fn stream(data: &[u8], formats: &[FileFormat]) -> Corpus {
    exercise(options().open_stream(Cursor::new(data)), formats)
}

/// Opens `name` in a source that makes its files of the input.
pub fn source(source: impl Source + 'static, name: &str, formats: &[FileFormat]) -> Corpus {
    exercise(options().open_source(Arc::new(source), name), formats)
}

/// A copy of a fixture folder, for formats that name other files. The input replaces one file.
pub struct Folder {
    fixture: &'static str,
    file: &'static str,
    copy: OnceLock<PathBuf>,
}

impl Folder {
    pub const fn new(fixture: &'static str, file: &'static str) -> Self {
        Self {
            fixture,
            file,
            copy: OnceLock::new(),
        }
    }

    /// Opens the file that the input replaced.
    pub fn open(&self, data: &[u8], formats: &[FileFormat]) -> Corpus {
        exercise(options().open(self.with(data).join(self.file)), formats)
    }

    /// Opens the folder itself.
    pub fn open_whole(&self, data: &[u8], formats: &[FileFormat]) -> Corpus {
        exercise(options().open(self.with(data)), formats)
    }

    fn with(&self, data: &[u8]) -> &Path {
        let folder = self.copy.get_or_init(|| {
            let fixtures =
                Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/ztensor/tests/fixtures");
            let copy = tempfile::tempdir().unwrap().keep();
            copy_folder(&fixtures.join(self.fixture), &copy);
            copy
        });
        let path = folder.join(self.file);
        // Overwriting makes some file systems flush.
        fs::remove_file(&path).unwrap();
        fs::write(&path, data).unwrap();
        folder
    }
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// Errors are fine. Panics are not, nor two ways of reading that give different bytes.
fn exercise<R: Read + Seek>(opened: ztensor::Result<Reader<R>>, formats: &[FileFormat]) -> Corpus {
    let Ok(reader) = opened else {
        return Corpus::Keep;
    };
    if !formats.contains(&reader.file_format()) {
        return Corpus::Reject;
    }
    let _ = reader.verify_archive();
    let all = reader.load_all();
    for (name, object) in reader.tensors().iter() {
        let _ = reader.verify(name);
        let Ok(whole) = reader.read_data(name) else {
            continue;
        };
        if let (Ok(all), true) = (&all, object.is_dense()) {
            assert!(
                all.get(name).unwrap().bytes() == whole,
                "{name:?} loads and reads differently"
            );
        }
        let rows = object.shape.first().copied().unwrap_or(0);
        if rows > 1 && !whole.is_empty() {
            let mut tail = vec![0; (whole.len() as u64 / rows * (rows - 1)) as usize];
            if reader.read_rows_into(name, 1..rows, &mut tail).is_ok() {
                assert!(whole.ends_with(&tail), "{name:?} reads differently by rows");
            }
        }
        compare_columns(&reader, name, object, &whole);
    }
    convert(&reader);
    Corpus::Keep
}

/// A slice of the last axis, without its first index, must match the whole tensor.
fn compare_columns<R: Read + Seek>(reader: &Reader<R>, name: &str, object: &Object, whole: &[u8]) {
    let Some(&columns @ 2..) = object.shape.last() else {
        return;
    };
    let request = Request::new(name).range(object.shape.len() - 1, 1..columns);
    let Ok(loaded) = reader.request([request]).and_then(|it| it.load()) else {
        return;
    };
    let bits = object.element_type().bits();
    if object.format == Format::Dense && bits.is_multiple_of(8) && !whole.is_empty() {
        let width = bits as usize / 8;
        let row = columns as usize * width;
        let expected = whole.chunks(row).map(|row| &row[width..]);
        assert!(
            loaded[0].bytes().chunks(row - width).eq(expected),
            "{name:?} reads differently by columns"
        );
    }
}

/// A writer may refuse a model. What it does write must open, with every tensor.
fn convert<R: Read + Seek>(reader: &Reader<R>) {
    use FileFormat::{Gguf, Npz, SafeTensors, Zt};
    const MAX_LEN: usize = 256 << 10;
    let model = Checkpoint::from_reader(reader);
    let mut room = vec![0; MAX_LEN];
    for format in [Zt, SafeTensors, Gguf, Npz] {
        let save = SaveOptions::new()
            .format(format)
            .write_options(WriteOptions::new().threads(1));
        if let Ok(saved) = save.save_to(&model, &mut room[..]) {
            let copy = Reader::new(Cursor::new(&room[..saved.bytes as usize])).unwrap();
            assert_eq!(copy.keys(), reader.keys(), "as {format}");
        }
    }
}
