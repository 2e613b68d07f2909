//! Interruptions, crashes, and files that outlast a run.

use std::fs;

use ztbench::model::Status;
use ztbench::store::read_info;

use crate::scripted::{Bench, listing};

/// Panics unless each cell and each write has each of its four rounds exactly once.
fn assert_complete(bench: &Bench, folder: &str, cells: usize, writes: usize) {
    let samples = bench.samples(folder);
    let mut rounds: Vec<_> = samples.iter().map(|it| (&it.cell, it.round)).collect();
    rounds.sort();
    rounds.dedup();
    assert_eq!([rounds.len(), samples.len()], [4 * (cells + writes); 2]);
    let rows: Vec<_> = bench
        .rows(folder)
        .iter()
        .map(|row| (row.status, row.runs))
        .collect();
    assert_eq!(rows, vec![(Status::Ok, Some(3)); cells]);
}

#[test]
fn resuming_after_every_kill_gives_each_sample_once() {
    let bench = Bench::new(&["good", "reader"]);
    fs::create_dir(bench.path("scratch")).unwrap();
    bench.write("scratch/mine.txt", "mine");
    bench.write("signal", "KILL");

    // The worker kills the runner in every third sample.
    let mut kills = 0;
    while !bench
        .ztbench("sweep sweep.toml --dir scratch --out out --resume --no-charts")
        .status
        .success()
    {
        kills += 1;
        assert!(kills < 20, "it makes no progress");
        assert_eq!(
            listing(&bench.path("scratch")).len(),
            2,
            "only the last run's is left"
        );
        bench.assert_no_worker_is_left();
        bench.write(
            "out/samples.csv",
            &(bench.read("out/samples.csv") + "good,,sing"),
        );
    }
    assert!(kills > 5);
    assert_complete(&bench, "out", 2, 1);
    assert_eq!(listing(&bench.path("scratch")), ["mine.txt"]);
}

#[test]
fn ctrl_c_leaves_valid_results_and_no_scratch_files() {
    let bench = Bench::new(&["good"]);
    bench.write("signal", "INT");
    assert!(bench.sweep("--dir scratch", 130).contains("--resume"));
    bench.assert_no_worker_is_left();
    assert_eq!(listing(&bench.path("scratch")), [""; 0]);
    let folder = format!("results/local/{}", listing(&bench.path("results/local"))[0]);
    assert_eq!(bench.samples(&folder).len(), 2);
    assert!(
        !read_info(&bench.path(&folder).join("run.json"))
            .unwrap()
            .complete
    );

    fs::remove_file(bench.path("signal")).unwrap();
    bench.sweep("--dir scratch --resume", 0);
    assert_complete(&bench, &folder, 1, 1);
    assert_eq!(
        bench.read("calls").lines().count(),
        9,
        "only the broken sample is repeated"
    );
}

#[test]
fn earlier_results_are_neither_overwritten_nor_mixed_with_others() {
    let bench = Bench::new(&["good"]);
    bench.sweep("--out out --runs 1", 0);
    let state = || ["out/samples.csv", "out/run.json", "calls"].map(|name| bench.read(name));
    let before = state();
    assert!(
        bench
            .sweep("--out out --runs 1", 2)
            .contains("already holds results")
    );
    assert!(
        bench
            .sweep("--out out --runs 2 --resume", 2)
            .contains("other cells or settings")
    );
    assert_eq!(state(), before);
}

#[test]
fn kept_files_are_read_again_without_a_write() {
    let bench = Bench::new(&["good", "reader"]);
    bench.sweep("--dir scratch --out first --runs 1 --keep", 0);
    bench.write("calls", "");
    bench.sweep("--dir scratch --out second --reuse", 0);

    assert!(!bench.read("calls").contains("write"));
    assert_complete(&bench, "second", 2, 0);
    assert_eq!(bench.rows("second")[0].write_gbs, None);
    assert!(bench.rows("second")[0].note.contains("an earlier run kept"));
    let datasets = listing(&bench.path("scratch/ztbench-kept"));
    assert_eq!(
        bench.read(&format!(
            "scratch/ztbench-kept/{}/good/data.txt",
            datasets[0]
        )),
        "data\n"
    );
}

