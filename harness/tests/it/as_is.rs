//! The user's own file: `--as-is` and `advise`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ztbench::model::{Row, Status};
use ztensor::{Checkpoint, DType, Format, GgmlType, NewTensor, SaveOptions};

use crate::scripted::{Bench, listing};

/// Saves three matrices as `path`, in the format of its extension, and makes the file read-only.
pub fn save(bench: &Bench, path: &str, options: SaveOptions) {
    let values = Vec::from_iter((0..3 * 4096).map(|it| (it % 251) as u8));
    let names = ["a", "o_proj", "z"].into_iter().zip(values.chunks(4096));
    let tensors =
        names.map(|(name, bytes)| NewTensor::from_bytes(name, &[16, 64], DType::F32, bytes));
    let path = bench.path(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    for file in options.save(&tensors.collect(), path).unwrap().paths {
        fs::set_permissions(file, fs::Permissions::from_mode(0o444)).unwrap();
    }
}

#[track_caller]
fn rows(bench: &Bench, flags: &str) -> Vec<Row> {
    let output = bench.ztbench(&format!(
        "run --runs 1 --warmup 0 --cache warm --no-charts --out out {flags}"
    ));
    assert!(output.status.success(), "{output:?}");
    bench.rows("out")
}

fn working(rows: &[Row]) -> Vec<&str> {
    let working = rows.iter().filter(|row| row.status == Status::Ok);
    working.map(|row| row.contender.name.as_str()).collect()
}

#[test]
fn every_loader_of_the_format_reads_the_very_shards_and_nothing_is_written() {
    let bench = Bench::new(&[]);
    save(
        &bench,
        "m/model.safetensors",
        SaveOptions::new().max_shard_size(5000),
    );
    let before = listing(&bench.path("m"));
    let rows = rows(
        &bench,
        "--model m --as-is --scenario full_load tensor_parallel --keep",
    );
    let readers = [
        "raw",
        "safetensors",
        "safetensors_tuned",
        "zt_read_st",
        "ztensor_buffered",
    ];
    assert_eq!(working(&rows), [readers, readers].concat());
    for row in &rows {
        assert!(
            row.contender.as_is && row.write_seconds.is_none(),
            "{row:?}"
        );
        assert_eq!(
            (&*row.profile.file, &*row.standing.baseline),
            ("safetensors", "safetensors")
        );
    }
    assert_eq!(listing(&bench.path("m")), before);
    assert!(!bench.path("ztbench-kept").exists());
}

#[test]
fn quantized_blocks_keep_their_type_as_they_are_and_when_they_are_written_anew() {
    for (flags, readers) in [
        ("--as-is", &["gguf", "raw", "zt_read_gguf"][..]),
        ("", &["gguf", "raw", "safetensors", "zt_read_gguf"]),
    ] {
        let bench = Bench::new(&[]);
        let blocks = NewTensor::object(
            "w",
            &[4, 64],
            Format::Ggml(GgmlType::from_name("gguf.q8_0").unwrap()),
        );
        let model =
            Checkpoint::from_iter([blocks.component_bytes("data", DType::U8, &[7; 8 * 34][..])]);
        SaveOptions::new()
            .save(&model, bench.path("m.gguf"))
            .unwrap();
        let rows = rows(
            &bench,
            &format!("--model m.gguf --formats raw gguf zt_read_gguf safetensors {flags}"),
        );
        assert_eq!(working(&rows), readers);
        assert_eq!(rows[0].dataset.dtype, "gguf.q8_0");
    }
}

#[test]
fn a_loader_that_disagrees_is_named_beside_our_reader() {
    let bench = Bench::new(&["good"]);
    save(&bench, "m.safetensors", SaveOptions::new());
    bench.edit_sweep("elements = 1024", "model = 'm.safetensors'\nas_is = true");
    let script = bench
        .read("worker.sh")
        .replace("*) more= ;;", r#"*) more=',"reads":["safetensors"]' ;;"#);
    bench.write(
        "worker.sh",
        &script.replace(r#"[ "$(cat "$path")" = data ] && "#, ""),
    );
    bench.sweep("--out out", 1);
    let note = &bench.rows("out")[0].note;
    assert!(
        note.starts_with("good disagrees with ztensor's reader: tensor `tensor`"),
        "{note}"
    );
}

#[test]
fn advice_on_a_model_in_the_hub_cache_is_data_and_an_ordinary_result_folder() {
    let bench = Bench::new(&[]);
    let missing = bench.ztbench("advise owner/name");
    assert_eq!(missing.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&missing.stderr).contains("`hf download owner/name`"));

    let file = "home/huggingface/hub/models--owner--name/snapshots/abc/model.safetensors";
    save(&bench, file, SaveOptions::new());
    let output = bench.ztbench("advise owner/name --budget 0 --json --out out");
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("ztbench peers install"));
    let advice: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        [&advice["answer"], &advice["model"]["name"]],
        ["undecided", "owner/name"]
    );
    assert_eq!(advice["usual"]["contender"], "safetensors");
    assert!(advice["path"].as_str().unwrap().ends_with(file));
    assert!(advice["views"]["call"].as_str().unwrap().contains("path"));
    assert!(
        advice["conversion"]["command"]
            .as_str()
            .unwrap()
            .starts_with("zt convert ")
    );
    assert!(
        working(&bench.rows("out")).contains(&"control") && bench.path("out/report.html").exists()
    );
    assert!(!bench.read("out/run.json").contains("snapshots"));
}
