use std::fs;

use serde_json::json;

use super::compare::Comparison;
use super::draw::{Bars, Length, NARROW, Panel, WIDE};
use super::export::{Tracker, export};
use super::fixture::{loads, stored, sweep};
use super::*;
use crate::model::{Distribution, Mode, Scenario, Status};

const FEW: [&str; 6] = [
    "raw",
    "gguf",
    "zt_read_gguf",
    "ztensor_zstd",
    "failed",
    "unsupported",
];

fn chart(run: &Run, name: &str) -> Chart {
    let mut charts = charts::all(run).into_iter();
    charts.find(|chart| chart.name == name).expect(name)
}

fn bars(chart: &Chart) -> Vec<&Bars> {
    let panels = chart.rows.iter().flatten();
    panels
        .filter_map(|panel| match panel {
            Panel::Bars(bars) => Some(bars),
            _ => None,
        })
        .collect()
}

fn names(bars: &Bars) -> Vec<&str> {
    bars.bars.iter().map(|bar| bar.name.as_str()).collect()
}

#[test]
fn a_sweep_gets_every_chart_and_a_single_run_those_it_can_answer() {
    let names = |run| Vec::from_iter(charts::all(&run).into_iter().map(|it| it.name)).join(" ");
    assert_eq!(
        names(sweep(&FEW)),
        "load-mixed write-mixed cross-format-mixed zero-copy-mixed fastest-mixed selective-mixed \
         load-by-size-mixed write-by-size-mixed compression-mixed memory-mixed loader-samples \
         loader-workers-samples loader-stages-samples"
    );
    let single = stored(loads(&[("gguf", 10)]));
    assert_eq!(names(single), "load-mixed write-mixed memory-mixed");
}

#[test]
fn no_text_overlaps_or_is_clipped_with_few_contenders_or_many() {
    let long: Vec<String> = (0..26)
        .map(|i| format!("{}zstd{i}", "W_".repeat(i)))
        .collect();
    let many: Vec<&str> = FEW.into_iter().chain(long.iter().map(|it| &**it)).collect();
    for formats in [&FEW[..2], &FEW[4..], &many] {
        let mut run = sweep(formats);
        // One cache state has every kind of panel, in half the time.
        run.rows.retain(|row| {
            formats.len() < 9
                || row.task.cache == Some(crate::model::Cache::Cold)
                || row.scenario() == Scenario::Selective
        });
        for chart in charts::all(&run) {
            for width in [WIDE, NARROW] {
                let collisions = chart.lay_out(width).collisions();
                assert_eq!(collisions, [""; 0], "{} at {width}", chart.name);
            }
        }
    }
}

#[test]
fn the_longest_built_in_names_and_reasons_are_shown_whole() {
    let long = ["py_tensorstore (1024 KiB)", "py_safetensors (torch, cuda)"];
    let mut run = sweep(&["raw", "a", "b", long[0], long[1]]);
    let reason = "writing with py_safetensors: torch finds no CUDA device";
    for row in &mut run.rows {
        row.profile.library = "Python tensorstore 0.1.87".to_owned();
        if row.contender.name == long[1] && row.scenario() == Scenario::FullLoad {
            (row.status, row.note) = (Status::Skipped, reason.to_owned());
        }
    }
    for name in ["load-mixed", "loader-workers-samples"] {
        for width in [WIDE, NARROW] {
            let svg = chart(&run, name).lay_out(width).svg().unwrap();
            assert!(!svg.contains('…'), "{name} at {width}");
        }
    }
    let history = history::charts(&[("0.1.0-single-tensor".to_owned(), run)]);
    assert!(!history[0].lay_out(WIDE).svg().unwrap().contains('…'));
}

#[test]
fn a_stacked_bar_ends_at_its_total() {
    let mut run = sweep(&["gguf"]);
    for row in &mut run.rows {
        row.stage_read_seconds = Some(0.015);
    }
    let stages = chart(&run, "loader-stages-samples");
    let Length::Measured { value, parts, .. } = &bars(&stages)[0].bars[0].length else {
        panic!("the bar has no length");
    };
    assert_eq!((value.median, &**parts), (10.0, &[7.5, 1.25, 1.25][..]));
}

