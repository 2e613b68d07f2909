//! Loads, views and writes, plain and through each codec, as the harness's contenders do them.

use std::cell::LazyCell;

use criterion::{Criterion, Throughput};
use ztbench::dataset::DatasetSpec;
use ztbench::model::{Distribution, Dtype, Scenario};

use crate::fixture::Fixture;

const BYTES: u64 = 64 << 20;
const LOAD: Option<Scenario> = Some(Scenario::FullLoad);

pub fn bench(criterion: &mut Criterion) {
    let spec = |distribution, dtype| DatasetSpec {
        distribution,
        dtype: Some(dtype),
        size_bytes: crate::scaled(BYTES),
        ..DatasetSpec::default()
    };
    for distribution in [Distribution::Mixed, Distribution::Small] {
        compare(
            criterion,
            (distribution.name(), spec(distribution, Dtype::F32)),
            &[
                ("write", None),
                ("load", LOAD),
                ("view", Some(Scenario::ZeroCopy)),
            ],
            &["ztensor", "safetensors", "upstream_v1", "upstream_v2"],
        );
    }
    compare(
        criterion,
        ("bf16", spec(Distribution::Mixed, Dtype::Bf16)),
        &[("encode", None), ("decode", LOAD)],
        &["ztensor_zstd", "ztensor_planes", "upstream_v1_zstd"],
    );
}

fn compare(
    criterion: &mut Criterion,
    (dataset, spec): (&str, DatasetSpec),
    tasks: &[(&str, Option<Scenario>)],
    contenders: &[&str],
) {
    let fixture = LazyCell::new(|| Fixture::generated(&spec));
    for &(task, scenario) in tasks {
        let mut group = crate::group(criterion, &format!("{task}/{dataset}"));
        group.throughput(Throughput::Bytes(spec.layout().unwrap().bytes()));
        for &contender in contenders {
            group.bench_function(contender, |bencher| {
                let fixture = &*fixture;
                bencher.iter_custom(|n| (0..n).map(|_| fixture.time(contender, scenario)).sum());
            });
        }
    }
}
