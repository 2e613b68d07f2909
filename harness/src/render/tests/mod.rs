mod site;
mod stored;
mod verdicts;

use std::fs;

use super::draw::{Bars, NARROW, Panel, WIDE};
use super::fixture::{judged, loads, stored, sweep};
use super::*;
use crate::analysis::compare::changes;
use crate::model::{Cache, Distribution, Mode, Scenario, Status};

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

/// The contenders of `bars`.
fn names(bars: &Bars) -> Vec<&str> {
    let details = bars.bars.iter().map(|bar| &bar.detail);
    details.map(|it| it.trim_end_matches(" 1.0")).collect()
}

fn report(run: &Run) -> String {
    let options = Options::default();
    let sources = [Source::new(run, &options)];
    html::page(&sources, &charts::sections(&sources)).unwrap()
}

fn comparison(old: &Run, new: &Run) -> String {
    compare::render(&changes(old, new), None)
}

fn history_charts(runs: &[(String, Run)]) -> Vec<Chart> {
    let history = crate::analysis::history::history(runs);
    history.iter().flat_map(history::charts).collect()
}

#[test]
fn a_sweep_gets_every_chart_and_a_single_run_those_it_can_answer() {
    let names = |run| Vec::from_iter(charts::all(&run).into_iter().map(|it| it.name)).join(" ");
    assert_eq!(
        names(sweep(&FEW)),
        "headline load-mixed fastest-mixed write-mixed cross-format-mixed best-loader-mixed zero-copy-mixed \
         selective-mixed load-by-size-mixed write-by-size-mixed compression-mixed memory-mixed \
         loader-samples loader-workers-samples loader-stages-samples"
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
                || row.task.cache == Some(Cache::Cold)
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
    let history =
        history_charts(&["0.1.0-single-tensor", "0.1.0"].map(|it| (it.to_owned(), run.clone())));
    assert!(!history[0].lay_out(WIDE).svg().unwrap().contains('…'));
}

#[test]
fn a_stacked_bar_ends_at_its_total() {
    let mut run = sweep(&["gguf"]);
    for row in &mut run.rows {
        row.stage_read_seconds = Some(0.015);
    }
    let stages = chart(&run, "loader-stages-samples");
    let bar = &bars(&stages)[0].bars[0];
    assert_eq!(
        (bar.value.median, &*bar.parts),
        (10.0, &[7.5, 1.25, 1.25][..])
    );
}

#[test]
fn a_start_up_is_a_stack_of_its_parts_and_its_title_tells_of_both_storages() {
    let mut recording = judged(&[("quick", 3000), ("safetensors", 3000)]);
    recording.samples.retain(|it| !it.cell.task.is_write());
    for sample in &mut recording.samples {
        sample.cell.task.scenario = Some(Scenario::Startup);
        (sample.open_ns, sample.touch_ns) = (Some(2_000_000_000), Some(250_000_000));
    }
    for mut sample in recording.samples.clone() {
        sample.cell.task.storage = crate::model::Storage::Network;
        let factor = 1 + 2 * u64::from(sample.cell.contender.name != "quick");
        sample.total_ns = sample.total_ns.map(|it| it * factor);
        recording.samples.push(sample);
    }
    let startup = chart(&stored(recording), "startup-mixed");
    assert_eq!(
        startup.title,
        "No loader is clearly ahead at starting when warm. quick is fastest at starting when warm \
         on emulated network: 3.0 times faster than safetensors"
    );
    let slow = &bars(&startup)[1].bars[1];
    assert_eq!(
        (slow.value.median, &*slow.parts),
        (9000.0, &[2000.0, 6750.0][..])
    );
    for width in [WIDE, NARROW] {
        assert_eq!(startup.lay_out(width).collisions(), [""; 0]);
    }
}

#[test]
fn a_checkpoint_has_one_chart_of_its_stall_its_durable_save_and_its_load() {
    let mut recording = judged(&[("background", 400), ("plain", 300)]);
    for sample in &mut recording.samples {
        let share = 1 + 9 * u64::from(sample.cell.contender.name == "background");
        match sample.cell.task.is_write() {
            true => sample.stall_ns = sample.total_ns.map(|it| it / share),
            false => sample.cell.task.scenario = Some(Scenario::Checkpoint),
        }
    }
    let [checkpoint] = &charts::all(&stored(recording))[..] else {
        panic!("its saves need no second chart");
    };
    let medians = |it: &Bars| Vec::from_iter(it.bars.iter().map(|bar| bar.value.median));
    assert_eq!(
        Vec::from_iter(bars(checkpoint).into_iter().map(medians)),
        [[40.0, 300.0], [600.0, 800.0], [300.0, 400.0]]
    );
    assert_eq!(
        checkpoint.title,
        "The stall of a training save: at best 40.0 ms with background, at worst 300 ms with plain"
    );
}

#[test]
fn bars_are_sorted_and_show_their_range_the_ceiling_and_what_went_wrong() {
    let load = chart(&sweep(&["raw", "npz", "failed", "gguf"]), "load-mixed");
    assert_eq!(bars(&load)[0].reference.as_ref().unwrap().value, 40.0);
    assert_eq!(
        tables::of_chart(&load)[0].1.to_markdown(),
        "| Library and format | Contender | Cold cache, ms | Warm cache, ms |\n|---|---|--:|--:|\n\
         | ndarray-npy on .npz | npz 1.0 | 160 \\[157–163\\] | 160 \\[157–163\\] |\n\
         | ggus on GGUF | gguf 1.0 | 640 \\[627–653\\] | 640 \\[627–653\\] |\n\
         | Floor: the bare bytes, with no format |  | 40.0 | 40.0 |\n"
    );
    assert!(load.warnings[0].starts_with("Not shown: failed; failed: a reason"));
    let svg = load.lay_out(WIDE).svg().unwrap();
    for expected in [
        "failed: a reason",
        "Medians of 3 rounds",
        "Test CPU",
        "CPU 640 ms",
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
            "The bare bytes, written to reach the disk soonest, 1.00 GiB/s",
            "Ceiling: the bare bytes, with no format, 0.500 GiB/s"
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
        "Ceiling: the bare bytes, with no format, unsteady: 0.100 [0.0500–6.38] GiB/s"
    );
    assert!(svg(&chart(&run, "compression-mixed")).contains("unsteady"));
    assert!(svg(&chart(&run, "write-by-size-mixed")).contains("Unsteady at 512:"));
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
fn formats_are_rows_and_kinds_of_loader_are_columns() {
    let times = [
        ("raw", 1),
        ("hdf5", 90),
        ("py_h5py", 50),
        ("zt_read_h5", 20),
        ("gguf", 70),
    ];
    let mut run = stored(loads(&times));
    for row in &mut run.rows {
        row.contender.backend = row.contender.name.starts_with("py_").then(Default::default);
        (row.read_min_seconds, row.read_max_seconds) = (None, None);
    }
    assert_eq!(
        tables::of_chart(&chart(&run, "cross-format-mixed"))[0]
            .1
            .to_markdown(),
        "| Format | Rust libraries | Python libraries | ztensor in Rust |\n|---|--:|--:|--:|\n\
         | HDF5 | 90.0, rust-hdf5 | 50.0, h5py | 20.0, ztensor |\n\
         | GGUF | 70.0, ggus |  |  |\n"
    );
    let best = chart(&run, "best-loader-mixed");
    assert_eq!(names(bars(&best)[0]), ["zt_read_h5", "gguf"]);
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
fn a_headline_keeps_the_ceiling_ours_the_baseline_and_the_best_rivals_of_each_state() {
    let ours = ["zt_read_gguf", "zt_read_pt", "zt_read_st", "raw", "ztensor"];
    let rivals = ["a", "b", "c", "d", "e", "f", "g", "safetensors"];
    let mut run = sweep(&[&ours[..], &rivals].concat());
    for row in &mut run.rows {
        if row.contender.name == "g" && row.task.cache == Some(Cache::Warm) {
            row.read_seconds = Some(0.001);
        }
    }
    let shown = |chart: Chart| names(bars(&chart)[0]).join(" ");
    assert_eq!(
        shown(chart(&run, "load-mixed")),
        "zt_read_gguf zt_read_st ztensor a b c d g safetensors"
    );
    assert_eq!(
        shown(chart(&run, "headline")),
        "zt_read_gguf zt_read_st ztensor a g safetensors"
    );
    assert_eq!(bars(&chart(&run, "load-all-mixed"))[0].bars.len(), 12);
}

#[test]
fn a_baseline_that_is_steadiest_is_set_against_the_worst_case_of_the_others() {
    let mut recording = judged(&[("safetensors", 20), ("gguf", 60)]);
    for mut sample in judged(&[("safetensors", 20), ("gguf", 30), ("npz", 20)]).samples {
        sample.cell.task.storage = crate::model::Storage::Network;
        recording.samples.push(sample);
    }
    let title = chart(&stored(recording), "conditions-mixed").title;
    let end = "; ggus on GGUF takes up to 3.0 times as long (warm cache)";
    assert!(title.ends_with(end), "{title}");
}

#[test]
fn real_weights_make_the_headline_before_real_shapes() {
    let mut recording = judged(&[("gguf", 10), ("safetensors", 20)]);
    for distribution in [Distribution::Llama1b, Distribution::Model] {
        for mut sample in judged(&[("gguf", 10), ("safetensors", 20)]).samples {
            sample.cell.dataset.distribution = distribution;
            if distribution == Distribution::Model {
                sample.cell.dataset.model = "owner/Tiny".to_owned();
            }
            recording.samples.push(sample);
        }
    }
    let run = stored(recording);
    assert!(chart(&run, "headline").title.contains("loading Tiny"));
    let choices = tables::choices_markdown(&run).unwrap();
    assert!(choices.starts_with("owner/Tiny"), "{choices}");
}

#[test]
fn each_number_of_processes_and_cache_state_has_its_own_panel() {
    let mut run = stored(loads(&[("gguf", 10)]));
    for (scenario, cache, processes) in [
        (Scenario::FullLoad, Cache::Reload, 1),
        (Scenario::FullLoad, Cache::Saved, 1),
        (Scenario::FullLoad, Cache::Warm, 2),
        (Scenario::FullLoad, Cache::Warm, 4),
        (Scenario::TensorParallel, Cache::Warm, 2),
    ] {
        let mut row = run.rows[0].clone();
        (row.task.scenario, row.task.cache) = (Some(scenario), Some(cache));
        row.task.processes = processes;
        run.rows.push(row);
    }
    let headings = |name| {
        let chart = chart(&run, name);
        assert!(bars(&chart).iter().all(|it| it.bars.len() == 1));
        Vec::from_iter(bars(&chart).iter().map(|it| it.heading.clone())).join("; ")
    };
    assert_eq!(
        headings("load-mixed"),
        "On a restart; Just saved; Warm cache"
    );
    assert_eq!(
        headings("processes-mixed"),
        "Warm cache, 2 processes; Warm cache, 4 processes"
    );
    assert_eq!(headings("tensor-parallel-mixed"), "Warm cache, 2 processes");
}

#[test]
fn another_build_and_a_file_as_it_is_never_share_a_name_with_their_like() {
    let mut run = stored(loads(&[("gguf", 10), ("ztensor", 30)]));
    let (mut as_is, mut base) = (run.rows[0].clone(), run.rows[1].clone());
    (as_is.contender.as_is, base.contender.name) = (true, "ztensor@base".to_owned());
    run.rows.extend([as_is, base]);
    let load = chart(&run, "load-mixed");
    assert_eq!(
        Vec::from_iter(bars(&load)[0].bars.iter().map(|bar| &bar.name)),
        [
            "ggus on GGUF",
            "ggus on GGUF, as is",
            "ztensor",
            "ztensor@base"
        ]
    );
}

#[test]
fn memory_is_private_memory_where_that_was_recorded() {
    let mut run = stored(judged(&[("gguf", 10), ("npz", 90)]));
    let shown = |run: &Run| {
        let chart = chart(run, "memory-mixed");
        let (panel, bar) = (bars(&chart)[0], &bars(&chart)[0].bars[0]);
        assert_eq!((bar.rank, &*bar.verdict), (None, ""));
        format!(
            "{}: {}",
            panel.axis.split(" in ").next().unwrap(),
            bar.value
        )
    };
    assert_eq!(shown(&run), "Peak resident memory: 520");
    run.rows[0].private_memory_gb = Some(0.25);
    assert_eq!(shown(&run), "Peak private memory: 256");
}

#[test]
fn views_share_a_ranking_with_owned_loads_only_under_fastest_and_marked() {
    let mut run = stored(loads(&[
        ("ztensor_zerocopy", 1),
        ("ztensor", 10),
        ("gguf", 20),
    ]));
    assert_eq!(
        names(bars(&chart(&run, "load-mixed"))[0]),
        ["ztensor", "gguf"]
    );
    let panels = chart(&run, "zero-copy-mixed");
    let panels: Vec<_> = bars(&panels).into_iter().map(names).collect();
    assert_eq!(panels, [["ztensor_zerocopy"], ["ztensor"]]);

    for row in &mut run.rows {
        row.task.scenario = Some(Scenario::Fastest);
        if row.contender.name == "gguf" {
            row.mode = Some(Mode::View);
        }
    }
    let fastest = chart(&run, "fastest-mixed");
    assert_eq!(
        Vec::from_iter(bars(&fastest)[0].bars.iter().map(|bar| &bar.name)),
        [
            "ztensor on .zt, views",
            "ztensor on .zt",
            "ggus on GGUF, views"
        ]
    );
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
    let page = report(&run);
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
fn the_footer_owns_up_to_an_unoptimised_or_uncommitted_build() {
    let mut recording = loads(&[("gguf", 10)]);
    recording.info.commit = Some("0123456789abcdef-dirty".to_owned());
    recording.info.debug_build = true;
    let footer = chart(&stored(recording), "load-mixed").footer.join(" ");
    assert!(footer.contains("(0123456789ab-dirty), 2030-01-02.") && footer.contains("unoptimised"));
}

#[test]
fn a_grid_shortens_our_names_and_not_the_users() {
    let run = sweep(&FEW);
    let rows = Vec::from_iter(&run.rows);
    let row = rows.iter().find(|it| it.contender.name == "zt_read_gguf");
    let short = |labels: &[_]| super::names::Names::new(&rows, labels).short(row.unwrap());
    assert_eq!(short(&[]), "ztensor");
    let own = "Python mine on GGUF";
    assert_eq!(short(&[("zt_read_gguf".into(), own.into())]), own);
}

#[test]
fn an_unsupported_contender_is_a_footnote_and_the_key_explains_only_what_is_drawn() {
    let load = chart(
        &sweep(&["gguf", "zt_read_gguf", "unsupported"]),
        "load-mixed",
    );
    assert_eq!(names(bars(&load)[0]), ["gguf", "zt_read_gguf"]);
    assert!(load.footer[0].starts_with("Not shown: unsupported; unsupported: a reason"));
    assert_eq!(load.key, provenance::WHISKERS[1]);
}

#[test]
fn a_headline_fits_a_screen_and_makes_the_chosen_loader_stand_out() {
    let names = Vec::from_iter((1..30).map(|it| format!("loader{it}")));
    let times = Vec::from_iter(names.iter().zip(1..).map(|(name, it)| (&**name, 10 * it)));
    let mut run = stored(judged(&times));
    for cache in [Cache::Cold, Cache::Reload] {
        let mut rows = run.rows[..times.len()].to_vec();
        rows.iter_mut().for_each(|row| row.task.cache = Some(cache));
        run.rows.extend(rows);
    }
    let options = Options {
        highlight: vec!["loader29".to_owned()],
        ..Options::default()
    };
    let headline = charts::sections(&[Source::new(&run, &options)])
        .remove(0)
        .1
        .remove(0);
    let headings = Vec::from_iter(bars(&headline).iter().map(|it| it.heading.clone()));
    assert_eq!(headings, ["Cold cache", "Warm cache"]);
    let stands_out = bars(&headline)[0]
        .bars
        .iter()
        .filter(|it| it.colour == palette::ACCENT);
    assert_eq!(Vec::from_iter(stands_out.map(|it| &it.name)), ["loader29"]);
    let svg = headline.lay_out(WIDE).svg().unwrap();
    let height: u32 = svg.split('"').nth(3).unwrap().parse().unwrap();
    assert!(height < 800, "{height}");
}

#[test]
fn storages_never_share_a_panel_and_every_chart_calls_them_emulated() {
    let mut recording = judged(&[("raw", 10), ("gguf", 20), ("safetensors", 30)]);
    for mut sample in recording.samples.clone() {
        sample.cell.task.storage = crate::model::Storage::Network;
        let factor = if sample.cell.contender.name == "safetensors" {
            60
        } else {
            10
        };
        sample.total_ns = sample.total_ns.map(|it| it * factor);
        recording.samples.push(sample);
    }
    recording.info.emulator = Some(crate::model::Emulator {
        bytes_per_second: 800 << 20,
        ..Default::default()
    });
    let run = stored(recording);
    let conditions = chart(&run, "conditions-mixed");
    let limit = "The mount itself reads 800 MiB/s, and may have been the limit on network.";
    assert!(conditions.footer.contains(&limit.to_owned()));
    assert!(!chart(&run, "headline").footer.concat().contains("mount"));
    assert_eq!(
        conditions.title,
        "ggus on GGUF has the lowest median in 2 conditions; safetensors takes up to 9.0 times as \
         long (warm cache, emulated network)"
    );
    for chart in charts::all(&run).iter().filter(|it| it.name != "headline") {
        assert!(
            bars(chart).iter().all(|it| it.bars.len() == 2),
            "{}",
            chart.name
        );
        assert!(
            chart.footer.concat().contains("network has 2 ms of delay"),
            "{}",
            chart.name
        );
        for width in [WIDE, NARROW] {
            assert_eq!(chart.lay_out(width).collisions(), [""; 0], "{}", chart.name);
        }
    }
    let exported = export::export(&run, export::Tracker::Bencher);
    let names = exported.as_object().unwrap().keys();
    assert_eq!(
        names
            .filter(|it| it.contains("on emulated network"))
            .count(),
        9
    );
}