#[test]
fn bars_are_sorted_and_show_their_range_the_ceiling_and_what_went_wrong() {
    let load = chart(&sweep(&["gguf", "failed", "raw", "npz"]), "load-mixed");
    assert_eq!(bars(&load)[0].reference.as_ref().unwrap().value, 360.0);
    assert_eq!(
        tables::of_chart(&load)[0].1.to_string(),
        "Contender  Library        Cold cache, ms    Warm cache, ms\n\
         gguf       libgguf 1.0    40.0 (39.2–40.8)  40.0 (39.2–40.8)\n\
         raw        libraw 1.0     360 (353–367)     360 (353–367)\n\
         npz        libnpz 1.0     640 (627–653)     640 (627–653)\n\
         failed     libfailed 1.0  failed            failed\n"
    );
    let svg = load.lay_out(WIDE).svg().unwrap();
    for expected in [
        "failed: a reason",
        "Median of 3 timed runs",
        "Test CPU",
        "CPU 360 ms",
    ] {
        assert!(svg.contains(expected), "{expected}");
    }
}

#[test]
fn raw_is_the_ceiling_of_durable_writes_only() {
    let write = chart(
        &stored(loads(&[("raw", 500), ("gguf", 100)])),
        "write-mixed",
    );
    let lines = bars(&write).into_iter().flat_map(|panel| &panel.reference);
    assert_eq!(
        Vec::from_iter(lines.map(|line| &line.label)),
        [
            "raw, tuned for the time to disk, 1.00 GiB/s",
            "Ceiling: raw bytes, no format, 0.500 GiB/s"
        ]
    );
}

#[test]
fn a_ceiling_that_stalled_is_called_unsteady_wherever_it_is_a_line() {
    let mut run = sweep(&["raw", "ztensor_zstd"]);
    let svg = |chart: &Chart| chart.lay_out(WIDE).svg().unwrap();
    assert!(
        charts::all(&run)
            .iter()
            .all(|it| !svg(it).to_lowercase().contains("unsteady"))
    );
    for row in &mut run.rows {
        if row.contender.name == "raw" && row.dataset.size_mb == Some(512) {
            (row.durable_seconds, row.durable_max_seconds) = (Some(5.0), Some(10.0));
        }
    }
    assert_eq!(
        bars(&chart(&run, "write-mixed"))[1]
            .reference
            .as_ref()
            .unwrap()
            .label,
        "Ceiling: raw bytes, no format, unsteady: 0.100 (0.0500–6.38) GiB/s"
    );
    assert!(svg(&chart(&run, "compression-mixed")).contains("unsteady"));
    assert!(svg(&chart(&run, "write-by-size-mixed")).contains("Unsteady at 512:"));
    let history = history::charts(&[("first".to_owned(), run)]);
    let flagged = history
        .iter()
        .map(|it| svg(it).contains("Unsteady at first:"));
    assert_eq!(Vec::from_iter(flagged), [false, false, true]);
}

#[test]
fn a_stray_sample_is_written_out_and_does_not_squeeze_the_bars() {
    let mut run = stored(loads(&[("gguf", 100), ("npz", 400)]));
    run.rows[0].read_max_seconds = Some(0.8);
    assert_eq!(bars(&chart(&run, "load-mixed"))[0].extent(), 800.0);
    run.rows[0].read_max_seconds = Some(9.87);
    let load = chart(&run, "load-mixed");
    assert_eq!(bars(&load)[0].extent(), 500.0);
    for canvas in [WIDE, NARROW].map(|width| load.lay_out(width)) {
        assert!(canvas.svg().unwrap().contains("9870"));
        assert_eq!(canvas.collisions(), [""; 0]);
    }
}

#[test]
fn our_reader_faces_every_library_of_its_format_at_a_size_that_has_them() {
    let formats = ["raw", "hdf5", "py_h5py", "zt_read_hdf5", "py_gguf", "npz"];
    let mut run = sweep(&formats);
    run.rows
        .retain(|row| row.contender.name != "py_h5py" || row.dataset.size_mb == Some(128));
    let cross = chart(&run, "cross-format-mixed");
    assert_eq!(names(bars(&cross)[0]), formats[..4]);
    assert!(
        cross
            .subtitle
            .contains("A Python library reads its own file")
    );
}

#[test]
fn our_readers_alone_make_no_cross_format_chart() {
    let has_chart = |formats: &[&str]| {
        let all = charts::all(&sweep(formats));
        all.iter().any(|it| it.name.starts_with("cross-format"))
    };
    assert!(has_chart(&["raw", "gguf", "zt_read_gguf"]));
    assert!(!has_chart(&["raw", "npz", "zt_read_gguf"]));
}

