//! Loads check the CRCs of archives, and read no byte twice for it.

use std::io::Cursor;

use ztensor::{Checkpoint, Error, FileFormat, Progress, ReadOptions, Reader, Request, SaveOptions};

use crate::fixture;
use crate::handmade::noise;

const ROW: u64 = 4096;
const ROWS: u64 = 700;

fn npz() -> Vec<u8> {
    let values = noise((ROWS * ROW) as usize, 5);
    let (mut model, mut bytes) = (Checkpoint::new(), Vec::new());
    model.add("large", &[ROWS, ROW], &values);
    model.add("small", &[10], &values[..10]);
    let options = SaveOptions::new().format(FileFormat::Npz);
    options.save_to(&model, &mut bytes).unwrap();
    bytes
}

fn open(bytes: &[u8], options: ReadOptions) -> (Reader, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    (options.open(&file).unwrap(), file)
}

fn offset(bytes: &[u8], name: &str) -> usize {
    let reader = Reader::new(Cursor::new(bytes)).unwrap();
    reader
        .get(name)
        .unwrap()
        .components
        .get("data")
        .unwrap()
        .offset() as usize
}

#[test]
fn a_flipped_bit_fails_every_owned_read_of_its_member_and_no_other() {
    let mut bytes = npz();
    let last = offset(&bytes, "large") + (ROWS * ROW) as usize - 1;
    bytes[last] ^= 4;
    let (reader, _file) = open(&bytes, ReadOptions::new());
    let columns = || {
        reader
            .request([Request::new("large").range(1, 0..1024)])
            .unwrap()
    };
    let results = [
        reader.load_all().map(drop),
        reader.read_data("large").map(drop),
        reader.read_rows::<u8>("large", 0..1).map(drop),
        columns().load().map(drop),
        reader
            .request(["large"])
            .unwrap()
            .verify_slices(false)
            .load()
            .map(drop),
        reader.verify_archive(),
        Reader::new(Cursor::new(&bytes))
            .unwrap()
            .load_all()
            .map(drop),
    ];
    for error in results.map(Result::unwrap_err) {
        assert!(
            matches!(&error, Error::ChecksumMismatch { name, .. } if name == "large.npy"),
            "{error}"
        );
    }
    reader.read_data("small").unwrap();
    columns().verify_slices(false).load().unwrap();
    let (unchecked, _file) = open(&bytes, ReadOptions::new().verify_checksums(false));
    unchecked.load_all().unwrap();
}

#[test]
fn damage_to_an_arrays_header_is_noticed_too() {
    for (sound, damaged) in [
        ("(10,)", "( 0,)"),
        ("(10,)", "( 5,)"),
        ("|u1", "|i1"),
        ("|u1", "|S1"),
        ("NUMPY", "NUMPX"),
    ] {
        let mut bytes = npz();
        let header = &bytes[..offset(&bytes, "small")];
        let at = header
            .windows(sound.len())
            .rposition(|it| it == sound.as_bytes());
        bytes[at.unwrap()..][..sound.len()].copy_from_slice(damaged.as_bytes());
        let read = Reader::new(Cursor::new(bytes)).and_then(|it| it.read_data("small"));
        let error = read.unwrap_err().to_string();
        assert!(error.contains("checksum"), "{damaged}: {error}");
    }
}

#[test]
fn no_flipped_bit_makes_an_archives_tensor_a_skipped_entry() {
    for name in ["numpy/deflated.npz", "state/flat.pt"] {
        let sound = std::fs::read(fixture::path(name)).unwrap();
        for at in (0..sound.len()).filter(|at| *at < 300 || sound.len() - at < 700) {
            let mut bytes = sound.clone();
            bytes[at] ^= 1;
            if let Ok(reader) = Reader::new(Cursor::new(bytes)) {
                assert!(reader.skipped().is_empty(), "{name} at {at}");
            }
        }
    }
}

#[test]
fn a_check_reads_each_byte_once_and_once_for_each_reader() {
    let (reader, _file) = open(&npz(), ReadOptions::new());
    let bytes_read = |request: Request| {
        let (requests, progress) = (reader.request([request]).unwrap(), Progress::new());
        requests.progress(progress.clone()).load().unwrap();
        progress.counters().bytes
    };
    assert_eq!(
        bytes_read(Request::new("large").range(0, 300..400)),
        ROWS * ROW
    );
    assert_eq!(bytes_read(Request::new("large").range(0, 5..7)), 2 * ROW);
    assert_eq!(bytes_read(Request::new("large")), ROWS * ROW);
}
