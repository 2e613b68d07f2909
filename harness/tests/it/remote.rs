//! A store as the disk under test, and a model at a URL, on a server within the test.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use ztbench::model::{Cache, GIB, Row, Scenario, Status};
use ztensor::SaveOptions;

use crate::as_is::save;
use crate::scripted::{Bench, listing};
use crate::server::{Reply, SECRET_KEY, Server};

const QUICK: &str = "--runs 1 --warmup 0 --out out";

/// Gives all that it printed, on one line.
#[track_caller]
fn ztbench(bench: &Bench, server: &Server, args: &str, status: i32) -> String {
    let mut command = bench.command(args);
    let output = command.envs(server.s3_variables()).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{printed}");
    let results = fs::read_dir(bench.path("out")).into_iter().flatten();
    let texts = results.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok());
    for text in texts.chain([printed.clone()]) {
        assert!(!text.contains(SECRET_KEY), "{text}");
    }
    printed.replace('\n', " ")
}

fn row<'a>(rows: &'a [Row], name: &str, scenario: Scenario) -> &'a Row {
    let is_it = |row: &&Row| row.contender.name == name && row.scenario() == scenario;
    rows.iter().find(is_it).unwrap()
}

#[test]
fn a_store_gets_the_files_under_a_prefix_of_the_runs_own_and_loses_only_that() {
    let (bench, server) = (Bench::new(&[]), Server::start());
    let others = ["b/p/mine", "b/p/ztbench-scratch-ofanotherrun/data"];
    others.iter().for_each(|path| server.put(path, b"kept"));
    let before = listing(&bench.path(""));
    let flags = "--size 4 --formats raw ztensor_planes zt_read_st safetensors control \
        --scenario full_load selective zero_copy tensor_parallel blocks --reads 4 --dir s3://b/p/";
    ztbench(&bench, &server, &format!("run {QUICK} {flags}"), 0);
    assert_eq!(server.paths(), others);
    assert_eq!(listing(&bench.path("")).len(), before.len() + 1);
    assert!(bench.path("out/remote-mixed.svg").exists());

    let rows = bench.rows("out");
    for row in &rows {
        let is_rival = row.profile.loader.ends_with(", after a download");
        assert_eq!(
            is_rival,
            ["safetensors", "control"].contains(&&*row.contender.name)
        );
        assert_eq!(
            (row.task.cache, row.write_seconds),
            (Some(Cache::Remote), None)
        );
        if row.scenario() == Scenario::ZeroCopy && !is_rival {
            assert_eq!(row.status, Status::Unsupported);
            continue;
        }
        assert!(
            row.status == Status::Ok && row.requests > Some(0),
            "{row:?}"
        );
        assert!(!is_rival || row.fetched_gb == row.file_size_gb, "{row:?}");
    }
    let share = |name, scenario| {
        let row = row(&rows, name, scenario);
        row.fetched_gb.unwrap() / row.file_size_gb.unwrap()
    };
    assert!((0.99..=1.0).contains(&share("raw", Scenario::FullLoad)));
    assert!(share("zt_read_st", Scenario::Selective) < 0.25);
    let samples = bench.samples("out");
    let of_raw = samples
        .iter()
        .filter(|it| it.cell.contender.name == "raw" && it.status == Status::Ok);
    assert_eq!(BTreeSet::from_iter(of_raw.map(|it| &it.strategy)).len(), 3);
    let call = &row(&rows, "zt_read_st", Scenario::FullLoad).call;
    assert!(call.contains("ztensor_remote::open(&path)"));
}

#[test]
fn rows_count_what_the_server_saw_and_the_download_is_in_the_time() {
    const DELAY: Duration = Duration::from_millis(200);
    for name in ["ztensor", "safetensors"] {
        let (bench, server) = (Bench::new(&[]), Server::start());
        server.hook(|request, reply| {
            std::thread::sleep(DELAY * u32::from(request.range().is_some()));
            reply
        });
        let flags = format!("--no-charts --size 4 --formats {name} --dir s3://b");
        ztbench(&bench, &server, &format!("run {QUICK} {flags}"), 0);
        let (row, log) = (&bench.rows("out")[0], server.take_log());
        let file = row.file_size_gb.unwrap() * GIB as f64;
        let ranges = Vec::from_iter(log.iter().filter_map(|it| it.range()));
        let bytes: usize = ranges
            .iter()
            .map(|it| it.end.min(file as usize) - it.start)
            .sum();
        assert_eq!(row.requests, Some(ranges.len() as u64));
        assert_eq!(row.fetched_gb, Some(bytes as f64 / GIB as f64));
        assert!(row.read_seconds > Some(2.0 * DELAY.as_secs_f64()));
    }
}

