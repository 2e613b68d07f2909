//! No output names a winner that the verdicts do not support.

use super::*;
use crate::render::export::{Tracker, export};

fn field(control: u64) -> [(&'static str, u64); 5] {
    [
        ("raw", 10),
        ("ztensor", 20),
        ("zt_read_st", 20),
        ("safetensors", 100),
        ("control", control),
    ]
}

fn standings(run: &Run) -> Vec<String> {
    let load = chart(run, "load-mixed");
    let bars = bars(&load)[0].bars.iter();
    bars.map(|bar| format!("{}: #{} {}", bar.name, bar.rank.unwrap_or(0), bar.verdict))
        .collect()
}

#[test]
fn enough_rounds_give_intervals_ranks_and_verdicts_and_the_control_no_bar() {
    let run = stored(judged(&field(100)));
    assert_eq!(
        standings(&run),
        [
            "ztensor on safetensors: #1 5.0 times faster",
            "ztensor on .zt: #1 5.0 times faster",
            "safetensors: #3 baseline"
        ]
    );
    for chart in charts::all(&run) {
        for width in [WIDE, NARROW] {
            assert_eq!(chart.lay_out(width).collisions(), [""; 0], "{}", chart.name);
        }
    }
    let table = tables::chart_markdown(&chart(&run, "load-mixed"));
    assert!(
        table.contains("| 100 (98.0–102) |") && table.contains("95% intervals"),
        "{table}"
    );
    let page = report(&run);
    assert!(page.find("could not be told apart").unwrap() < page.find("<svg").unwrap());
    assert!(!page.contains("cannot be trusted"));
}

#[test]
fn a_rival_that_ties_with_many_of_our_rows_is_named() {
    let run = stored(judged(&[
        ("ztensor", 200),
        ("zt_read_st", 201),
        ("zt_read_gguf", 202),
        ("zt_read_npz", 203),
        ("gguf_tuned", 204),
        ("safetensors", 1000),
    ]));
    let page = report(&run);
    let tie = "zt_read_gguf (202 ms), gguf_tuned (204 ms) and 1 more could not be told apart";
    assert!(page.contains(tie), "{page}");
}

#[test]
fn three_rounds_give_ranges_and_no_winner_and_say_so() {
    let run = stored(loads(&field(100)));
    assert!(standings(&run).iter().all(|it| it.ends_with("#0 ")));
    let table = tables::chart_markdown(&chart(&run, "load-mixed"));
    assert!(
        table.contains("no winner is named") && table.contains("are no intervals"),
        "{table}"
    );
    let choices = tables::choices_markdown(&run).unwrap();
    assert_eq!(
        choices.matches("No winner can be named").count(),
        2,
        "{choices}"
    );
}

#[test]
fn a_race_whose_control_failed_says_so_wherever_it_is_shown() {
    let run = stored(judged(&field(150)));
    assert!(
        standings(&run)
            .iter()
            .all(|it| it.ends_with("#0 not trusted"))
    );
    let charts = [
        charts::all(&run),
        history_charts(&["a", "b"].map(|it| (it.into(), run.clone()))),
    ]
    .concat();
    let mut outputs = vec![
        comparison(&stored(judged(&field(100))), &run),
        export(&run, Tracker::Github)[0].to_string(),
        tables::choices_markdown(&run).unwrap(),
        report(&run)
            .split_once("id=\"cells\"")
            .unwrap()
            .1
            .to_owned(),
    ];
    for chart in &charts {
        outputs.extend([
            chart.lay_out(WIDE).svg().unwrap(),
            tables::chart_markdown(chart),
        ]);
    }
    for output in outputs {
        assert!(output.contains("cannot be trusted"), "{output}");
    }
}

#[test]
fn the_terminal_ranks_only_a_race_that_can_be_trusted() {
    let ranks = |control| {
        let page = crate::render::terminal::render(&stored(judged(&field(control))));
        let firsts = page.lines().filter_map(|it| it.split_whitespace().next());
        Vec::from_iter(firsts.filter_map(|word| word.parse::<u64>().ok()))
    };
    // There is a race of writes, and one of loads.
    assert_eq!(ranks(100), [1, 1, 3].repeat(2));
    assert_eq!(ranks(150), [0; 0]);
}

#[test]
fn the_report_of_advise_opens_with_the_advice() {
    use crate::analysis::advice::tests::{RESTART, advice};
    let run = Run {
        advice: Some(advice(9, &RESTART)),
        ..stored(loads(&[("gguf", 1)]))
    };
    let page = report(&run);
    let answer = page.split_once("<svg").unwrap().0;
    assert!(answer.contains("<code>zt_read_st(path)</code>") && answer.contains("keep your file"));
}

#[test]
fn a_chart_says_when_its_rows_did_not_take_turns() {
    let warnings = |later: u32| {
        let mut recording = judged(&field(100));
        let samples = recording.samples.iter_mut();
        for sample in samples.filter(|it| it.cell.contender.name == "ztensor") {
            sample.round += later;
        }
        chart(&stored(recording), "load-mixed").warnings
    };
    assert_eq!(warnings(0), [""; 0]);
    assert_eq!(warnings(8), [""; 0]);
    let apart = warnings(9);
    assert!(apart[0].contains("not measured in turn"), "{apart:?}");
}

#[test]
fn the_answer_is_about_the_race_that_has_tuned_rivals() {
    let mut run = stored(judged(&field(100)));
    let larger = run.rows.clone().into_iter().map(|mut row| {
        row.dataset.size_mb = Some(4096);
        row
    });
    for row in &mut run.rows {
        if row.contender.name == "safetensors" {
            row.profile.role = crate::model::Role::Tuned;
        }
    }
    let tuned = run.rows[0].dataset.clone();
    run.rows.extend(larger);
    let races = crate::analysis::races(&run.rows);
    assert_eq!(*crate::analysis::headline(&races, 1)[0].dataset, tuned);
}

#[test]
fn a_title_states_what_the_verdicts_support() {
    let title = |recording| chart(&stored(recording), "load-mixed").title;
    let job = "at loading mixed-size tensors when warm";
    assert_eq!(
        title(judged(&[("gguf", 10), ("safetensors", 320)])),
        format!("ggus on GGUF is fastest {job}: 32 times faster than safetensors")
    );
    assert_eq!(
        title(judged(&[("gguf", 100), ("npz", 101), ("safetensors", 303)])),
        format!(
            "ggus on GGUF and ndarray-npy on .npz tie for fastest {job}: at least 3.0 times faster than safetensors"
        )
    );
    assert_eq!(
        title(judged(&[("gguf", 100), ("npz", 101)])),
        format!("No loader is clearly ahead {job}")
    );
    assert!(title(loads(&field(100))).ends_with("but the rounds name no winner"));
    let slow = stored(judged(&[("safetensors", 10), ("gguf", 320)]));
    assert_eq!(standings(&slow)[1], "ggus on GGUF: #2 32 times slower");
}

#[test]
fn places_never_run_backwards() {
    let mut run = stored(judged(&[
        ("a", 10),
        ("b", 20),
        ("c", 30),
        ("d", 40),
        ("e", 50),
        ("f", 60),
    ]));
    for (row, rank) in run.rows.iter_mut().zip([1, 2, 2, 3, 2, 6]) {
        row.standing.rank = Some(rank);
    }
    let places = |run: &Run| {
        let load = chart(run, "load-mixed");
        Vec::from_iter(bars(&load)[0].bars.iter().filter_map(|bar| bar.rank))
    };
    assert_eq!(places(&run), [1, 2, 2, 2, 2, 6]);
    // Every row is called slower than `a`, the baseline, and so cannot share its place.
    run.rows[4].standing.rank = Some(1);
    assert_eq!(places(&run), [1, 2, 2, 2, 2, 6]);
    assert!(chart(&run, "load-mixed").title.starts_with("a and e tie"));
}

#[test]
fn a_loader_that_beats_raw_wins_nowhere_and_is_told_why() {
    let run = stored(judged(&[
        ("lazy", 10),
        ("raw", 19),
        ("gguf", 30),
        ("safetensors", 90),
    ]));
    let load = chart(&run, "load-mixed");
    assert!(
        load.title.starts_with("ggus on GGUF is fastest"),
        "{}",
        load.title
    );
    assert_eq!(standings(&run)[0], "lazy: #0 not ranked");
    assert!(load.warnings[0].starts_with("lazy is not ranked: it beat raw"));
    let page = crate::render::terminal::render(&run).replace('\n', " ");
    assert!(
        page.contains("full_load warm. gguf (30.0 ms) was fastest") && page.contains("unranked"),
        "{page}"
    );
}

#[test]
fn the_report_of_a_gate_opens_with_its_verdicts() {
    let mut recording = judged(&[("safetensors", 100), ("gguf", 120)]);
    recording.info.rule = Some([0.03, 0.1, 0.05]);
    let page = report(&stored(recording));
    let answer = page.split_once("<svg").unwrap().0;
    assert!(
        answer.contains(">Regressed against the base<") && answer.contains("<td>regressed</td>")
    );
    assert!(!answer.contains("ruled out"));
}