#[test]
fn two_runs_share_a_scratch_folder() {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let bench = Bench::new(&["good"]);
                std::os::unix::fs::symlink(scratch.path(), bench.path("shared")).unwrap();
                bench.sweep("--dir shared --out out", 0);
                assert_complete(&bench, "out", 1, 1);
            });
        }
    });
    assert_eq!(listing(scratch.path()), [""; 0]);
}

#[test]
fn a_run_is_not_resumed_with_another_command_environment_or_choice_of_writes() {
    let command = "'worker.sh', 'good']";
    for (old, new, cause) in [
        (
            command,
            "'worker.sh', 'good', 'x']",
            "the command or environment of good",
        ),
        (
            command,
            "'worker.sh', 'good']\nenv = { A = '1' }",
            "the command or environment of good",
        ),
        (
            "[[group]]",
            "[[group]]\ntime_writes = false",
            "other cells or settings",
        ),
    ] {
        let bench = Bench::new(&["good"]);
        bench.sweep("--out out --runs 1", 0);
        bench.edit_sweep(old, new);
        let printed = bench.sweep("--out out --runs 1 --resume", 2);
        assert!(printed.contains(cause), "{printed}");
    }
}

#[test]
fn a_run_is_not_resumed_with_other_weights_under_the_same_name() {
    let bench = Bench::new(&[]);
    let resume = |value: u8| {
        let mut writer = ztensor::Writer::create(bench.path("m.zt")).unwrap();
        writer.add("w", &[2], &[1, value]).unwrap();
        writer.finish().unwrap();
        bench.ztbench("run --model m.zt --formats ztensor --cache warm --runs 1 --out out --resume --no-charts")
    };
    assert!(resume(2).status.success() && resume(2).status.success());
    let refusal = String::from_utf8(resume(3).stderr).unwrap();
    assert!(
        refusal.contains("this has changed: the weights of m.zt"),
        "{refusal}"
    );
}

#[test]
fn failed_cells_are_retried_on_request_beside_their_baseline() {
    let bench = Bench::new(&["good", "mended"]);
    bench.sweep("--out out", 1);
    bench.write("mended", "");
    bench.sweep("--out out --resume", 1);
    bench.sweep("--out out --retry-failed", 0);
    let mended = &bench.rows("out")[1];
    assert_eq!((mended.status, mended.runs), (Status::Ok, Some(3)));
    assert!(mended.standing.speedup.is_some());
    assert!(
        bench
            .samples("out")
            .iter()
            .any(|it| it.status == Status::Failed)
    );
}

#[test]
fn a_hang_up_ends_a_run_unless_it_is_ignored() {
    let bench = Bench::new(&["good"]);
    bench.write("hang_up", "");
    let status = |start: &str| {
        let script = format!("{start} exec \"$0\" sweep sweep.toml --no-charts --runs 1");
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", &script, env!("CARGO_BIN_EXE_ztbench")])
            .current_dir(bench.path("."));
        shell.output().unwrap().status.code()
    };
    assert_eq!(status("trap '' HUP;"), Some(0));
    // These tests may themselves run under `nohup`.
    let probe = std::process::Command::new("sh")
        .args(["-c", "kill -s HUP $$"])
        .status();
    assert_eq!(
        status(""),
        Some(if probe.unwrap().success() { 0 } else { 130 })
    );
}

#[test]
fn a_suspension_is_no_hang_and_its_sample_is_taken_again() {
    let bench = Bench::new(&["good"]);
    bench.write("suspend", "");
    bench.sweep("--out out --runs 1 --timeout 2", 0);
    assert_eq!(bench.samples("out")[0].retries, 1);
}

#[test]
fn samples_that_windows_has_saved_are_resumed() {
    let bench = Bench::new(&["good"]);
    bench.write("signal", "INT");
    bench.sweep("--out out", 130);
    fs::remove_file(bench.path("signal")).unwrap();
    bench.write(
        "out/samples.csv",
        &bench.read("out/samples.csv").replace('\n', "\r\n"),
    );
    bench.sweep("--out out --resume", 0);
    assert_complete(&bench, "out", 1, 1);
}
