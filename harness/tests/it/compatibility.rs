//! Files and messages as each release wrote them, which every later one has to understand.
//! Add new samples beside these; never change them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use ztbench::analysis::Run;
use ztbench::model::{Row, Status, Verdict};
use ztbench::plan::Sweep;
use ztbench::protocol::{Reply, Request};
use ztbench::store;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/data/stored")
        .join(name)
}

#[test]
fn a_result_folder_reads_back_and_follows_from_its_samples() {
    let run = Run::from(store::read(&stored("run-1")).unwrap());
    assert_eq!(
        run.info.as_ref().unwrap().libraries["safetensors"],
        "safetensors 0.8.0"
    );
    assert_eq!(
        run.rows
            .iter()
            .filter(|row| row.status == Status::Ok)
            .count(),
        3
    );

    assert_summary_follows("run-1", &run);
    assert!(
        run.rows
            .iter()
            .all(|row| matches!(row.standing.verdict, None | Some(Verdict::Undecided)))
    );
}

#[test]
fn a_result_folder_with_verdicts_and_a_model_reads_back() {
    let run = Run::from(store::read(&stored("run-2")).unwrap());
    assert_eq!(run.info.as_ref().unwrap().models[0].tensors, 2);
    assert_eq!(run.rows.len(), 4);
    assert_summary_follows("run-2", &run);
}

#[test]
fn a_result_folder_with_storages_casts_and_stalls_reads_back() {
    let run = Run::from(store::read(&stored("run-3")).unwrap());
    let any = |has: fn(&Row) -> bool| run.rows.iter().any(has);
    assert!(any(|row| row.task.storage.to_string() == "network"));
    assert!(any(|row| row.task.cast.is_some()));
    assert!(any(|row| row.stall_seconds.is_some()));
    assert_summary_follows("run-3", &run);
}

/// Each row of `run` begins with the very cells that its release gave it.
fn assert_summary_follows(name: &str, run: &Run) {
    let folder = tempfile::tempdir().unwrap();
    store::write_summary(folder.path(), &run.rows).unwrap();
    let lines = |folder: &Path| {
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader
            .has_headers(false)
            .from_path(folder.join("sweep_results.csv"));
        Vec::from_iter(reader.unwrap().into_records().map(Result::unwrap))
    };
    let (then, now) = (lines(&stored(name)), lines(folder.path()));
    assert_eq!(then.len(), now.len());
    for (then, now) in then.iter().zip(&now) {
        assert_eq!(
            Vec::from_iter(then),
            Vec::from_iter(now.iter().take(then.len()))
        );
    }
    let summary = store::read(&stored(name).join("sweep_results.csv")).unwrap();
    assert_eq!(summary.rows.len(), run.rows.len());
}

#[test]
fn a_scenario_file_with_every_key_keeps_its_meaning() {
    let sweep = Sweep::find(&stored("scenario-1.toml")).unwrap();
    let settings = &sweep.settings;
    assert_eq!(
        (settings.runs, settings.warmup, settings.seed),
        (Some(5), 2, 7)
    );
    assert_eq!((settings.reads, settings.batch), (16, 2));
    assert_eq!(sweep.contender_names(), ["mine", "py_npy", "raw", "zarr"]);
    let mine = &sweep.contenders["mine"];
    assert_eq!(
        (&mine.program, &mine.args[..]),
        (&stored("bin/loader"), &["--fast".into()][..])
    );
}

#[test]
fn a_scenario_file_with_a_budget_keeps_its_meaning() {
    let sweep = Sweep::find(&stored("scenario-2.toml")).unwrap();
    let settings = &sweep.settings;
    assert_eq!(
        (settings.runs, settings.budget, settings.precision),
        (None, Some(1.5), 2.5)
    );
    assert_eq!(settings.baseline.as_deref(), Some("zt_read_st"));
}

#[test]
fn a_scenario_file_with_functions_and_conditions_keeps_its_meaning() {
    let sweep = Sweep::find(&stored("scenario-3.toml")).unwrap();
    assert!(sweep.is_own("mine") && sweep.is_own("other"));
    let names = ["mine", "other", "py_transformers", "py_zt_async", "raw"];
    assert_eq!(sweep.contender_names(), names);
}

#[test]
fn the_protocol_exchanges_still_hold() {
    replay("exchange-1.txt");
    replay("exchange-3.txt");
}

/// Replays an exchange against our worker, and parses each reply as the runner would.
fn replay(exchange: &str) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("spool"), b"12345678").unwrap();
    std::fs::copy(
        stored("manifest-1.json"),
        folder.path().join("manifest.json"),
    )
    .unwrap();
    std::fs::create_dir(folder.path().join("store")).unwrap();

    let exchange = std::fs::read_to_string(stored(exchange)).unwrap();
    for session in exchange.split("\n\n") {
        let lines = |mark| {
            session
                .lines()
                .filter_map(move |line| line.strip_prefix(mark))
        };
        let mut worker = Command::new(env!("CARGO_BIN_EXE_ztbench"));
        worker.arg("worker").current_dir(folder.path());
        let worker = worker
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        for request in lines("> ") {
            serde_json::from_str::<Request>(request).unwrap();
            writeln!(worker.stdin.as_ref().unwrap(), "{request}").unwrap();
        }
        let output = String::from_utf8(worker.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(output.lines().count(), lines("< ").count(), "{output}");
        for (now, then) in output.lines().zip(lines("< ")) {
            serde_json::from_str::<Reply>(then).unwrap();
            let [now, then] = [now, then].map(|line| serde_json::from_str::<Value>(line).unwrap());
            for (field, value) in then.as_object().unwrap() {
                let varies =
                    field.ends_with("_ns") || ["protocol", "contenders"].contains(&field.as_str());
                assert!(
                    if varies {
                        !now[field].is_null()
                    } else {
                        now[field] == *value
                    },
                    "{field}: {now}"
                );
            }
        }
    }
}