#[test]
fn a_model_at_a_url_is_timed_as_it_is_whether_or_not_it_is_stored_plainly() {
    let (bench, server) = (Bench::new(&[]), Server::start());
    save(
        &bench,
        "m/model.safetensors",
        SaveOptions::new().max_shard_size(5000),
    );
    save(
        &bench,
        "z/model.zt",
        SaveOptions::new().compress(ztensor::Compression::Zstd(1)),
    );
    server.put_folder("b/m", &bench.path("m"));
    server.put_folder("b/z", &bench.path("z"));
    let index = format!(
        "{}/b/m/model.safetensors.index.json?sig={SECRET_KEY}",
        server.url
    );
    for (model, formats) in [
        (&*index, "raw zt_read_st safetensors"),
        ("s3://b/m", "raw zt_read_st safetensors"),
        ("s3://b/z", "raw ztensor upstream_v1"),
    ] {
        fs::remove_dir_all(bench.path("out")).ok();
        let flags = format!("--no-charts --as-is --model {model} --formats {formats}");
        ztbench(&bench, &server, &format!("run {QUICK} {flags}"), 0);
        let rows = bench.rows("out");
        assert_eq!(rows.len(), 3);
        for row in rows {
            assert!(
                row.status == Status::Ok && row.task.cache == Some(Cache::Remote),
                "{row:?}"
            );
        }
    }
    assert!(server.take_log().iter().all(|it| it.method == "GET"));
}

#[test]
fn advice_on_a_url_claims_no_cache_state_and_converts_only_in_a_store() {
    let (bench, server) = (Bench::new(&[]), Server::start());
    save(&bench, "m/model.safetensors", SaveOptions::new());
    server.put_folder("b", &bench.path("m"));
    let url = format!("{}/b/model.safetensors?sig={SECRET_KEY}", server.url);
    let said = ztbench(
        &bench,
        &server,
        &format!("advise {url} --budget 0.01 --out out"),
        0,
    );
    assert!(
        said.contains("on a web server") && said.contains("after a download"),
        "{said}"
    );
    assert!(
        !said.contains("cold") && !said.contains("converted to"),
        "{said}"
    );

    let args = "advise s3://b/model.safetensors --dir s3://b/try --budget 0.01 --out out2";
    assert!(ztbench(&bench, &server, args, 0).contains("converted to zt"));
    assert_eq!(server.paths(), ["b/model.safetensors"]);
}

#[test]
fn a_store_that_is_missing_or_fails_is_named_and_left_clean() {
    let (bench, server) = (Bench::new(&[]), Server::start());
    assert!(ztbench(&bench, &server, "sweep remote", 2).contains("--dir s3://BUCKET/PREFIX"));
    let run = |dir: &str, status| {
        let args =
            format!("run {QUICK} --no-charts --size 1 --formats ztensor safetensors --dir {dir}");
        ztbench(&bench, &server, &args, status)
    };
    assert!(run(&server.url, 2).contains("only s3://"));
    server.hook(|request, reply| request.range().map_or(reply, |_| Reply::status(403)));
    run("s3://b", 1);
    for row in bench.rows("out") {
        assert!(
            row.status == Status::Failed && row.note.contains("403 Forbidden"),
            "{row:?}"
        );
        assert!(!row.note.contains("s3://"), "{row:?}");
    }
    assert!(server.paths().is_empty());
    server.hook(|_, _| Reply::status(403));
    assert!(run("s3://b", 2).contains("cannot write to the store at --dir"));
}

#[test]
fn one_sweep_tests_the_disk_and_a_store_and_goes_on_without_the_store() {
    let (bench, server) = (Bench::new(&[]), Server::start());
    let group =
        |cache| format!("[[group]]\nsize = 1\nformats = 'safetensors'\ncache = '{cache}'\n");
    // The last race comes after the upload.
    let groups = [group("warm"), group("remote"), group("warm")];
    bench.write("both.toml", &(groups.concat() + "scenario = 'fastest'"));
    let sweep = format!("sweep both.toml {QUICK} --no-charts");
    ztbench(&bench, &server, &format!("{sweep} --dir s3://b"), 0);
    let found = bench.rows("out").into_iter().map(|row| {
        assert_eq!(row.status, Status::Ok);
        let downloads = row.profile.loader.ends_with("after a download");
        (row.task.cache.unwrap(), downloads, row.write_runs)
    });
    assert_eq!(
        BTreeSet::from_iter(found),
        [(Cache::Warm, false, Some(1)), (Cache::Remote, true, None)].into()
    );

    let printed = ztbench(&bench, &server, &format!("{sweep} --dry-run"), 0);
    assert!(printed.contains("left out the remote group"), "{printed}");
    assert!(printed.contains("Cells:  2,"), "{printed}");
}
