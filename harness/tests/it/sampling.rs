//! When sampling stops, and which samples are taken together. No clock decides any of it.

use ztbench::model::{Row, Status, Verdict};

use crate::scripted::Bench;

/// A sweep of reads alone.
fn race(times: &[(&str, &[u32])], flags: &str) -> (Bench, String) {
    let bench = Bench::with_times(times);
    bench.edit_sweep("[[group]]", "[[group]]\ntime_writes = false");
    let printed = bench.sweep(&format!("--out out {flags}"), 0);
    (bench, printed)
}

fn outcome(row: &Row) -> (&str, u64, Option<Verdict>, Option<u64>) {
    (
        &row.contender.name,
        row.runs.unwrap(),
        row.standing.verdict,
        row.standing.rank,
    )
}

#[test]
fn each_cell_stops_when_it_has_its_verdicts_and_the_others_go_on() {
    let close: &[u32] = &[100, 101, 99, 100, 125, 100];
    let (bench, printed) = race(
        &[("a", &[100]), ("b", &[300]), ("c", close), ("d", &[50])],
        "--budget 60",
    );
    let rows = bench.rows("out");
    let rounds = rows[2].runs.unwrap();
    assert!(rounds > 7);
    assert_eq!(
        Vec::from_iter(rows.iter().map(outcome)),
        [
            ("a", rounds, None, Some(2)),
            ("b", 7, Some(Verdict::Slower), Some(4)),
            ("c", rounds, Some(Verdict::Same), Some(2)),
            ("d", 7, Some(Verdict::Faster), Some(1)),
        ]
    );
    let sentence = "d (50.0 ms) was fastest. It was 2.00 times as fast as a round by round, and with 95% confidence";
    assert!(printed.replace('\n', " ").contains(sentence), "{printed}");
    let mut tables = printed
        .lines()
        .take_while(|line| !line.starts_with("warning"));
    assert!(tables.all(|line| line.chars().count() <= 80), "{printed}");
}

#[test]
fn a_finer_precision_takes_more_rounds_of_a_cell_that_is_near() {
    let rounds = |precision| {
        let times: [(_, &[u32]); 2] = [("a", &[100]), ("b", &[100, 100, 106, 100, 95, 100])];
        race(&times, &format!("--precision {precision} --budget 60"))
            .0
            .rows("out")[1]
            .runs
    };
    assert_eq!(rounds(6), Some(7));
    assert!(rounds(3) > Some(7));
}

#[test]
fn only_the_first_three_rounds_overrun_the_budget_and_fixed_rounds_ignore_it() {
    let second = |flags| {
        let (bench, _) = race(&[("a", &[100]), ("b", &[300])], flags);
        let row = bench.rows("out").remove(1);
        (row.runs.unwrap(), row.standing.verdict.unwrap())
    };
    assert_eq!(second("--budget 0"), (3, Verdict::Undecided));
    assert_eq!(second("--budget 0 --runs 9"), (9, Verdict::Slower));
    assert_eq!(second("--runs 1"), (1, Verdict::Undecided));
}

#[test]
fn a_control_that_differs_from_its_twin_discredits_the_race() {
    let bench = Bench::new(&["a", "b"]);
    bench.edit_sweep("formats = [", "formats = ['control', ");
    // The twins are one script, which here tells them apart by their files.
    let by_file =
        "case $path in *+control/*) count=20 ;; *) count=10 ;; esac\n    case $strategy in";
    bench.write(
        "worker.sh",
        &bench
            .read("worker.sh")
            .replacen("case $strategy in", by_file, 1),
    );
    let printed = bench.sweep("--out out --runs 7", 0);
    assert!(printed.contains("This race cannot be trusted"), "{printed}");
    let rows = bench.rows("out");
    assert_eq!(
        outcome(&rows[2]),
        ("control", 7, Some(Verdict::Slower), None)
    );
    assert!(
        rows.iter()
            .all(|row| row.note.starts_with("this race cannot be trusted"))
    );
}

#[test]
fn a_burst_prepares_all_then_times_all_and_only_then_verifies() {
    let (bench, _) = race(
        &[("holding1", &[1]), ("holding2", &[1]), ("old", &[1])],
        "--runs 1 --warmup 0",
    );
    let steps = bench.read("steps");
    let reads = steps
        .lines()
        .filter_map(|line| line.strip_suffix(" read")?.split(' ').nth(1));
    assert_eq!(
        Vec::from_iter(reads),
        [
            "prepare", "prepare", "prepare", "go", "go", "go", "release", "release"
        ]
    );
    assert!(bench.rows("out").iter().all(|row| row.status == Status::Ok));
}

#[test]
fn files_are_all_deleted_before_any_is_written_anew() {
    let times: [(&str, &[u32]); 3] = [
        ("counting1", &[1]),
        ("counting2", &[1]),
        ("counting3", &[1]),
    ];
    // How many files each write found beside its own.
    let found = |bench: &Bench| String::from_iter(bench.read("files_found").split_whitespace());
    let bench = Bench::with_times(&times);
    bench.sweep("--out out --runs 2 --warmup 1", 0);
    assert_eq!(found(&bench), "012012012");

    // A gate renews the files of its reads after five rounds.
    let bench = Bench::with_times(&times[..2]);
    bench.edit_sweep("[[group]]", "[[group]]\ntime_writes = false");
    let gate = bench.ztbench("regress --old counting1 --new counting2 sweep.toml --out out");
    assert!(gate.status.success(), "{gate:?}");
    assert_eq!(found(&bench), "0101");
}

#[test]
fn the_baseline_runs_in_every_wave() {
    let bench = Bench::with_times(&[("a", &[100]), ("b", &[300]), ("c", &[300]), ("d", &[300])]);
    // Room for two files of this size.
    bench.resize(50_000);
    bench.sweep("--out out --runs 7 --disk-limit 1 --keep", 0);
    let rows = bench.rows("out");
    assert_eq!(rows[0].runs, Some(3 * 7));
    for row in &rows[1..] {
        assert_eq!(
            (row.runs, row.standing.verdict),
            (Some(7), Some(Verdict::Slower))
        );
        assert_eq!(row.write_runs, Some(7));
    }
    let calls = bench.read("calls");
    assert!(calls.rfind("b read") < calls.find("c write"));
}

#[test]
fn strategies_race_by_the_verdict_rule_and_their_trials_are_recorded() {
    let (bench, _) = race(&[("choosy", &[1])], "--budget 60");
    let samples = bench.samples("out");
    let (trials, counted): (Vec<_>, Vec<_>) = samples.iter().partition(|sample| sample.trial);
    assert_eq!(trials.len(), 2 * 7);
    assert!(counted.iter().all(|sample| sample.strategy == "quick"));
    assert_eq!(bench.rows("out")[0].read_seconds, Some(0.003));
}

#[test]
fn a_reload_follows_a_load_a_saved_file_a_write_and_processes_start_together() {
    let calls = |flags: &str| {
        let (bench, _) = race(&[("a", &[1])], &format!("--runs 2 --warmup 0 {flags}"));
        assert_eq!(bench.rows("out")[0].runs, Some(2));
        bench.read("calls").replace("a ", "").replace('\n', " ")
    };
    assert_eq!(calls("--cache saved"), "write write read write read ");
    assert_eq!(
        calls("--processes 3"),
        "write read read read read read read "
    );
    if !ztbench::platform::disk::is_in_memory(env!("CARGO_TARGET_TMPDIR").as_ref()) {
        assert_eq!(calls("--cache reload"), "write read read read read ");
    }
}
