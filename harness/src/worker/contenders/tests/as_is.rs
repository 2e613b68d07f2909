//! Models as they are: in shards, in part, and with tensors that no dataset has.

use std::fs;
use std::path::{Path, PathBuf};

use super::bench::{Bench, ask, claimed};
use super::{built, named};
use crate::model::{Dtype, Mode, Role, Scenario};
use crate::protocol::{Contender, Job, Reply};

const TENSORS: [(&str, Dtype, &[u64]); 4] = [
    ("embed", Dtype::F32, &[40, 33]),
    ("norm", Dtype::F16, &[31]),
    ("down", Dtype::F32, &[12, 500]),
    ("up", Dtype::I8, &[9, 7]),
];

fn readers(format: &str) -> Vec<Contender> {
    let reads = |it: &Contender| it.reads.iter().any(|read| read == format);
    built().into_iter().filter(reads).collect()
}

fn write(bench: &Bench, writer: &Contender) -> PathBuf {
    let job = bench.job(writer, None);
    assert!(matches!(ask(&job), Reply::Done(_)), "{}", writer.name);
    job.path
}

fn job(
    bench: &Bench,
    reader: &Contender,
    scenario: Scenario,
    path: &Path,
    files: &[PathBuf],
) -> Job {
    Job {
        path: path.to_owned(),
        as_is: Some(files.to_vec()),
        ..bench.job(reader, Some(scenario))
    }
}

/// Reads the whole model and a part of it, in each scenario.
fn check(bench: &Bench, reader: &Contender, path: &Path, files: &[PathBuf]) {
    for scenario in claimed(reader) {
        let mut job = job(bench, reader, scenario, path, files);
        bench.verify(&job);
        if job.slices.is_none() && job.batches.is_none() {
            job.selection = Some(bench.selection());
            bench.verify(&job);
        }
    }
}

#[test]
fn every_reader_of_a_format_reads_it_as_it_is() {
    let bench = Bench::new(&TENSORS);
    for writer in built()
        .iter()
        .filter(|it| it.usual_rank == Some(3) && it.format != "npy")
    {
        let path = write(&bench, writer);
        let readers = readers(&writer.format);
        assert!(readers.len() >= 3, "{}", writer.format);
        for reader in readers {
            check(&bench, &reader, &path, std::slice::from_ref(&path));
        }
    }
}

#[test]
fn shards_are_read_as_one_model() {
    let mut bench = Bench::new(&TENSORS);
    let folder = bench.path("model");
    fs::create_dir(&folder).unwrap();
    let names = [1, 2].map(|n| format!("model-0000{n}-of-00002.safetensors"));
    let mut weight_map = serde_json::Map::new();
    for (shard, name) in names.iter().enumerate() {
        let part = Bench {
            tensors: bench.tensors[2 * shard..][..2].to_vec(),
            ..Bench::new(&TENSORS)
        };
        fs::rename(write(&part, &named("safetensors")), folder.join(name)).unwrap();
        weight_map.extend(
            part.tensors
                .into_iter()
                .map(|it| (it.name, name.as_str().into())),
        );
    }
    let index = folder.join("model.safetensors.index.json");
    fs::write(
        &index,
        serde_json::json!({ "weight_map": weight_map }).to_string(),
    )
    .unwrap();
    let files = [
        index.clone(),
        folder.join(&names[0]),
        folder.join(&names[1]),
    ];
    for reader in readers("safetensors") {
        check(&bench, &reader, &folder, &files);
        check(&bench, &reader, &index, &files);
    }
    let load = job(
        &bench,
        &named("safetensors"),
        Scenario::FullLoad,
        &folder,
        &files,
    );
    let call = bench.verify(&load).call.unwrap();
    assert!(
        call.starts_with(&format!("for file in {names:?}")),
        "{call}"
    );

    // The ceiling is told where each tensor lies. A header leaves them at odd offsets.
    for (number, (tensor, bytes)) in bench.tensors.iter_mut().zip(&bench.bytes).enumerate() {
        let file = &files[1 + number / 2];
        let offset = fs::read(file)
            .unwrap()
            .windows(bytes.len())
            .rposition(|it| it == bytes);
        (tensor.file, tensor.offset) = (Some(file.clone()), offset.unwrap() as u64);
    }
    let raw = named("raw");
    for strategy in super::local_strategies(&raw) {
        for scenario in strategy.tasks.iter().filter_map(|task| task.parse().ok()) {
            let mut job = job(&bench, &raw, scenario, &folder, &files);
            job.strategy = Some(strategy.name.clone());
            bench.verify(&job);
        }
    }
}

