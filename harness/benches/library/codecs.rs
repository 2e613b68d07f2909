//! Byte planes beside zstd and a plain copy: on one core, in memory, into memory that is in use.

use std::cell::LazyCell;
use std::io::{self, Cursor, Write};

use criterion::{Criterion, Throughput};
use half::bf16;
use rand::SeedableRng;
use rand_distr::{Distribution, Normal};
use ztensor::{Compression, ReadOptions, WriteOptions};

const VALUES: u64 = 32 << 20;
const NAME: &str = "weights";

pub fn bench(criterion: &mut Criterion) {
    let count = crate::scaled(VALUES);
    let weights = LazyCell::new(|| {
        let random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let values = Normal::new(0.0, 0.02).unwrap().sample_iter(random);
        Vec::from_iter(values.take(count as usize).map(bf16::from_f32))
    });
    let mut out = vec![0; 2 * count as usize];
    let mut group = crate::group(criterion, "codec");
    group.throughput(Throughput::Bytes(2 * count));
    group.bench_function("memcpy", |bencher| {
        let bytes = bytemuck::cast_slice(&weights);
        bencher.iter(|| std::hint::black_box(&mut out).copy_from_slice(bytes));
    });
    for (name, compression) in [
        ("planes", Compression::Planes),
        ("zstd", Compression::Zstd(3)),
    ] {
        let write = |to: &mut dyn Write| {
            let mut writer = WriteOptions::new().threads(1).to_stream(to).unwrap();
            let entry = writer.add_with(NAME, &[count], &weights);
            entry.compress(compression).write().unwrap();
            writer.finish().unwrap()
        };
        group.bench_function(format!("encode/{name}"), |bencher| {
            LazyCell::force(&weights);
            bencher.iter(|| write(&mut io::empty()));
        });
        let file = LazyCell::new(|| {
            let mut file = Vec::new();
            write(&mut file);
            file
        });
        // As in any load, this includes one copy of the stored bytes.
        group.bench_function(format!("decode/{name}"), |bencher| {
            let reader = ReadOptions::new().open_stream(Cursor::new(&*file)).unwrap();
            bencher.iter(|| reader.read_rows_into(NAME, 0..count, &mut out).unwrap());
        });
    }
}
