use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::*;
use crate::client::WorkerCommand;
use crate::model::{Distribution, Scenario};
use crate::protocol::Contender;

fn roster() -> Roster {
    let plain = |name: &str| Contender {
        name: name.into(),
        scenarios: vec!["full_load".into(), "blocks".into()],
        ..Contender::default()
    };
    let mut roster = Roster::default();
    let contenders = [
        plain("raw"),
        plain("safetensors"),
        Contender {
            chunked: true,
            ..plain("zarr")
        },
        Contender {
            has_backend: true,
            ..plain("py_npy")
        },
        Contender {
            file_of: Some("safetensors".into()),
            ..plain("zt_read_st")
        },
        Contender {
            unavailable: Some("no torch".into()),
            ..plain("py_torch")
        },
    ];
    roster.add(&WorkerCommand::default(), contenders);
    roster
}

fn plan_with(text: impl AsRef<[u8]>, flags: Group) -> Result<Plan> {
    let mut sweep = Sweep::parse(Path::new("s.toml"), text.as_ref())?;
    sweep.narrow(flags);
    Plan::new(&sweep, &roster())
}

fn plan(text: impl AsRef<[u8]>) -> Result<Plan> {
    plan_with(text, Group::default())
}

fn cells(plan: &Plan) -> Vec<String> {
    plan.reads()
        .map(|(dataset, race, cell)| dataset.key_of(race, cell).to_string())
        .collect()
}

const TWO_GROUPS: &str = r#"# Größen
[[group]]
size = [1, 2]
cache = "warm"
formats = "raw"
optional = "py_torch"

[[group]]
size = 2
dtype = "f32"
cache = ["warm"]
formats = ["raw", "zt_read_st"]
"#;

#[test]
fn a_cell_that_two_groups_name_is_planned_once() {
    let plan = plan(TWO_GROUPS).unwrap();
    assert_eq!(
        cells(&plan),
        [
            "mixed 1 MiB random f32, full_load warm, raw",
            "mixed 2 MiB random f32, full_load warm, raw",
            "mixed 2 MiB random f32, full_load warm, zt_read_st",
        ]
    );
    let dataset = &plan.datasets[1];
    assert_eq!(
        dataset.files[dataset.races[1].cells[1].file].name,
        "safetensors"
    );
    assert_eq!(plan.left_out["no torch"], ["py_torch".to_owned()].into());
}

#[test]
fn a_write_is_timed_if_any_group_asks_for_that() {
    let text = r#"[[group]]
        cache = "warm"
        time_writes = false
        formats = ["raw", "zarr", "safetensors"]
        [[group]]
        cache = "warm"
        formats = ["raw", "zt_read_st"]"#;
    let plan = plan(text).unwrap();
    let writes = &plan.datasets[0].races[0];
    let writers = Vec::from_iter(writes.cells.iter().map(|cell| &*cell.contender.name));
    assert_eq!((writes.task, writers), (Task::WRITE, vec!["raw"]));
}

#[test]
fn a_plan_that_times_other_writes_has_another_digest() {
    let digest = |key: &str| {
        let text = format!("[[group]]\nformats = 'raw'\n{key}");
        plan(&text).unwrap().digest
    };
    assert_eq!(digest("time_writes = true"), digest(""));
    assert_ne!(digest("time_writes = false"), digest(""));
}

#[test]
fn a_setting_multiplies_only_the_cells_that_it_applies_to() {
    let text = r#"[[group]]
        size = 1
        cache = "cold"
        workers = [1, 2]
        chunk_kb = [4, 8]
        backend = ["numpy", "torch"]
        device = ["cpu", "cuda"]
        formats = ["raw", "zarr", "py_npy"]"#;
    let plan = plan(text).unwrap();
    let contenders = Vec::from_iter(plan.reads().map(|(.., cell)| cell.contender.label()));
    assert_eq!(
        contenders,
        [
            "raw",
            "zarr (4 KiB)",
            "zarr (8 KiB)",
            "py_npy",
            "py_npy (torch)",
            "py_npy (torch, cuda)"
        ]
    );
}

