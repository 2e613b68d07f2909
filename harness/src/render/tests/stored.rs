//! Comparisons, histories and exports.

use serde_json::json;

use super::*;
use crate::model::Subject;
use crate::render::export::{Tracker, export};
use crate::text;

#[test]
fn a_comparison_takes_out_what_the_ceiling_did() {
    let old = stored(loads(&[("raw", 100), ("gguf", 200), ("npz", 300)]));
    let mut new = stored(loads(&[("raw", 200), ("gguf", 600), ("onnx", 300)]));
    new.info.as_mut().unwrap().seed = 7;
    new.info.as_mut().unwrap().machines[0].cores = 4;
    let text = comparison(&old, &new);
    for expected in [
        "gguf  200 ms ~2%  600 ms ~2%  3.00  1.50\n",
        "Only in the old run:\n  mixed 512 MiB random f32, full_load warm, npz\n",
        "Only in the new run:\n  mixed 512 MiB random f32, full_load warm, onnx\n",
        "unconfirmed",
    ] {
        let squeeze = |text: &str| {
            text.split(' ')
                .filter(|it| !it.is_empty())
                .collect::<String>()
        };
        assert!(squeeze(&text).contains(&squeeze(expected)), "{text}");
    }
    let warnings = compare::warnings(&old, &new);
    assert!(warnings[0].starts_with("the machine was"));
    assert_eq!(warnings[1..], ["the seed was `0` and is `7`"]);
    assert_eq!(compare::warnings(&old, &old), [""; 0]);
}

#[test]
fn a_comparison_says_when_a_cell_is_no_longer_the_same_job() {
    let old = stored(loads(&[("a", 100), ("b", 100), ("c", 100)]));
    let mut new = old.clone();
    new.rows[0].mode = Some(Mode::View);
    new.rows[1].selected_gb = Some(0.25);
    (new.rows[2].status, new.rows[2].note) = (Status::Failed, "wrong bytes".to_owned());
    let text = comparison(&old, &new);
    let reads = text.split_once("full_load warm\n").unwrap().1;
    let lines = Vec::from_iter(reads.lines().skip(1));
    assert!(
        !lines[0].contains("1.00") && lines[1].ends_with("1.00"),
        "{text}"
    );
    assert_eq!(
        lines[3..6],
        [
            "a: a view on one side and a copy on the other",
            "b: the two runs moved different amounts of data",
            "c: now failed: wrong bytes"
        ]
    );
}

#[test]
fn a_file_as_it_is_and_several_processes_are_other_cells() {
    let old = stored(loads(&[("gguf", 100), ("npz", 100)]));
    let mut new = old.clone();
    (new.rows[0].contender.as_is, new.rows[1].task.processes) = (true, 2);
    assert_eq!(changes(&old, &new).only_new.len(), 2);
    new.rows.extend(old.rows.clone());
    let exported = export(&new, Tracker::Bencher);
    let names = exported.as_object().unwrap().keys();
    assert_eq!(names.filter(|it| it.contains("full_load")).count(), 4);
}

#[test]
fn comparisons_and_histories_fit_a_terminal_with_a_row_on_each_line() {
    let mut run = stored(judged(&[("raw", 1), ("py_tensorstore (1024 KiB)", 12_345)]));
    run.rows[0].profile.file = "py_tensorstore".to_owned();
    let runs =
        Vec::from_iter((0..9).map(|it| (format!("2030-01-02-030405-run-{it}"), run.clone())));
    let past = history::tables(&crate::analysis::history::history(&runs).unwrap());
    for text in [comparison(&run, &run), past] {
        assert!(
            text.lines().all(|line| line.chars().count() <= 80),
            "{text}"
        );
        let rows = text
            .lines()
            .filter(|line| line.starts_with("py_tensorstore"));
        assert!(
            rows.clone().count() > 1 && rows.clone().all(|it| it.contains("KiB) ")),
            "{text}"
        );
    }
}

#[test]
fn upstreams_rows_match_ours_in_any_cache_state() {
    let ours = stored(loads(&[("gguf", 200)]));
    let mut upstream = stored(loads(&[("gguf", 400)]));
    (upstream.rows[0].task.cache, upstream.rows[0].dataset.dtype) = (None, String::new());
    let text = comparison(&upstream, &ours);
    assert!(
        text.contains("0.500\n") && !text.contains("Only in"),
        "{text}"
    );
}

