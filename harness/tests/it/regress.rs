//! `ztbench regress`, against bases whose replies are scripted, so that no clock decides.

#![cfg(target_os = "linux")]

use std::fs;
use std::process::Command;

use crate::scripted::Bench;

const ZTBENCH: &str = env!("CARGO_BIN_EXE_ztbench");

struct Ran {
    status: Option<i32>,
    said: String,
    markdown: String,
    samples: String,
}

/// Races one read cell against a base that is the shell command `base`.
fn regress(base: &str, flags: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let cells =
        "[[group]]\nformats = 'zt_read_st'\ndist = 'single'\nelements = 1000\ncache = 'warm'";
    fs::write(folder.path().join("one.toml"), cells).unwrap();
    let script = format!("#!/bin/sh\n{base}\n");
    fs::write(folder.path().join("base"), script).unwrap();
    let output = Command::new("sh")
        .args([
            "-c",
            r#"chmod +x base && exec "$ZTBENCH" regress one.toml --base base --out out "$@""#,
            "sh",
        ])
        .args(flags)
        .current_dir(&folder)
        .env("ZTBENCH", ZTBENCH)
        .env("XDG_CACHE_HOME", folder.path().join("cache"))
        .output()
        .unwrap();
    let mut left = fs::read_dir(&folder).unwrap().flatten();
    assert!(!left.any(|entry| entry.file_name().to_string_lossy().contains("scratch")));
    Ran {
        status: output.status.code(),
        said: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        markdown: fs::read_to_string(folder.path().join("out/regress.md")).unwrap_or_default(),
        samples: fs::read_to_string(folder.path().join("out/samples.csv")).unwrap_or_default(),
    }
}

/// Our own worker, with every time that it reports replaced.
fn taking(ns: u64) -> String {
    let edit = format!(r#"s/"total_ns":[0-9]*/"total_ns":{ns}/"#);
    format!(
        r#""$ZTBENCH" worker | while read -r line; do printf '%s\n' "$line" | sed '{edit}'; done"#
    )
}

#[track_caller]
fn check(ran: &Ran, status: i32, in_markdown: &str) {
    assert_eq!(ran.status, Some(status), "{}", ran.said);
    assert!(ran.markdown.contains(in_markdown), "{}", ran.markdown);
}

#[test]
fn a_faster_base_is_a_regression() {
    let ran = regress(&taking(1), &[]);
    check(&ran, 1, "| 7 | regressed |");
    assert!(ran.said.contains("Regressed against the binary base"));
    assert!(
        ran.samples.contains("\nzt_read_st@base,"),
        "{}",
        ran.samples
    );
}

#[test]
fn a_slower_base_is_an_improvement() {
    check(&regress(&taking(1 << 50), &[]), 0, "| 7 | improved |");
}

#[test]
fn no_budget_is_inconclusive() {
    let ran = regress(&taking(1), &["--budget", "0"]);
    check(&ran, 3, "| inconclusive | the time budget ran out |");
}

#[test]
fn a_contender_that_the_base_lacks_is_new_and_fails_the_gate() {
    let base = r#"read -r _; echo '{"reply":"description","protocol":3,"contenders":[]}'"#;
    check(
        &regress(base, &[]),
        1,
        "| new | in the base: there is no contender",
    );
}

#[test]
fn bad_usage_is_named() {
    for (base, flags, cause) in [
        (
            "exit 7",
            &[][..],
            "the binary base does not work as a ztbench",
        ),
        (
            r#"read -r _; echo '{"reply":"description","protocol":1,"contenders":[]}'"#,
            &[],
            "the binary base is ztbench 0.1.0",
        ),
        ("", &["--margin", "20"], "smaller than --tolerance"),
        ("", &["--budget", "nan"], "expected a number"),
    ] {
        let ran = regress(base, flags);
        assert_eq!(ran.status, Some(2));
        assert!(ran.said.contains(cause), "{}", ran.said);
    }
}

#[test]
fn a_base_of_the_other_profile_is_refused() {
    let other = !cfg!(debug_assertions);
    let reply =
        format!(r#"{{"reply":"description","protocol":3,"contenders":[],"debug_build":{other}}}"#);
    let ran = regress(&format!("read -r _; echo '{reply}'"), &[]);
    assert_eq!(ran.status, Some(2));
    assert!(
        ran.said.contains("build both with --release"),
        "{}",
        ran.said
    );
}

/// Gates two scripted contenders on one read, and gives the exit status and `regress.md`.
fn gate(old: &[u32], new: &[u32], flags: &str) -> (Option<i32>, String, Bench) {
    let bench = Bench::with_times(&[("old", old), ("new", new), ("other", &[1])]);
    bench.edit_sweep("[[group]]", "[[group]]\ntime_writes = false");
    let output = bench.ztbench(&format!(
        "regress sweep.toml --old old --new new --out out {flags}"
    ));
    (output.status.code(), bench.read("out/regress.md"), bench)
}

#[test]
fn two_contenders_are_gated_in_place_of_those_of_the_sweep() {
    let (status, markdown, bench) = gate(&[100], &[107], "");
    assert!(
        markdown.contains(
            "| new full_load warm, single 1024 elements random f32 | 100 ms | 107 ms | 1.070 |"
        ),
        "{markdown}"
    );
    assert_eq!(status, Some(1));
    assert!(!bench.read("calls").contains("other"));
    assert_eq!(bench.rows("out")[0].standing.baseline, "old");
}

#[test]
fn a_gate_goes_on_past_cleared_and_renews_its_files() {
    let new = [100, 100, 100, 100, 100, 108];
    let (status, markdown, _) = gate(&[100], &new, "--precision 9");
    assert!(
        markdown.contains("| 7 | cleared | a slowdown over 8."),
        "{markdown}"
    );
    assert_eq!(status, Some(0));
    let (status, markdown, bench) = gate(&[100], &new, "");
    assert!(
        markdown.contains("| cleared | a slowdown over 4.0% is ruled out |"),
        "{markdown}"
    );
    assert_eq!(status, Some(0));
    let calls = |call| bench.read("calls").matches(call).count();
    assert_eq!(calls("new write"), calls("new read").div_ceil(5));
}

#[test]
fn a_contender_that_two_builds_cannot_differ_in_fails_the_gate_unless_it_is_optional() {
    let bench = Bench::new(&["good"]);
    bench.edit_sweep("formats = [", "formats = ['zt_read_st', ");
    let regress = format!("regress sweep.toml --base {ZTBENCH} --budget 0 --out out");
    let output = bench.ztbench(&regress);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        said.contains("`good` cannot be compared: it is not built"),
        "{said}"
    );
    assert_eq!(output.status.code(), Some(1));

    bench.edit_sweep("'zt_read_st', ", "'zt_read_st']\noptional = [");
    bench.ztbench(&regress);
    let markdown = bench.read("out/regress.md");
    assert!(markdown.contains("with 2 not compared"), "{markdown}");
    assert!(
        markdown
            .contains("- good full_load warm, single 1024 elements random f32: it is not built"),
        "{markdown}"
    );
}