#[test]
fn flags_choose_contenders_and_replace_sizes() {
    let flags = Group {
        formats: ["zt_read_st", "py_torch", "zarr"].map(String::from).into(),
        size: vec![Count(3)],
        ..Group::default()
    };
    assert_eq!(
        cells(&plan_with(TWO_GROUPS, flags).unwrap()),
        ["py_torch", "zarr (1024 KiB)", "zt_read_st"]
            .map(|name| format!("mixed 3 MiB random f32, full_load warm, {name}"))
    );
    let flags = Group {
        dist: vec![Distribution::Small],
        ..Group::default()
    };
    let error = plan_with("[[group]]\nformats = 'raw'", flags).unwrap_err();
    assert_eq!(error.to_string(), "these flags leave `s` no cell");
}

#[test]
fn files_work_as_windows_editors_save_them() {
    let crlf = TWO_GROUPS.replace('\n', "\r\n");
    let with_mark = format!("\u{feff}{crlf}");
    let clean = cells(&plan(TWO_GROUPS).unwrap());
    let variants: [Vec<u8>; 4] = [
        with_mark.clone().into(),
        with_mark
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        with_mark
            .encode_utf16()
            .flat_map(u16::to_be_bytes)
            .collect(),
        crlf.chars().map(|c| c as u8).collect(),
    ];
    for content in variants {
        assert_eq!(cells(&plan(content).unwrap()), clean);
    }
}

#[test]
fn values_take_any_letter_case() {
    let text = "baseline = 'zarr'\n[[group]]\nscenario = 'full_load'\ncache = 'idle'\n\
        storage = 'network'\ndist = 'small'\ndtype = 'bf16'\nbackend = 'torch'\ndevice = 'cpu'\n\
        formats = ['raw', 'zarr', 'py_npy', 'control']";
    let parts = text.split('\'').enumerate();
    let upper = parts.map(|(index, it)| match index % 2 {
        0 => it.to_owned(),
        _ => it.to_uppercase(),
    });
    let [lower, upper] = [text, &Vec::from_iter(upper).join("'")].map(|it| plan(it).unwrap());
    assert_eq!(cells(&upper), cells(&lower));
    assert!(
        upper
            .reads()
            .all(|(.., it)| it.baseline == "zarr (1024 KiB)")
    );
}

#[test]
fn each_storage_has_its_own_races_of_writes_and_reads_over_the_same_files() {
    let plan = plan("[[group]]\ncache = 'cold'\nstorage = ['bucket', 'local']\nformats = 'raw'");
    let dataset = &plan.unwrap().datasets[0];
    assert_eq!(
        Vec::from_iter(dataset.races.iter().map(|race| race.task.label())),
        [
            "write",
            "write on emulated bucket",
            "full_load cold",
            "full_load cold on emulated bucket"
        ]
    );
    assert_eq!(dataset.files.len(), 1);
}

#[test]
fn mistakes_come_with_their_place_and_the_nearest_name() {
    for (line, message) in [
        (
            "sizes = 1",
            "3:1: unknown key `sizes`; the nearest is `size`",
        ),
        (
            "optional = ['zarr', 'safetensor']",
            "3:21: unknown contender `safetensor`; the nearest is `safetensors`",
        ),
        (
            "optional = 'nativ'",
            "3:12: unknown contender `nativ`; the nearest is `native`",
        ),
        (
            "scenario = 'fullload'",
            "3:12: unknown scenario `fullload`; the nearest is `full_load`",
        ),
        (
            "dist = ['small', 'Llama']",
            "3:18: unknown distribution `Llama`; the nearest is `llama-1b`",
        ),
        (
            "dtype = 'bfloat16'",
            "3:9: unknown dtype `bfloat16`; the nearest is `bf16`",
        ),
        (
            "size = [1, 0]",
            "3:8: expected a whole number from 1 to 67108864, not 0",
        ),
        (
            "size = '1 GB'",
            "3:8: expected a whole number from 1 to 67108864, not \"1 GB\"",
        ),
        (
            "size = []",
            "3:8: the list is empty; remove the key to get its default",
        ),
        (
            "runs = 5",
            "3:1: `runs` holds for all groups, so it goes above the first one",
        ),
        (
            "elements = 9\ndist = 'small'",
            "1:1: `elements` is the size of the distribution `single` only",
        ),
        (
            "device = 'cuda'\nbackend = 'numpy'",
            "1:1: the device `cuda` needs the backend `torch`",
        ),
    ] {
        let error = plan(format!("[[group]]\r\nformats = 'raw'\r\n{line}")).unwrap_err();
        assert_eq!(format!("{error:#}"), format!("s.toml:{message}"));
    }
    for (text, end) in [
        (
            "version = 2\nnew_key = 1",
            "1:11: this ztbench reads scenario files up to version 1; update it",
        ),
        ("", "s.toml: there is no [[group]] of cells"),
        ("[\0[\0g\0", "save the file as UTF-8"),
        ("[[group]]\n\u{1a}", "the line holds a Ctrl-Z"),
        ("[group]\nsize = 1", "this heading needs double brackets"),
        ("[[group]]\ndist = “small”", "use straight quotes"),
        (
            "[[group]]\nmodel = \"C:\\models\"",
            "put a path with backslashes in 'single quotes'",
        ),
        (
            "[[group]]\n[[contender]]\nname = '../x'\ncommand = ['x']",
            "not \"../x\"",
        ),
    ] {
        let error = format!("{:#}", plan(text).unwrap_err());
        assert!(error.ends_with(end), "{error}");
    }
}