#[test]
fn the_leaders_are_the_ceiling_plain_ztensor_and_the_best_rivals_of_each_panel() {
    let mut run = sweep(&["zt_read_st", "raw", "a", "ztensor", "b", "c", "d"]);
    for row in &mut run.rows {
        if row.contender.name.starts_with("zt") {
            row.profile.library = "ztensor 0.1.0".to_owned();
        }
        if row.contender.name == "d" && row.task.cache == Some(crate::model::Cache::Warm) {
            row.read_seconds = Some(0.001);
        }
    }
    let table = tables::leaders_markdown(&chart(&run, "load-mixed"));
    let cells = table
        .lines()
        .filter_map(|line| line.split(" | ").next()?.strip_prefix("| "));
    assert_eq!(
        Vec::from_iter(cells),
        ["Contender", "raw", "a", "ztensor", "b", "d"]
    );
}

#[test]
fn views_are_never_ranked_with_owned_loads() {
    let mut run = stored(loads(&[
        ("ztensor_zerocopy", 1),
        ("ztensor", 10),
        ("gguf", 20),
    ]));
    assert_eq!(
        names(bars(&chart(&run, "load-mixed"))[0]),
        ["ztensor", "gguf"]
    );
    assert_eq!(choices::advise(&run)[0].choices[0].best, ["ztensor"]);
    let panels = chart(&run, "zero-copy-mixed");
    let panels: Vec<_> = bars(&panels).into_iter().map(names).collect();
    assert_eq!(panels, [["ztensor_zerocopy"], ["ztensor"]]);

    for row in &mut run.rows {
        row.task.scenario = Some(Scenario::Fastest);
        row.mode = (row.contender.name == "gguf").then_some(Mode::View);
    }
    let panels = chart(&run, "fastest-mixed");
    let panels: Vec<_> = bars(&panels).into_iter().map(names).collect();
    assert_eq!(panels, [vec!["ztensor_zerocopy", "gguf"], vec!["ztensor"]]);
}

#[test]
fn a_format_keeps_its_colour_whichever_library_reads_it() {
    let load = chart(
        &sweep(&["gguf", "py_gguf", "zt_read_gguf", "npz"]),
        "load-mixed",
    );
    let colours: Vec<_> = bars(&load)[0].bars.iter().map(|bar| bar.colour).collect();
    assert_eq!(colours[..3], [colours[0]; 3]);
    assert_ne!(colours[3], colours[0]);
}

#[test]
fn close_medians_and_overlapping_ranges_are_ties() {
    let times = [
        ("raw", 1),
        ("a", 1000),
        ("b", 1048),
        ("c", 1500),
        ("d", 2000),
    ];
    let mut run = stored(loads(&times));
    let noisy = run
        .rows
        .iter_mut()
        .find(|row| row.contender.name == "d")
        .unwrap();
    noisy.read_min_seconds = Some(1.01);
    let load = &choices::advise(&run)[0].choices[0];
    assert_eq!(load.verdict(), "Tie: a, b, d");
    assert_eq!(
        (&*load.figure, &*load.next),
        ("1.00 s to 2.00 s", "c, 1.50× as much")
    );

    let leader = run
        .rows
        .iter_mut()
        .find(|row| row.contender.name == "a")
        .unwrap();
    leader.read_max_seconds = Some(9.0);
    assert_eq!(
        choices::advise(&run)[0].choices[0].next,
        "none: the samples of a differ more than twofold; take more runs"
    );
}

#[test]
fn outside_text_stays_text_in_the_report_and_its_charts() {
    let hostile = "</svg><script>x</script>\u{202e}\u{1b}";
    let mut run = stored(loads(&[("gguf", 10), (hostile, 20)]));
    for row in &mut run.rows {
        (row.dataset.distribution, row.dataset.model) =
            (Distribution::Model, format!("../{hostile}"));
        row.note = hostile.to_owned();
    }
    run.rows[0].status = Status::Failed;
    run.info.as_mut().unwrap().machines[0].cpu = hostile.to_owned();
    let page = html::page(&run).unwrap();
    assert_eq!(page.matches("<script>").count(), 1);
    assert_eq!(page.matches("<svg").count(), page.matches("</svg>").count());
    assert!(page.contains("&lt;script&gt;") && !page.contains(['\u{202e}', '\u{1b}']));
    assert!(!page.contains(" src=") && !page.contains("href=\"http"));
    let markdown = tables::chart_markdown(&chart(&run, "load-model"));
    assert!(!markdown.contains("<script>"), "{markdown}");
}

