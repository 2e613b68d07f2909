//! Loads from idle, and emulated storage. The tests that need a mount are ignored by default.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Output};
use std::time::Duration;

use ztbench::model::{Cache, GIB, Row, Status, Storage};
use ztbench::store;

use crate::scripted::{Bench, listing};

const QUICK: &str = "--runs 1 --warmup 0 --no-charts --out out";

/// `ztbench` with its mount points in the test's own folder.
fn command(bench: &Bench, args: &str) -> Command {
    fs::create_dir_all(bench.path("tmp")).unwrap();
    let mut command = bench.command(&format!("{args} {QUICK}"));
    command.env("TMPDIR", bench.path("tmp"));
    command
}

#[track_caller]
fn rows(bench: &Bench, args: &str) -> Vec<Row> {
    let Output { status, stderr, .. } = command(bench, args).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    assert_eq!(listing(&bench.path("tmp")), [""; 0]);
    bench.rows("out")
}

/// The mounts that lie in the test's folder.
fn mounts(bench: &Bench) -> usize {
    let folder = bench.path("tmp");
    let mounts = procfs::mounts().unwrap().into_iter();
    (mounts.filter(|it| std::path::Path::new(&it.fs_file).starts_with(&folder))).count()
}

#[test]
fn storage_that_cannot_be_mounted_is_skipped_with_the_remedy_and_the_rest_is_measured() {
    let bench = Bench::new(&["good"]);
    let mut command = command(&bench, "sweep sweep.toml --storage local NETWORK");
    // Without a folder for temporary files, not even root has a mount point.
    assert!(
        command
            .env("TMPDIR", bench.path("none"))
            .output()
            .unwrap()
            .status
            .success()
    );
    let [local, network] = &bench.rows("out")[..] else {
        panic!("two rows");
    };
    assert_eq!((local.status, local.write_runs), (Status::Ok, Some(1)));
    assert_eq!(
        (network.task.storage, network.status),
        (Storage::Network, Status::Skipped)
    );
    assert!(network.note.contains("install fuse3"), "{}", network.note);
}

#[test]
fn the_runner_measures_a_worker_that_gives_no_counters_and_its_children() {
    let bench = Bench::new(&["good", "hungry"]);
    bench.sweep("--runs 1 --out out", 0);
    let [good, hungry] = &bench.rows("out")[..] else {
        panic!("two rows");
    };
    let mib = |row: &Row| row.peak_memory_gb.unwrap() * 1024.0;
    assert!(
        mib(good) < 16.0 && mib(hungry) > 32.0,
        "{good:?} {hungry:?}"
    );
    assert!(hungry.read_cpu_seconds > Some(0.0) && hungry.write_cpu_seconds > Some(0.0));
}

#[test]
#[ignore = "waits for the machine to rest"]
fn a_load_from_idle_is_cold_and_waits_only_where_memory_is_handed_back() {
    let bench = Bench::new(&[]);
    let rows = rows(&bench, "run --size 4 --cache Idle --formats safetensors");
    assert_eq!(
        (rows[0].task.cache, rows[0].status),
        (Some(Cache::Idle), Status::Ok)
    );
    let waited = bench.samples("out").last().unwrap().prime_ns.unwrap();
    let rest = ztbench::platform::page_reporting::time_to_rest();
    assert!(Duration::from_nanos(waited) >= rest / 2);
}

#[test]
#[ignore = "needs FUSE"]
fn each_storage_takes_writes_and_proves_each_cache_state_by_its_counts() {
    let bench = Bench::new(&[]);
    let rows = rows(
        &bench,
        "run --size 2 --formats raw safetensors --cache cold reload saved warm \
         --storage cloud-disk network delay=0,total=4MiB",
    );
    assert_eq!(rows.len(), 2 * 4 * 3);
    for row in &rows {
        let (fetched, file) = (row.fetched_gb.unwrap(), row.file_size_gb.unwrap());
        assert!(
            row.status == Status::Ok && row.note.contains("emulated"),
            "{row:?}"
        );
        if row.task.cache == Some(Cache::Cold) {
            assert!(fetched >= 0.99 * file && row.requests >= Some(2), "{row:?}");
        } else {
            assert!(fetched < 0.01 * file, "{row:?}");
        }
        // However quick the machine is, nothing passes the cap.
        let cap = row.task.storage.throttle().unwrap().total.unwrap() as f64 / GIB as f64;
        assert!(row.read_seconds.unwrap() >= 0.9 * fetched / cap, "{row:?}");
        assert!(row.durable_seconds.unwrap() >= 0.9 * file / cap, "{row:?}");
    }
    let emulator = store::read_whole(&bench.path("out"))
        .unwrap()
        .0
        .emulator
        .unwrap();
    assert!(emulator.read_ahead_bytes > 0 && emulator.queue_depth > 0);
}

#[test]
#[ignore = "needs FUSE"]
fn every_contender_reads_and_writes_through_a_mount() {
    let bench = Bench::new(&[]);
    let flags = "--size 1 --cache cold --storage network";
    let rows = rows(
        &bench,
        &format!("run {flags} --formats raw native cross_read upstream npy zarr"),
    );
    for row in rows.iter().filter(|it| !it.note.contains("feature")) {
        assert_eq!(
            (row.status, row.write_runs.is_some()),
            (Status::Ok, row.wrote_its_file()),
            "{row:?}"
        );
    }
}

#[test]
#[ignore = "needs FUSE"]
fn a_write_that_a_bucket_refuses_is_unsupported_and_its_file_is_still_read() {
    let names = ["good", "renaming", "rewriting"];
    let bench = Bench::new(&names);
    let rows = rows(&bench, "sweep sweep.toml --storage network bucket");
    let refusals = [
        "",
        "",
        "",
        "",
        "allows no rename",
        "allows no change to a file",
    ];
    assert_eq!(rows.len(), refusals.len());
    for (row, refusal) in rows.iter().zip(refusals) {
        assert_eq!(
            (row.status, row.write_runs.is_some()),
            (Status::Ok, refusal.is_empty())
        );
        assert!(
            row.note.contains(refusal) && !row.note.contains("ztbench-mount"),
            "{}",
            row.note
        );
    }
}

#[test]
#[ignore = "needs FUSE"]
fn a_model_of_links_is_served_as_it_is_to_the_ceiling_too() {
    let bench = Bench::new(&[]);
    let mut writer = ztensor::Writer::create(bench.path("blob.zt")).unwrap();
    writer.add("w", &[1 << 20], &vec![7_u8; 1 << 20]).unwrap();
    writer.finish().unwrap();
    fs::create_dir(bench.path("model")).unwrap();
    symlink("../blob.zt", bench.path("model/model.zt")).unwrap();
    let flags = "--as-is --cache cold --storage bucket --formats raw ztensor";
    for row in rows(&bench, &format!("run --model model {flags}")) {
        assert!(
            row.status == Status::Ok && row.requests > Some(0),
            "{row:?}"
        );
    }
}

#[test]
#[ignore = "needs FUSE"]
fn the_mount_is_removed_however_the_runner_ends() {
    for signal in ["INT", "KILL"] {
        let bench = Bench::new(&["a", "b", "c"]);
        bench.write("signal", signal);
        let ended = command(&bench, "sweep sweep.toml --storage network").output();
        assert!(!ended.unwrap().status.success());
        assert_eq!(bench.read("calls").lines().count(), 3);
        let is_gone = |_| {
            std::thread::sleep(Duration::from_millis(10));
            mounts(&bench) == 0 && listing(&bench.path("tmp")).is_empty()
        };
        assert!((0..3000).any(is_gone), "{signal}");
    }
}
