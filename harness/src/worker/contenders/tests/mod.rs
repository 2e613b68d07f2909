//! Every contender, driven through the protocol as the runner drives it.

mod as_is;
mod bench;
mod calls;
#[cfg(target_os = "linux")]
mod huge_pages;

use std::collections::HashSet;

use super::{describe, version};
use crate::model::{Cache, Dtype, Mode, Scenario, Storage};
use crate::protocol::{Action, Contender, Job, Reply, Request};
use bench::{Bench, ask, claimed, converse};

fn built() -> Vec<Contender> {
    let mut all = describe(&["ztensor_zstd7".to_owned()]);
    let missing = all.iter().filter(|c| c.unavailable.is_some());
    let missing: HashSet<_> = missing.map(|c| c.name.clone()).collect();
    all.retain(|c| !missing.contains(c.file_of.as_ref().unwrap_or(&c.name)));
    all
}

fn named(name: &str) -> Contender {
    built().into_iter().find(|it| it.name == name).unwrap()
}

/// Every contender either gives back these tensors in each scenario that it claims, or is one of
/// the `refusers` and says so before it writes.
fn check(tensors: &[(&str, Dtype, &[u64])], refusers: &[&str]) {
    check_bench(&Bench::new(tensors), refusers);
}

fn check_bench(bench: &Bench, refusers: &[&str]) {
    let tensors = &bench.tensors;
    for contender in built() {
        let writer = contender.file_of.as_ref().unwrap_or(&contender.name);
        let refuses = refusers.contains(&writer.as_str());
        if contender.file_of.is_none() {
            match ask(&bench.job(&contender, None)) {
                Reply::Unsupported { .. } if refuses => {}
                Reply::Done(_) if !refuses => {}
                reply => panic!("{writer} on {tensors:?}: {reply:?}"),
            }
        }
        for scenario in claimed(&contender).filter(|_| !refuses) {
            bench.verify(&bench.job(&contender, Some(scenario)));
        }
    }
}

const ZARRS: [&str; 2] = ["zarr", "zarr_zstd"];

#[test]
fn ordinary_tensors_round_trip() {
    check(
        &[
            ("layers.10.weight", Dtype::F32, &[50, 33]),
            ("layers.2.weight", Dtype::F16, &[31, 7, 3]),
            ("bias", Dtype::I8, &[301]),
            ("steps", Dtype::I64, &[5, 1, 2, 2]),
            ("wide", Dtype::F64, &[6, 300]),
            ("short", Dtype::I16, &[3]),
            ("index", Dtype::I32, &[9]),
        ],
        &[],
    );
}

#[test]
fn scalars_and_empty_tensors_round_trip() {
    check(
        &[
            ("first", Dtype::F32, &[0]),
            ("scalar", Dtype::F32, &[]),
            ("rows", Dtype::F32, &[10]),
            ("hollow", Dtype::I64, &[3, 0, 2]),
        ],
        &[],
    );
}

#[test]
fn a_set_beyond_one_onnx_message_round_trips() {
    let tensors: [(_, _, &[u64]); 2] = [("a", Dtype::I8, &[3, 11]), ("b", Dtype::F32, &[16_000])];
    let bench = Bench::new(&tensors);
    let Reply::Done(written) = ask(&bench.job(&named("onnx"), None)) else {
        panic!("the write failed");
    };
    assert_eq!(written.note.unwrap(), "with external data");
    for &scenario in &Scenario::ALL[..5] {
        bench.verify(&bench.job(&named("onnx"), Some(scenario)));
        bench.verify(&bench.job(&named("zt_read_onnx"), Some(scenario)));
    }
}

#[test]
fn a_missing_type_is_unsupported() {
    check(
        &[("a", Dtype::Bf16, &[7, 3])],
        &["hdf5", "npz", "npy", "zt_write_npz"],
    );
    let unsigned = [Dtype::U8, Dtype::U16, Dtype::U32, Dtype::U64, Dtype::Bool];
    check(
        &unsigned.map(|dtype| (dtype.name(), dtype, &[7_u64, 3][..])),
        &["gguf", "zt_write_gguf"],
    );
}