#[test]
fn a_redraw_removes_our_stale_charts_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let mut small = chart(&stored(loads(&[("gguf", 10)])), "load-mixed");
    small.rows.clear();
    let svg = small.lay_out(WIDE).svg().unwrap() + "<!-- Drawn by ztbench as old -->\n";
    let before = [
        ("old.svg", &*svg),
        ("old.png", ""),
        ("copy.svg", &*svg),
        ("copy.png", ""),
        ("mine.svg", "<svg/>"),
        ("mine.png", ""),
    ];
    for (name, content) in before {
        fs::write(folder.path().join(name), content).unwrap();
    }
    replace_charts(&[small], folder.path()).unwrap();
    let files = fs::read_dir(folder.path()).unwrap();
    let mut files: Vec<_> = files.map(|entry| entry.unwrap().file_name()).collect();
    files.sort();
    assert_eq!(
        files,
        [
            "copy.png",
            "copy.svg",
            "load-mixed.png",
            "load-mixed.svg",
            "mine.png",
            "mine.svg"
        ]
    );
    let png = fs::read(folder.path().join("load-mixed.png")).unwrap();
    assert!(png.starts_with(b"\x89PNG"));
}

#[test]
fn a_comparison_takes_out_what_the_ceiling_did() {
    let old = stored(loads(&[("raw", 100), ("gguf", 200), ("npz", 300)]));
    let mut new = stored(loads(&[("raw", 200), ("gguf", 600), ("onnx", 300)]));
    new.info.as_mut().unwrap().seed = 7;
    new.info.as_mut().unwrap().machines[0].cores = 4;
    let comparison = Comparison::new(&old, &new);
    let text = comparison.to_string();
    for expected in [
        "full_load warm  gguf        200 (196–204)     600 (588–612)  3.00 (2.88–3.12)  1.50 (1.44–1.56)\n",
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
    assert!(comparison.warnings[0].starts_with("the machine was"));
    assert_eq!(comparison.warnings[1..], ["the seed was `0` and is `7`"]);
    assert_eq!(Comparison::new(&old, &old).warnings, [""; 0]);
}

#[test]
fn a_comparison_says_when_a_cell_is_no_longer_the_same_job() {
    let old = stored(loads(&[("a", 100), ("b", 100), ("c", 100)]));
    let mut new = old.clone();
    new.rows[0].mode = Some(Mode::View);
    new.rows[1].selected_gb = Some(0.25);
    (new.rows[2].status, new.rows[2].note) = (Status::Failed, "wrong bytes".to_owned());
    let text = Comparison::new(&old, &new).to_string();
    let reads: Vec<&str> = text
        .lines()
        .filter(|it| it.starts_with("full_load"))
        .collect();
    assert!(reads[0].ends_with("a copy on the other") && !reads[0].contains("1.00"));
    assert!(reads[1].ends_with("different amounts of data"));
    assert!(reads[2].ends_with("now failed: wrong bytes"));
}

#[test]
fn the_footer_owns_up_to_an_unoptimised_or_uncommitted_build() {
    let mut recording = loads(&[("gguf", 10)]);
    recording.info.commit = Some("0123456789abcdef-dirty".to_owned());
    recording.info.debug_build = true;
    let footer = chart(&stored(recording), "load-mixed").footer.join(" ");
    assert!(footer.contains("(0123456789ab-dirty), 2030-01-02.") && footer.contains("unoptimised"));
}

#[test]
fn upstreams_rows_match_ours_in_any_cache_state() {
    let ours = stored(loads(&[("gguf", 200)]));
    let mut upstream = stored(loads(&[("gguf", 400)]));
    (upstream.rows[0].task.cache, upstream.rows[0].dataset.dtype) = (None, String::new());
    let text = Comparison::new(&upstream, &ours).to_string();
    assert!(
        text.contains("0.500 (") && !text.contains("Only in"),
        "{text}"
    );
}

#[test]
fn history_gives_each_run_as_a_share_of_its_own_ceiling() {
    let runs = [("a", 100, 400), ("b", 200, 250)].map(|(name, raw, gguf)| {
        (
            name.to_owned(),
            stored(loads(&[("raw", raw), ("gguf", gguf)])),
        )
    });
    let chart = history::charts(&runs).remove(0);
    assert_eq!(chart.name, "history-load-warm");
    let text = tables::of_chart(&chart)[0].1.to_string();
    assert!(
        text.contains("libgguf 1.0  0.250 (0.245–0.255)  0.800 (0.784–0.816)\n"),
        "{text}"
    );
    assert_eq!(chart.lay_out(WIDE).collisions(), [""; 0]);
    assert!(history::charts(&[("a".into(), stored(loads(&[("gguf", 1)])))]).is_empty());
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
        export(&run, Tracker::Github)[0],
        json!({"name": name, "unit": "ns", "value": 100e6, "range": "98000000 to 102000000",
               "extra": "libgguf 1.0, median of 3"})
    );
}
