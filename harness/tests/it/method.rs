//! What a sweep measures, and what it refuses to report.

use std::path::Path;

use ztbench::analysis::summarize;
use ztbench::model::Status;
use ztbench::platform::disk;
use ztbench::stats::Rule;
use ztbench::store::read_info;

use crate::scripted::{Bench, listing};

#[test]
fn a_sweep_reports_medians_of_interleaved_rounds() {
    let bench = Bench::new(&["good", "other", "reader"]);
    let printed = bench.sweep("--dir scratch", 0);

    let folder = format!("results/local/{}", listing(&bench.path("results/local"))[0]);
    let rows = bench.rows(&folder);
    assert_eq!(rows, summarize(&bench.samples(&folder), Rule::default()));
    assert_eq!(rows.len(), 3);
    for row in &rows {
        let times = [row.read_min_seconds, row.read_seconds, row.read_max_seconds];
        assert_eq!(
            times,
            [0.002, 0.003, 0.004].map(Some),
            "the warm-up is left out"
        );
        assert_eq!(
            row.write_seconds,
            (row.contender.name != "reader").then_some(0.003)
        );
        assert!(row.contender.name == "reader" || row.durable_seconds > row.write_seconds);
        assert_eq!(row.profile.library, "script 1");
    }

    let calls = bench.read("calls");
    let calls: Vec<&str> = calls.lines().collect();
    let (writes, reads) = calls.split_at(8);
    assert!(
        writes
            .chunks(2)
            .all(|round| round.contains(&"good write") && round.contains(&"other write"))
    );
    assert_eq!(reads.len(), 12);
    for name in ["good read", "other read", "reader read"] {
        assert!(reads.chunks(3).all(|round| round.contains(&name)));
    }
    assert!(
        reads.chunks(3).any(|round| round != &reads[..3]),
        "the order varies"
    );

    let run_json = format!("{folder}/run.json");
    assert!(read_info(&bench.path(&run_json)).unwrap().complete);
    assert!(!bench.read(&run_json).contains(env!("CARGO_TARGET_TMPDIR")));
    assert!(
        printed.contains("3.00 ms") && printed.contains("No winner can be named"),
        "{printed}"
    );
    assert_eq!(listing(&bench.path("scratch")), [""; 0]);
}

#[test]
fn each_bad_worker_fails_its_own_row_and_the_sweep_goes_on() {
    let bench = Bench::new(&["crash", "full_disk", "garbled", "good", "wrong_bytes"]);
    bench.sweep("--out out --runs 1 --warmup 0", 1);
    let rows = bench.rows("out");
    let notes = [
        "SIGSEGV",
        "the scratch disk is full",
        "the worker's reply is not valid",
        "",
        "wrong bytes in tensor `tensor`: CRC-32 00000007",
    ];
    assert_eq!(rows.len(), notes.len());
    for (row, note) in rows.iter().zip(notes) {
        assert!(row.note.contains(note), "{}", row.note);
        assert!(!row.note.contains("ztbench-scratch"), "{}", row.note);
        assert_eq!(
            row.status,
            if note.is_empty() {
                Status::Ok
            } else {
                Status::Failed
            }
        );
        assert_eq!(
            [row.read_seconds, row.write_gbs].map(|it| it.is_some()),
            [note.is_empty(); 2]
        );
    }
    assert!(rows[0].note.contains("=boom"));
}

#[test]
fn a_reply_without_an_end_is_cut_off() {
    let bench = Bench::new(&["endless"]);
    bench.sweep("--out out", 1);
    assert_eq!(
        bench.rows("out")[0].note,
        "the worker's reply is longer than 8 MiB"
    );
}

#[test]
fn the_timeout_covers_describe() {
    let bench = Bench::new(&["mute"]);
    let printed = bench.sweep("--timeout 1", 2);
    assert!(
        printed.contains("contender `mute`: the worker hung: no reply in 1 s"),
        "{printed}"
    );
    bench.assert_no_worker_is_left();
}