#[test]
fn real_types_round_trip_where_a_library_has_them() {
    let floats = Bench::new(&[("a", Dtype::U8, &[7, 3]), ("b", Dtype::U8, &[5])]);
    let floats = floats.with_real(0, "f8_e4m3fn", &[7, 3]);
    check_bench(
        &floats.with_real(1, "f8_e8m0", &[5]),
        &["gguf", "zt_write_gguf"],
    );
    let blocks = Bench::new(&[("q", Dtype::U8, &[6, 576]), ("norm", Dtype::F32, &[9])]);
    check_bench(&blocks.with_real(0, "gguf.q4_k", &[6, 1024]), &[]);
    for (name, real) in [
        ("safetensors", "f8_e5m2"),
        ("zt_read_gguf", "gguf.q4_k"),
        ("ztensor", "gguf.mxfp4"),
    ] {
        assert!(named(name).real_types.iter().any(|it| it == real), "{name}");
    }
}

#[test]
fn odd_names_survive_or_are_unsupported() {
    let named = |names: &[&str], refusers: &[&str]| {
        let tensors = names.iter().map(|&name| (name, Dtype::F32, &[5_u64][..]));
        check(&Vec::from_iter(tensors), refusers);
    };
    named(&["a/b/c", "a/d", "é \"x\"\n", "%2F", "x.npy"], &[]);
    // numpy would find one array under both names.
    named(&["x.npy", "x"], &["zt_write_npz"]);
    named(
        &["/top", "../up", "a", "a/b"],
        &["hdf5", ZARRS[0], ZARRS[1]],
    );
    named(&[&"n".repeat(300)], &["gguf", "npy", ZARRS[0], ZARRS[1]]);
    named(
        &["__metadata__"],
        &["safetensors", "zt_write_st", ZARRS[0], ZARRS[1]],
    );
}

/// Those for a URL need a server, so `tests/it/remote.rs` runs them.
fn local_strategies(contender: &Contender) -> impl Iterator<Item = &crate::protocol::Strategy> {
    (contender.strategies.iter()).filter(|it| it.cache != Some(Cache::Remote))
}

#[test]
fn every_strategy_delivers_the_same_tensors() {
    let with_rows = |rows| {
        Bench::new(&[
            ("a", Dtype::I8, &[5001]),
            ("b", Dtype::F32, &[3000]),
            ("c", Dtype::F32, &[rows, 1001]),
            ("d", Dtype::F16, &[17]),
            ("e", Dtype::F16, &[40, 3]),
        ])
    };
    // The large middle tensor spans several pieces, and the selection leaves gaps.
    let (small, large) = (with_rows(9), with_rows(1100));
    ask(&large.job(&named("safetensors"), None));
    for scenario in [Scenario::FullLoad, Scenario::TensorParallel] {
        large.verify(&large.job(&named("safetensors_tuned"), Some(scenario)));
    }
    for contender in &built() {
        let bench = if contender.name == "raw" {
            &large
        } else {
            &small
        };
        if contender.file_of.is_none() {
            assert!(matches!(ask(&bench.job(contender, None)), Reply::Done(_)));
        }
        for strategy in local_strategies(contender) {
            for task in &strategy.tasks {
                let job = Job {
                    strategy: Some(strategy.name.clone()),
                    ..bench.job(contender, task.parse().ok())
                };
                if job.action == Action::Write {
                    std::fs::remove_dir_all(job.path.parent().unwrap()).unwrap();
                    std::fs::create_dir(job.path.parent().unwrap()).unwrap();
                    assert!(matches!(ask(&job), Reply::Done(_)), "{strategy:?}");
                    bench.verify(&bench.job(contender, Some(Scenario::FullLoad)));
                } else if let (mode, "owned") = (bench.verify(&job).mode, &*strategy.name) {
                    assert_eq!(mode, Some(Mode::Owned));
                }
            }
        }
    }
}

