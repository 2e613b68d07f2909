//! Opening each format. The tensors a second are the same at 5,000 and 50,000 if it is linear.

use std::cell::LazyCell;
use std::fs;
use std::path::{Path, PathBuf};

use criterion::{BenchmarkId, Criterion, Throughput};
use safetensors::SafeTensors;
use ztbench::platform::memory::map_file;

use crate::fixture::Fixture;

const COUNTS: [u64; 3] = [50, 5_000, 50_000];
const NUMPY_PICKLE: &str = "numpy.pkl";

/// Opens a file and gives the number of its tensors.
type Open = fn(&Path) -> usize;

/// The format, the contender that writes it, the library that opens it, and how.
const CASES: &[(&str, &str, &str, Open)] = &[
    ("zt", "ztensor", "ztensor", ours),
    ("zt", "ztensor", "upstream_v1", |path| {
        upstream_v1::Reader::open(path).unwrap().tensors().len()
    }),
    ("zt2", "upstream_v2", "ztensor", ours),
    ("zt2", "upstream_v2", "upstream_v2", |path| {
        upstream_v2::Source::open(path).unwrap().len()
    }),
    ("safetensors", "safetensors", "ztensor", ours),
    ("safetensors", "safetensors", "safetensors", |path| {
        let map = map_file(path).unwrap();
        SafeTensors::deserialize(&map).unwrap().len()
    }),
    #[cfg(feature = "torch")]
    ("torch", "torch", "ztensor", ours),
    ("pickle", NUMPY_PICKLE, "ztensor", ours),
    ("npz", "npz", "ztensor", ours),
    ("gguf", "gguf", "ztensor", ours),
    ("onnx", "onnx", "ztensor", ours),
    #[cfg(feature = "hdf5")]
    ("hdf5", "hdf5", "ztensor", ours),
];

fn ours(path: &Path) -> usize {
    ztensor::open(path).unwrap().tensors().len()
}

pub fn bench(criterion: &mut Criterion) {
    let sets = COUNTS.map(crate::scaled);
    let sets = sets.map(|count| (count, LazyCell::new(move || Fixture::tiny_tensors(count))));
    for &(format, writer, library, open) in CASES {
        let mut group = crate::group(criterion, &format!("open/{format}"));
        for (count, fixture) in &sets {
            group.throughput(Throughput::Elements(*count));
            group.bench_function(BenchmarkId::new(library, count), |bencher| {
                let path = match writer {
                    NUMPY_PICKLE => numpy_pickle(fixture),
                    _ => fixture.file(writer),
                };
                bencher.iter(|| assert_eq!(open(&path) as u64, *count));
            });
        }
    }
}

/// A dict of numpy arrays in protocol 4, which the `pickle` contender cannot write.
fn numpy_pickle(fixture: &Fixture) -> PathBuf {
    // Memo slots 0 to 2: the function that rebuilds an array, its arguments, and the dtype.
    const SHARED: &[u8] = b"cnumpy._core.multiarray\n_reconstruct\nq\x000\
        cnumpy\nndarray\nK\x00\x85C\x01b\x87q\x010\
        cnumpy\ndtype\n\x8c\x02f4\x89\x88\x87Rq\x02\
        (K\x03\x8c\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb0";
    const ARRAY_START: &[u8] = b"h\x00h\x01R\x94(K\x01K\x04K\x04\x86\x94h\x02\x89C\x40";
    const ARRAY_END: &[u8] = b"\x94t\x94bs";

    let path = fixture.path(NUMPY_PICKLE);
    if !path.exists() {
        let spool = fs::read(&fixture.manifest.spool).unwrap();
        let mut pickle = [b"\x80\x04", SHARED, b"}"].concat();
        for (tensor, values) in fixture.manifest.tensors.iter().zip(spool.chunks(64)) {
            let name = tensor.name.as_bytes();
            let key = [0x8c, name.len() as u8];
            pickle.extend([&key, name, ARRAY_START, values, ARRAY_END].concat());
        }
        pickle.push(b'.');
        fs::write(&path, pickle).unwrap();
    }
    path
}
