//! The commands that work on stored runs, from the outside.

use std::fs;
use std::path::Path;
use std::process::Command;

const SAMPLES_HEADER: &str = "Format,SizeMB,Distribution,Scenario,Cache,Mode,DataBytes,TotalNs";

/// Runs `ztbench` in `folder`, checks its exit status, and gives its output and its messages.
#[track_caller]
fn ztbench(folder: &Path, args: &str, status: i32) -> (String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ztbench"));
    let output = command
        .current_dir(folder)
        .args(args.split(' '))
        .output()
        .unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(output.status.code(), Some(status), "{out}{err}");
    (out, err)
}

fn read(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap()
}

/// Shard `index` of 2, in which `gguf` takes four times as long as `raw`.
fn write_shard(root: &Path, index: u64) {
    let folder = root.join(format!("part{index}"));
    fs::create_dir(&folder).unwrap();
    let sample =
        |format, ms| format!("{format},{index},mixed,full_load,warm,owned,1024,{ms}000000");
    let samples = format!(
        "{SAMPLES_HEADER}\n{}\n{}\n",
        sample("raw", 10),
        sample("gguf", 40)
    );
    fs::write(folder.join("samples.csv"), samples).unwrap();
    let info = format!(
        r#"{{"shard": "{index}/2", "complete": true, "machines": [{{"cpu": "CPU {index}"}}]}}"#
    );
    fs::write(folder.join("run.json"), info).unwrap();
}

#[test]
fn shards_are_merged_published_and_checked() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    fs::write(
        root.join("README.md"),
        "<!-- ztbench table headline -->\n<!-- ztbench end -->\n\
         <!-- ztbench chart headline -->\n<!-- ztbench end -->\n",
    )
    .unwrap();
    ztbench(root, "publish --check", 0);
    write_shard(root, 1);
    write_shard(root, 2);

    ztbench(root, "merge part1 part2 --out whole", 0);
    let report = read(root, "whole/report.html");
    assert!(report.contains("CPU 1") && report.contains("CPU 2"));
    let (_, message) = ztbench(root, "merge part1 --out whole", 2);
    assert!(message.contains("already holds results"), "{message}");

    fs::copy(root.join("whole/sweep_results.csv"), root.join("other.csv")).unwrap();
    let (_, message) = ztbench(root, "plot --csv other.csv --out whole", 2);
    assert!(message.contains("results of another run"), "{message}");
    assert_eq!(read(root, "whole/report.html"), report);
    ztbench(root, "plot --csv whole/sweep_results.csv --out whole", 0);

    ztbench(root, "publish whole 1.0", 0);
    assert!(root.join("plots/load-mixed.png").is_file());
    ztbench(root, "publish --site site", 0);
    assert!(read(root, "site/1.0/report.html").contains(r#"href="../index.html""#));
    assert!(root.join("site/1.0/load-mixed.png").is_file());
    assert_eq!(
        read(root, "site/1.0/samples.csv"),
        read(root, "results/1.0/samples.csv")
    );
    assert!(read(root, "site/index.html").contains(r#"href="./1.0/report.html""#));
    let readme = read(root, "README.md");
    assert!(
        readme.contains("| ggus on GGUF | gguf | 40.0 |"),
        "{readme}"
    );
    ztbench(root, "publish --check", 0);
    fs::write(root.join("README.md"), readme.replace("40.0", "20.0")).unwrap();
    let (_, message) = ztbench(root, "publish --check", 1);
    assert!(message.contains("`headline` in README.md"), "{message}");

    ztbench(root, "publish whole 1.1", 0);
    let (history, _) = ztbench(root, "history", 0);
    assert!(history.contains("1.1  40.0 ms    0.25"), "{history}");
}

#[test]
fn runs_are_plotted_side_by_side_by_disk_with_the_users_words() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    for (index, device) in [(1, "nvme0n1"), (2, "sda")] {
        write_shard(root, index);
        let info = format!(r#"{{"machines": [{{"disk": {{"device": "{device}"}}}}]}}"#);
        fs::write(root.join(format!("part{index}/run.json")), info).unwrap();
    }
    let plot = "plot --csv part1 part2 --out charts --title <Disks>";
    ztbench(root, &format!("{plot} --formats gguf --label gguf=Mine"), 0);
    let chart = read(root, "charts/load-mixed.svg");
    for expected in [
        "Warm cache: disk nvme0n1",
        "Warm cache: disk sda",
        "disk sda: mixed 2 MiB",
        "differ in more than their disks",
        "&lt;Disks&gt;",
        "Mine",
    ] {
        assert!(chart.contains(expected), "{expected}: {chart}");
    }
    assert!(!chart.contains("bare bytes"));
    assert!(read(root, "charts/report.html").contains("<h1>&lt;Disks&gt;</h1>"));

    for (flag, expected) in [
        ("--formats guff", "the nearest is `gguf`"),
        ("--label guff=Mine", "the nearest is `gguf`"),
        ("--highlight guff", "the nearest is `gguf`"),
        ("--label gguf", "as in ztensor=Ours"),
    ] {
        let (_, message) = ztbench(root, &format!("{plot} {flag}"), 2);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_spreadsheets_copy_of_upstreams_file_is_plotted_compared_and_exported() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let clean = "Format,SizeMB,Distribution,DataStyle,Scenario,WriteGBs,ReadSeconds,FileSizeGB,\
                 DataSizeGB,TensorCount\n\
                 npz,512,mixed,random,full_load,inf,0.25,0.51,0.5,40\n\
                 npz,0,llama-1b,random,full_load,0.0,0.001,0.0,0.0,0\n";
    let saved = clean
        .replace(',', ";")
        .replace('.', ",")
        .replace('\n', "\r\n");
    fs::write(root.join("clean.csv"), clean).unwrap();
    fs::write(
        root.join("saved.csv"),
        format!("\u{feff}Results\r\n{saved}"),
    )
    .unwrap();
    fs::write(root.join("bad.csv"), clean.replace("0.25", "fast")).unwrap();

    let (_, warnings) = ztbench(root, "plot --csv saved.csv --out charts", 0);
    assert!(
        warnings.contains("line 4 left out: the dataset was empty"),
        "{warnings}"
    );
    assert!(read(root, "charts/load-mixed.svg").contains("250 ms"));
    let (table, _) = ztbench(root, "compare clean.csv saved.csv", 0);
    assert!(
        table.contains(" 1.00\n") && table.contains("unconfirmed"),
        "{table}"
    );
    let (table, _) = ztbench(
        root,
        "compare clean.csv saved.csv --filter NPZ 512 --markdown",
        0,
    );
    assert!(
        table.contains("| npz | 250 ms | 250 ms | 1.00 |"),
        "{table}"
    );
    let (table, _) = ztbench(root, "compare clean.csv saved.csv --over 5", 0);
    assert!(table.contains("no such cell"), "{table}");
    let (json, _) = ztbench(root, "export saved.csv --to github", 0);
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json[0]["value"], 250e6);

    let (_, message) = ztbench(root, "plot --csv bad.csv", 2);
    assert!(
        message.contains("bad.csv: line 2, column ReadSeconds: `fast`"),
        "{message}"
    );
    assert!(!root.join("plots").exists());
}