#[test]
fn shards_split_by_dataset_and_cover_every_cell_once() {
    let whole = plan("[[group]]\nsize = [1, 2, 3, 4]\nformats = ['raw', 'zarr']").unwrap();
    let sizes = ["1/2", "2/2", "9/9"].map(|shard| {
        let mut part = whole.clone();
        part.keep_shard(shard.parse().unwrap());
        assert_eq!(part.reads().count(), 4 * part.datasets.len());
        part.datasets
            .iter()
            .filter_map(|dataset| dataset.key.size_mb)
            .collect::<Vec<_>>()
    });
    assert_eq!(sizes, [vec![1, 4], vec![2, 3], vec![]]);
    for bad in ["0/2", "3/2", "2", "a/b"] {
        assert!(bad.parse::<Shard>().is_err());
    }
}

#[test]
fn a_cell_that_does_not_fit_is_skipped_with_the_reason() {
    let plan = plan("[[group]]\nelements = 268435456\nformats = 'raw'").unwrap();
    let (dataset, gib) = (&plan.datasets[0], Some(1 << 30));
    let (race, cell) = dataset.reads().next().unwrap();
    let on = |memory, disk, disk_is_memory| {
        dataset.obstacle(
            race,
            cell,
            Capacity {
                memory,
                disk,
                disk_is_memory,
            },
        )
    };
    let obstacle = |memory, disk| on(memory, disk, false);
    let skipped = |reason: &str| Some(SampleError::Skipped(reason.into()));
    assert_eq!(obstacle(Some(3 << 30), None), None);
    assert_eq!(
        on(Some(3 << 30), None, true),
        skipped(
            "needs 4.06 GiB of memory with the scratch files, which lie in it, and 3 GiB is available"
        )
    );
    assert_eq!(obstacle(None, Some(3 << 30)), None);
    assert_eq!(
        obstacle(gib, None),
        skipped("needs 2.06 GiB of memory, and 1 GiB is available")
    );
    assert_eq!(
        obstacle(None, gib),
        skipped("needs 2.00 GiB of scratch disk, and 1 GiB is available")
    );
}

#[test]
fn the_quick_sweep_has_every_scenario_and_every_group_has_the_ceiling() {
    let quick = Sweep::find(Path::new("quick")).unwrap();
    let scenarios: BTreeSet<_> = quick
        .groups
        .iter()
        .flat_map(|(group, _)| group.scenarios())
        // These need torch, and are in the sweep `release`.
        .chain([Scenario::Startup, Scenario::Checkpoint])
        .collect();
    assert_eq!(scenarios, Scenario::ALL.iter().copied().collect());
    // `regress` compares two builds, not formats.
    for (name, _) in SWEEPS
        .iter()
        .filter(|(name, _)| !matches!(*name, "regress" | "regress-cold"))
    {
        let sweep = Sweep::find(Path::new(name)).unwrap();
        assert!(sweep.settings.time_limit().is_some(), "{name}");
        for (group, _) in sweep.groups {
            // A start-up is mostly imports, which have no ceiling.
            assert!(group.formats[0] == "raw" || group.starts_up(), "{name}");
            assert!(group.formats.contains(&CONTROL.to_owned()), "{name}");
        }
    }
}