#[test]
fn history_gives_times_beside_shares_and_a_step_only_where_both_moved() {
    let runs = [("1.0", 100, 400), ("1.1", 200, 800), ("1.2", 200, 400)];
    let runs = runs.map(|(name, raw, gguf)| {
        (
            name.to_owned(),
            stored(judged(&[("raw", raw), ("gguf", gguf)])),
        )
    });
    let chart = history_charts(&runs).remove(0);
    assert_eq!(chart.name, "history-load-warm");
    assert_eq!(
        chart.title,
        "ggus on GGUF seems to have become 2.0 times faster at 1.2"
    );
    let medians = Vec::from_iter(
        chart.rows[0][0]
            .values()
            .iter()
            .map(|it| text::figure(it.median)),
    );
    assert_eq!(medians, ["400", "800", "400", "0.250", "0.250", "0.500"]);
    for width in [WIDE, NARROW] {
        assert_eq!(chart.lay_out(width).collisions(), [""; 0]);
    }
    assert!(history_charts(&runs[..1]).is_empty());
}

#[test]
fn releases_that_raced_each_other_are_one_line_whose_steps_are_verdicts() {
    let times = [
        ("lib@v1", 100),
        ("lib@v2", 101),
        ("lib@v3", 112),
        ("lib@main", 112),
    ];
    let mut recording = judged(&times);
    recording.samples.retain(|it| !it.cell.task.is_write());
    let subject = |(name, _): (&str, u64)| Subject {
        name: "lib".to_owned(),
        version: name[4..].to_owned(),
        commit: None,
        contenders: vec![name.to_owned()],
    };
    recording.info.subjects = times.map(subject).into();
    let run = stored(recording);
    assert_eq!(charts::all(&run)[0].title, "lib became 11% slower at v3");
    assert!(
        report(&run)
            .split_once("<svg")
            .unwrap()
            .0
            .contains("lib became 11% slower at v3.")
    );
    let runs = [("all".to_owned(), run)];
    let page = history::tables(&crate::analysis::history::history(&runs).unwrap());
    assert!(
        page.contains("112 ms          11% slower\n") && page.contains("is a verdict"),
        "{page}"
    );
}

#[test]
fn a_comparison_is_filtered_after_pairing_and_is_written_as_markdown() {
    let old = stored(loads(&[("raw", 100), ("a|b", 200), ("npz", 300)]));
    let new = stored(loads(&[("raw", 105), ("a|b", 420), ("npz", 310)]));
    let mut changes = changes(&old, &new);
    changes.retain(|cell| !cell.task.is_write(), Some(0.1));
    let page = compare::render(&changes, Some(&["<new> machine".to_owned()]));
    let start = "- Warning: \\<new\\> machine\n\n### mixed 512 MiB random f32: full_load warm\n\n\
        | Contender | Old | New | New/old | Relative to raw |\n|---|--:|--:|--:|--:|\n\
        | a\\|b | 200 ms  \\~2% | 420 ms  \\~2% | 2.10 | 2.00 |\n\nTimes are";
    assert!(page.starts_with(start), "{page}");
}

#[test]
fn exports_have_the_shapes_that_the_trackers_read() {
    let mut run = stored(loads(&[("gguf", 100), ("npz", 100)]));
    run.rows[1].status = Status::Failed;
    let name = "mixed 512 MiB random f32, full_load warm, gguf";
    let bencher = export(&run, Tracker::Bencher);
    assert_eq!(bencher.as_object().unwrap().len(), 3);
    assert_eq!(
        bencher[name],
        json!({"latency": {"value": 100e6, "lower_value": 98e6, "upper_value": 102e6}})
    );
    assert_eq!(
        export(&run, Tracker::BencherV1)[name],
        json!([{"measures": bencher[name]}])
    );
    assert_eq!(
        export(&run, Tracker::Github)[0],
        json!({"name": name, "unit": "ns", "value": 100e6, "range": "98000000 to 102000000",
               "extra": "libgguf 1.0, median of 3"})
    );
}