#[test]
fn blocks_are_read_by_every_gguf_reader_that_knows_them() {
    let bench = Bench::new(&[("q", Dtype::U8, &[6, 136]), ("norm", Dtype::F32, &[9])]);
    let mut bench = bench.with_real(0, "gguf.q8_0", &[6, 128]);
    let path = write(&bench, &named("gguf"));
    for reader in readers("gguf") {
        check(&bench, &reader, &path, std::slice::from_ref(&path));
    }
    bench.tensors[0].real = None;
    for reader in readers("gguf") {
        let job = job(
            &bench,
            &reader,
            Scenario::FullLoad,
            &path,
            std::slice::from_ref(&path),
        );
        match reader.role {
            Some(Role::Ours) => drop(bench.verify(&job)),
            _ => assert!(matches!(ask(&job), Reply::Unsupported { .. })),
        }
    }
}

#[test]
fn what_a_library_cannot_read_is_unsupported() {
    let bench = Bench::new(&TENSORS);
    let path = write(&bench, &named("ztensor_planes"));
    let job = |name, scenario| {
        job(
            &bench,
            &named(name),
            scenario,
            &path,
            std::slice::from_ref(&path),
        )
    };
    for (name, scenario) in [
        ("upstream_v1", Scenario::FullLoad),
        ("upstream_v2", Scenario::FullLoad),
        ("ztensor", Scenario::ZeroCopy),
    ] {
        let reply = ask(&job(name, scenario));
        assert!(
            matches!(reply, Reply::Unsupported { .. }),
            "{name}: {reply:?}"
        );
    }
    let fastest = bench.verify(&job("ztensor", Scenario::Fastest));
    assert_eq!(fastest.mode, Some(Mode::Owned));
    assert!(fastest.call.unwrap().contains("load_all"));
}

#[test]
fn odd_tensors_are_named_as_the_arrays_that_store_them() {
    let mut bench = Bench::new(&[
        ("z", Dtype::F32, &[2, 6]),
        ("sparse.coords", Dtype::U64, &[1]),
        ("sparse.values", Dtype::U8, &[1]),
    ]);
    bench.bytes[1] = 8_u64.to_le_bytes().into();
    let path = bench.path("odd.zt");
    let mut writer = ztensor::Writer::create(&path).unwrap();
    let complex = writer.add_bytes(
        "z",
        &[2, 3],
        ztensor::LogicalType::Complex64,
        &bench.bytes[0],
    );
    complex.write().unwrap();
    writer
        .add_coo("sparse", &[9], &bench.bytes[2], &[8])
        .write()
        .unwrap();
    writer.finish().unwrap();
    for scenario in [Scenario::FullLoad, Scenario::ZeroCopy, Scenario::Selective] {
        bench.verify(&job(
            &bench,
            &named("ztensor"),
            scenario,
            &path,
            std::slice::from_ref(&path),
        ));
    }
}

#[cfg(feature = "hdf5")]
#[test]
fn a_chunked_hdf5_file_is_loaded_though_it_has_no_views() {
    let bench = Bench::new(&[("a", Dtype::F32, &[40, 33]), ("b", Dtype::F32, &[7])]);
    let path = bench.path("chunked.h5");
    let file = rust_hdf5::H5File::create(&path).unwrap();
    let chunked = file.new_dataset::<f32>().shape([40, 33]).chunk(&[8, 10]);
    chunked
        .create("a")
        .unwrap()
        .write_raw_bytes(&bench.bytes[0])
        .unwrap();
    let plain = file.new_dataset::<f32>().shape([7]);
    plain
        .create("b")
        .unwrap()
        .write_raw_bytes(&bench.bytes[1])
        .unwrap();
    file.close_no_sync().unwrap();
    for reader in readers("hdf5") {
        let job = |scenario| {
            job(
                &bench,
                &reader,
                scenario,
                &path,
                std::slice::from_ref(&path),
            )
        };
        bench.verify(&job(Scenario::FullLoad));
        assert_eq!(
            bench.verify(&job(Scenario::Fastest)).mode,
            Some(Mode::Owned)
        );
        assert!(matches!(
            ask(&job(Scenario::ZeroCopy)),
            Reply::Unsupported { .. }
        ));
    }
}
