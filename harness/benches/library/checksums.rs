//! Making and checking each checksum, on one large tensor.

use std::cell::LazyCell;
use std::io;

use criterion::{Criterion, Throughput};
use tempfile::TempDir;
use ztensor::{Checksum, DType, WriteOptions, Writer};

const BYTES: u64 = 32 << 20;
const NAME: &str = "tensor";

pub fn bench(criterion: &mut Criterion) {
    let len = crate::scaled(BYTES);
    let data = LazyCell::new(|| Vec::from_iter((0..len).map(|index| (index % 251) as u8)));
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for (name, ours, theirs) in [
        ("crc32c", Checksum::Crc32c, upstream_v1::Checksum::Crc32c),
        ("sha256", Checksum::Sha256, upstream_v1::Checksum::Sha256),
    ] {
        let mut group = crate::group(criterion, &format!("checksum/{name}"));
        group.throughput(Throughput::Bytes(len));
        // The bytes go nowhere, which leaves the checksum as the only work.
        group.bench_function("make/ztensor", |bencher| {
            let data = &*data;
            bencher.iter(|| {
                let mut writer = Writer::new(io::empty()).unwrap();
                let entry = writer.add_bytes(NAME, &[len], DType::U8, data);
                entry.checksum(ours).write().unwrap();
                writer.finish().unwrap()
            });
        });
        group.bench_function("make/upstream_v1", |bencher| {
            let data = &*data;
            bencher.iter(|| {
                let mut writer = upstream_v1::Writer::new(io::empty()).unwrap();
                let entry = writer.add_with(NAME, &[len], data);
                entry.checksum(theirs).write().unwrap();
                writer.finish().unwrap()
            });
        });

        let path = LazyCell::new(|| {
            let path = folder.path().join(name);
            let mut writer = WriteOptions::new().sync(false).create(&path).unwrap();
            let entry = writer.add_bytes(NAME, &[len], DType::U8, &data);
            entry.checksum(ours).write().unwrap();
            writer.finish().unwrap();
            path
        });
        group.bench_function("load/ztensor", |bencher| {
            let file = ztensor::open(&*path).unwrap();
            bencher.iter(|| file.load_all().unwrap());
        });
        group.bench_function("load/upstream_v1", |bencher| {
            let file = upstream_v1::Reader::open(&*path).unwrap();
            bencher.iter(|| file.read(NAME, true).unwrap());
        });
    }
}
