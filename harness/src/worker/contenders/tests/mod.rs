//! Every contender, driven through the protocol as the runner drives it.

mod bench;

use std::collections::HashSet;

use super::{describe, version};
use crate::model::{Dtype, Mode, Scenario};
use crate::protocol::{Action, Contender, Job, Reply, Request};
use bench::{Bench, ask, converse};

fn built() -> Vec<Contender> {
    let mut all = describe(&["ztensor_zstd7".to_owned()]);
    let missing = all.iter().filter(|c| c.unavailable.is_some());
    let missing: HashSet<_> = missing.map(|c| c.name.clone()).collect();
    all.retain(|c| !missing.contains(c.file_of.as_ref().unwrap_or(&c.name)));
    all
}

/// Every contender either gives back these tensors in each scenario that it claims, or is one of
/// the `refusers` and says so before it writes.
fn check(tensors: &[(&str, Dtype, &[u64])], refusers: &[&str]) {
    let bench = Bench::new(tensors);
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
        let claimed = Scenario::ALL[..5]
            .iter()
            .filter(|&&s| contender.supports(s));
        for &scenario in claimed.filter(|_| !refuses) {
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
    let all = built();
    let named = |name: &str| all.iter().find(|c| c.name == name).unwrap();
    let Reply::Done(written) = ask(&bench.job(named("onnx"), None)) else {
        panic!("the write failed");
    };
    assert_eq!(written.note.unwrap(), "with external data");
    for &scenario in &Scenario::ALL[..5] {
        bench.verify(&bench.job(named("onnx"), Some(scenario)));
        bench.verify(&bench.job(named("zt_read_onnx"), Some(scenario)));
    }
}

#[test]
fn a_missing_type_is_unsupported() {
    check(&[("a", Dtype::Bf16, &[7, 3])], &["hdf5", "npz", "npy"]);
    let unsigned = [Dtype::U8, Dtype::U16, Dtype::U32, Dtype::U64, Dtype::Bool];
    check(
        &unsigned.map(|dtype| (dtype.name(), dtype, &[7_u64, 3][..])),
        &["gguf"],
    );
}

#[test]
fn odd_names_survive_or_are_unsupported() {
    let named = |names: &[&str], refusers: &[&str]| {
        let tensors = names.iter().map(|&name| (name, Dtype::F32, &[5_u64][..]));
        check(&Vec::from_iter(tensors), refusers);
    };
    named(&["a/b/c", "a/d", "é \"x\"\n", "%2F", "x.npy", "x"], &[]);
    named(
        &["/top", "../up", "a", "a/b"],
        &["hdf5", ZARRS[0], ZARRS[1]],
    );
    named(&[&"n".repeat(300)], &["gguf", "npy", ZARRS[0], ZARRS[1]]);
    named(&["__metadata__"], &["safetensors", ZARRS[0], ZARRS[1]]);
}

#[test]
fn every_strategy_delivers_the_same_tensors() {
    // The middle tensor spans several pieces, and the selection leaves gaps.
    let bench = Bench::new(&[
        ("a", Dtype::I8, &[5001]),
        ("b", Dtype::F32, &[3000]),
        ("c", Dtype::F32, &[300, 1001]),
        ("d", Dtype::F16, &[17]),
        ("e", Dtype::F16, &[40, 3]),
    ]);
    for contender in built()
        .iter()
        .filter(|c| ["raw", "safetensors"].contains(&&*c.name))
    {
        assert!(matches!(ask(&bench.job(contender, None)), Reply::Done(_)));
        for strategy in &contender.strategies {
            for task in &strategy.tasks {
                let job = Job {
                    strategy: Some(strategy.name.clone()),
                    ..bench.job(contender, task.parse().ok())
                };
                if job.action == Action::Write {
                    std::fs::remove_file(&job.path).unwrap();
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
        for &scenario in Scenario::ALL.iter().filter(|&&s| contender.supports(s)) {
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