#[test]
fn raw_has_a_few_strategies_for_every_read() {
    let raw = named("raw");
    for scenario in claimed(&raw) {
        // A remote file has no views.
        let can = |cache: &&Cache| (scenario, **cache) != (Scenario::ZeroCopy, Cache::Remote);
        for &cache in Cache::ALL.iter().filter(can) {
            let most = 2 + usize::from((scenario, cache) == (Scenario::Fastest, Cache::Idle));
            for storage in [Storage::Local, Storage::Network] {
                let names = raw.strategies_for(Some(scenario), Some(cache), storage);
                assert!(
                    (1..=most).contains(&names.len()),
                    "{scenario} {cache}: {names:?}"
                );
            }
        }
    }
}

#[test]
fn a_read_accounts_for_its_time() {
    let bench = Bench::new(&[("a", Dtype::F16, &[50, 4])]);
    let raw = &built()[0];
    ask(&bench.job(raw, None));
    let load = bench.verify(&bench.job(raw, Some(Scenario::FullLoad)));
    let stages = [load.open_ns, load.read_ns, load.touch_ns];
    assert_eq!(stages.into_iter().sum::<Option<u64>>(), Some(load.total_ns));
    assert!(load.cpu_ns.is_some());
    let blocks = bench.verify(&bench.job(raw, Some(Scenario::Blocks)));
    let times = blocks.blocks.unwrap();
    assert_eq!(times.latencies_ns.len(), bench::READS);
    let latencies: u64 = times.latencies_ns.iter().sum();
    assert_eq!(latencies, times.read_ns + times.transform_ns);
}

#[test]
fn a_held_read_stops_and_gives_its_digests_once_it_is_released() {
    let bench = Bench::new(&[("a", Dtype::F32, &[50, 4])]);
    for contender in built() {
        if contender.file_of.is_none() {
            ask(&bench.job(&contender, None));
        }
        for scenario in claimed(&contender) {
            let mut job = bench.job(&contender, Some(scenario));
            job.hold = true;
            let before = crate::platform::usage::monotonic_ns();
            let replies = converse(&job, &[Request::Go, Request::Release]);
            let [Reply::Ready, Reply::Stopped, Reply::Done(done)] = &replies[..] else {
                panic!("{}: {replies:?}", contender.name);
            };
            assert!(!done.tensors.is_empty() && done.start_ns > Some(before));
            let replies = converse(&job, &[Request::Go]);
            assert!(matches!(
                replies[1..],
                [Reply::Stopped, Reply::Failed { .. }]
            ));
        }
    }
}

#[test]
fn a_missing_file_fails_and_an_unclaimed_scenario_is_unsupported() {
    let bench = Bench::new(&[("a", Dtype::F32, &[5])]);
    for contender in built() {
        let reply = ask(&bench.job(&contender, Some(Scenario::FullLoad)));
        assert!(matches!(reply, Reply::Failed { .. }), "{}", contender.name);
        if !contender.supports(Scenario::ZeroCopy) {
            let reply = ask(&bench.job(&contender, Some(Scenario::ZeroCopy)));
            assert!(matches!(reply, Reply::Unsupported { .. }));
        }
    }
}

#[test]
fn every_contender_has_one_name_and_a_version() {
    let asked = [
        "ztensor_zstd22",
        "ztensor_zstd22",
        "ztensor_zstd23",
        "ztensor_zstd03",
    ];
    let all = describe(&asked.map(String::from));
    assert_eq!(all.len(), describe(&[]).len() + 1);
    let names: HashSet<_> = all.iter().map(|contender| &contender.name).collect();
    assert_eq!(names.len(), all.len());
    for contender in &all {
        assert!(contender.version.contains('.'), "{}", contender.name);
    }
    assert_eq!(version::locked("ztensor", ""), None);
}