#[test]
fn a_scenario_file_has_a_budget_unless_it_or_a_flag_fixes_the_rounds() {
    let runs = |keys: &str, flags: Sampling| {
        let text = format!("{keys}\n[[group]]");
        let mut settings = Sweep::parse(Path::new("s.toml"), text.as_bytes())
            .unwrap()
            .settings;
        settings.apply(&flags);
        settings.runs
    };
    let keys = [
        "",
        "runs = 5",
        "budget = 1",
        "precision = 2.5",
        "runs = 5\nbudget = 1",
    ];
    assert_eq!(
        keys.map(|it| runs(it, Sampling::default())),
        [None, Some(5), None, None, Some(5)]
    );
    let budget = Some(Amount(1.0));
    assert_eq!(
        runs(
            "runs = 5",
            Sampling {
                budget,
                ..Sampling::default()
            }
        ),
        None
    );
}

#[test]
fn the_control_is_the_twin_of_each_races_baseline_with_a_file_of_its_own() {
    let twins = |keys: &str, formats: &str| {
        let plan = plan(format!(
            "{keys}\n[[group]]\ncache = 'warm'\nformats = [{formats}, 'control']"
        ))
        .unwrap();
        let dataset = &plan.datasets[0];
        let twin = |race: &Race| {
            let it = race.cells.last().unwrap();
            assert_eq!(it.contender.name, CONTROL);
            format!("{} on {}", it.loader.key.name, dataset.files[it.file].name)
        };
        Vec::from_iter(dataset.races.iter().map(twin))
    };
    assert_eq!(
        twins("", "'raw', 'zarr', 'safetensors'"),
        ["safetensors on safetensors+control"; 2]
    );
    assert_eq!(
        twins("baseline = 'zt_read_st'", "'raw', 'zarr', 'zt_read_st'"),
        [
            "zarr on zarr+1024k+control",
            "zt_read_st on safetensors+control"
        ]
    );
}

#[test]
fn a_groups_baseline_overrides_the_sweeps_and_yields_to_the_flag() {
    let text = |second: &str| {
        let formats = "formats = ['safetensors', 'zarr', 'py_npy']";
        format!(
            "baseline = 'py_npy'\n[[group]]\ncache = 'cold'\nbaseline = 'raw'\nformats = 'raw'\n\
             [[group]]\ntime_writes = false\n{formats}\n{second}"
        )
    };
    let baselines = |plan: &Plan| {
        let races = plan.datasets[0].races.iter();
        Vec::from_iter(races.map(|race| race.cells[0].baseline.clone())).join(" ")
    };
    let plain = plan(text("")).unwrap();
    assert_eq!(baselines(&plain), "raw raw py_npy");
    let other = plan(text("").replace("baseline = 'raw'", "baseline = 'zarr'")).unwrap();
    assert_ne!(other.digest, plain.digest);

    let mut sweep = Sweep::parse(Path::new("s.toml"), text("").as_bytes()).unwrap();
    sweep.sample_by(&Sampling {
        baseline: Some("safetensors".into()),
        ..Sampling::default()
    });
    let flagged = Plan::new(&sweep, &roster()).unwrap();
    assert_eq!(baselines(&flagged), "raw safetensors safetensors");

    let error = |second| format!("{:#}", plan(text(second)).unwrap_err());
    assert_eq!(
        error("baseline = 'zarr'"),
        "s.toml:6:1: the race `mixed 512 MiB random f32, full_load cold` has the baseline `raw` \
         from an earlier group"
    );
    assert!(error("baseline = 'native'").starts_with("s.toml:9:12: `native` cannot be"));
}

#[test]
fn a_sweep_of_too_many_cells_is_refused_with_the_limit() {
    let list = |count: u32| format!("{:?}", Vec::from_iter(1..=count));
    let error = |axes: String| {
        let text = format!("[[group]]\nformats = 'zarr'\nscenario = 'blocks'\nsize = 8\n{axes}");
        format!("{:#}", plan(text).unwrap_err())
    };
    let many = error(format!(
        "workers = {}\nprocesses = {}",
        list(1000),
        list(60)
    ));
    assert!(many.contains("more than 100000 cells"), "{many}");
    let crowded = error(format!("chunk_kb = {}", list(1001)));
    assert!(crowded.contains("more than 1000 cells share"), "{crowded}");
}
