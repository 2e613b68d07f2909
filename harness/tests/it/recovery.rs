//! Interruptions, crashes, and files that outlast a run.

use std::fs;

use ztbench::model::Status;
use ztbench::results::read_info;

use crate::scripted::{Bench, listing};

/// Panics unless each cell and each write has each of its four rounds exactly once.
fn assert_complete(bench: &Bench, folder: &str, cells: usize, writes: usize) {
    let samples = bench.samples(folder);
    let mut rounds: Vec<_> = samples.iter().map(|it| (it.key(), it.round)).collect();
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
