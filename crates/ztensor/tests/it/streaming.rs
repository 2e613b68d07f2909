//! A load that is streamed out reads no more than one into memory.

use std::sync::Mutex;

use ztensor::{Checkpoint, Checksum, Compression, Error, Progress, Reader, Request, SaveOptions};

use crate::craft;
use crate::handmade::noise;

const SHAPE: [u64; 2] = [1024, 4096];

/// Checks the bytes, and that the counters are those of a load.
fn assert_as_loaded(file: &[u8], requests: &[Request]) {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file).unwrap();
    let [loading, streaming] = [(); 2].map(|()| (Reader::open(&saved).unwrap(), Progress::new()));
    let loaded = loading
        .0
        .request(requests)
        .unwrap()
        .progress(loading.1.clone())
        .load()
        .unwrap();
    let results = Mutex::new(Vec::from_iter(
        loaded.iter().map(|it| vec![0; it.bytes().len()]),
    ));
    let place = |result: usize, offset: u64, bytes: &[u8]| {
        results.lock().unwrap()[result][offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    };
    let requests = streaming
        .0
        .request(requests)
        .unwrap()
        .progress(streaming.1.clone());
    requests.stream(place).unwrap();
    assert!(
        results
            .into_inner()
            .unwrap()
            .iter()
            .eq(loaded.iter().map(|it| it.bytes()))
    );
    let [loaded, streamed] = [loading.1, streaming.1].map(|it| it.counters());
    assert_eq!(
        (streamed.bytes, streamed.decoded_bytes),
        (loaded.bytes, loaded.decoded_bytes)
    );
    assert!(matches!(
        requests.stream(|_, _, _| Err(Error::Cancelled)),
        Err(Error::Cancelled)
    ));
}

#[test]
fn checksummed_sliced_and_transposed_tensors_are_read_once() {
    let values = noise(4 << 20, 9);
    let mut model = Checkpoint::new();
    model.add("a", &SHAPE, &values);
    model.add("b", &SHAPE, &values);
    for compression in [Compression::Raw, Compression::Zstd(1)] {
        let (options, mut file) = (SaveOptions::new().checksum(Checksum::Crc32c), Vec::new());
        options
            .compress(compression)
            .save_to(&model, &mut file)
            .unwrap();
        assert_as_loaded(
            &file,
            &[Request::new("b").range(1, 5..900), Request::new("a")],
        );
        assert_as_loaded(&file, &[Request::new("b").range(0, 5..900)]);
    }
    let transposed = craft::tensor(1 << 20, 0, &[1024, 1024], &[1, 1024]);
    let pickle = [b"}", &craft::text("m")[..], &transposed, b"s"].concat();
    assert_as_loaded(&craft::deflated_torch(&pickle, &values), &["m".into()]);
}