#[test]
fn a_mistyped_dir_is_made_with_a_warning_that_names_its_file_system() {
    let bench = Bench::new(&["good"]);
    let system = disk::file_system(&bench.path(".")).unwrap();
    let warning =
        format!("--dir typo did not exist and has been made, so the disk under test is {system}");
    assert!(bench.sweep("--dir typo --runs 1", 0).contains(&warning));
    assert!(
        !bench
            .sweep("--dir typo --runs 1", 0)
            .contains("did not exist")
    );
}

#[test]
fn a_cold_sample_with_both_proofs_has_no_note() {
    let bench = Bench::new(&["cold", "good"]);
    bench.sweep("--out out --cache cold --runs 1", 0);
    let rows = bench.rows("out");
    if disk::is_in_memory(&bench.path(".")) || rows[0].note.contains("this file system") {
        return eprintln!("skipped: this file system cannot give both proofs");
    }
    assert_eq!(
        (rows[0].status, rows[0].read_seconds, &*rows[0].note),
        (Status::Ok, Some(0.002), "")
    );
    assert_eq!(
        rows[1].note,
        "cold by residency alone: the worker gave no count of bytes read"
    );
    let sample = bench.samples("out").pop().unwrap();
    let overhead = [
        sample.startup_ns,
        sample.cache_ns,
        sample.prime_ns,
        sample.verify_ns,
    ];
    assert!(overhead.iter().all(Option::is_some), "{sample:?}");
}

#[test]
fn a_worker_that_hangs_is_killed_with_its_children() {
    let bench = Bench::new(&["hang"]);
    bench.sweep("--out out --timeout 2", 1);
    let row = &bench.rows("out")[0];
    assert_eq!(row.status, Status::Failed);
    assert!(row.note.contains("the worker hung"), "{}", row.note);
    bench.assert_no_worker_is_left();
}

#[test]
fn a_read_that_did_not_come_from_storage_is_not_cold() {
    let bench = Bench::new(&["cached"]);
    bench.sweep("--out out --cache cold", 0);
    let row = &bench.rows("out")[0];
    assert_eq!((row.status, row.read_seconds), (Status::Skipped, None));
    assert!(row.note.starts_with("not cold"), "{}", row.note);
}

#[test]
fn a_read_that_came_from_storage_is_not_warm() {
    let bench = Bench::new(&["direct"]);
    bench.sweep("--out out", 0);
    let row = &bench.rows("out")[0];
    assert_eq!((row.status, row.read_seconds), (Status::Skipped, None));
    assert!(row.note.starts_with("not warm"), "{}", row.note);
}

#[test]
#[cfg(target_os = "linux")]
fn each_warm_race_caches_its_files_anew() {
    let bench = Bench::new(&["watching"]);
    bench.sweep("--out out --runs 2 --warmup 0 --processes 1 2", 0);
    // How often the runner has read the file of 8 MB since the first load, at each load.
    let bytes = bench.read("runner_read");
    let bytes = Vec::from_iter(bytes.lines().map(|it| it.parse::<u64>().unwrap()));
    let passes = Vec::from_iter(bytes.iter().map(|it| (it - bytes[0]) / 8_000_000));
    assert_eq!(passes, [0, 0, 1, 1, 1, 1]);
}

#[test]
fn flags_that_apply_to_no_cell_get_a_warning() {
    let bench = Bench::new(&["good"]);
    let printed = bench.sweep(
        "--dry-run --size 4 --elements 5 --workers 1 --device cuda",
        0,
    );
    let warning = "warning: no cell is affected by --size, --workers, --device\n";
    assert!(printed.contains(warning), "{printed}");
    assert!(!bench.sweep("--dry-run", 0).contains("is affected"));
}

#[test]
fn nothing_on_tmpfs_is_cold() {
    let shared_memory = Path::new("/dev/shm");
    let is_tmpfs = disk::file_system(shared_memory).is_some_and(|name| name == "tmpfs");
    let Some(scratch) = tempfile::tempdir_in(shared_memory)
        .ok()
        .filter(|_| is_tmpfs)
    else {
        return eprintln!("skipped: this machine has no writable tmpfs");
    };
    let bench = Bench::new(&["good"]);
    bench.sweep(
        &format!(
            "--out out --cache cold warm --dir {}",
            scratch.path().display()
        ),
        0,
    );
    let rows = bench.rows("out");
    assert_eq!(
        (rows[0].status, rows[0].read_seconds),
        (Status::Skipped, None)
    );
    assert!(rows[0].note.starts_with("not cold") && rows[0].note.contains("tmpfs"));
    assert_eq!(rows[1].status, Status::Ok);
}

#[test]
fn what_cannot_run_gets_a_row_with_the_reason() {
    let bench = Bench::new(&["good"]);
    let flags = "--elements 10_000_000_000_000 --scenario full_load blocks --cache warm --out out --no-charts";
    let output = bench.ztbench(&format!("run --formats pickle py_npy {flags}"));
    assert!(output.status.success(), "{output:?}");
    let rows = bench.rows("out");
    let expected = [
        (Status::Skipped, "of memory"),
        (Status::Skipped, "ztbench peers install"),
        (Status::Unsupported, "no row ranges"),
        (Status::Skipped, "ztbench peers install"),
    ];
    assert_eq!(rows.len(), expected.len());
    for (row, (status, reason)) in rows.iter().zip(expected) {
        assert!(row.status == status && row.note.contains(reason), "{row:?}");
    }
}

#[test]
fn a_dry_run_and_a_mistake_leave_nothing_behind() {
    let bench = Bench::new(&["good"]);
    let mut writer = ztensor::Writer::create(bench.path("model.zt")).unwrap();
    writer.add("w", &[4], &[7_u8; 4]).unwrap();
    writer.finish().unwrap();
    let before = listing(&bench.path("."));
    assert!(
        bench
            .sweep("--dry-run", 0)
            .contains("Cells:  1, of which 1 can run here")
    );
    assert!(
        bench
            .sweep("--formats goood", 2)
            .contains("the nearest is `good`")
    );
    for (name, _) in ztbench::plan::SWEEPS {
        // A dry run asks no store.
        let flags = match *name {
            "remote" => "--size 4 --dir s3://bucket",
            "release" => "--model model.zt --dir s3://bucket",
            _ => "--size 4 --dir .",
        };
        let output = bench.ztbench(&format!("sweep {name} --dry-run {flags}"));
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(listing(&bench.path(".")), before);
}

#[test]
fn real_contenders_pass_every_scenario() {
    let bench = Bench::new(&[]);
    let output = bench.ztbench(
        "run --size 1 --dist mixed --formats ztensor zt_read_st --cache warm --runs 1 --warmup 0 \
         --scenario full_load zero_copy fastest selective blocks --reads 8 --out out --no-charts",
    );
    assert!(output.status.success(), "{output:?}");
    let rows = bench.rows("out");
    assert_eq!(
        rows.iter().map(|row| row.status).collect::<Vec<_>>(),
        [Status::Ok; 10]
    );
}

#[test]
fn results_and_charts_go_where_the_manual_says() {
    let bench = Bench::new(&["reader", "good"]);
    assert!(
        bench
            .ztbench("sweep sweep.toml --formats reader --runs 1")
            .status
            .success()
    );
    let folder = format!("results/local/{}", listing(&bench.path("results/local"))[0]);
    assert_eq!(
        listing(&bench.path(&folder)),
        [
            "report.html",
            "run.json",
            "samples.csv",
            "sweep_results.csv"
        ]
    );
    assert!(
        listing(&bench.path("plots/local"))
            .iter()
            .any(|name| name.ends_with(".png"))
    );
}
