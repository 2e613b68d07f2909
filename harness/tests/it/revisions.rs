//! `regress` and `history --revisions` in the user's repository, whose loader's times are scripted.

use std::process::Command;

use crate::scripted::Bench;

/// A repository whose contender `mine` takes these milliseconds at these tags.
fn repository(tags: &[(&str, u32)]) -> Bench {
    let bench = Bench::new(&["mine"]);
    bench.edit_sweep("[[group]]", "[[group]]\ntime_writes = false");
    bench.write(".gitignore", "home\nout*\nbuilt\n");
    git(&bench, "init");
    for (tag, time) in tags {
        bench.write("mine.times", &format!("{time}\n"));
        commit(&bench, tag);
    }
    bench
}

fn commit(bench: &Bench, tag: &str) {
    git(bench, "add --all");
    git(bench, "commit --allow-empty -m change");
    git(bench, &format!("tag {tag}"));
}

fn git(bench: &Bench, args: &str) -> String {
    let mut git = Command::new("git");
    git.args("-c user.name=test -c user.email=test@example.invalid".split(' '));
    git.env("GIT_CONFIG_GLOBAL", "/dev/null");
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        git.env_remove(variable);
    }
    let output = git
        .args(args.split(' '))
        .current_dir(bench.path(""))
        .output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn ztbench(bench: &Bench, args: &str, status: i32) -> String {
    let output = bench.ztbench(&format!("{args} --no-charts"));
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{said}");
    said
}

#[test]
fn the_working_tree_is_gated_against_a_revision_and_is_only_read() {
    let bench = repository(&[("v1", 100)]);
    let said = ztbench(&bench, "regress sweep.toml --base v1 --out out1", 0);
    assert!(said.contains("No regression against v1 ("), "{said}");

    bench.write("mine.times", "107\n");
    let state = || ["status --porcelain", "reflog", "worktree list"].map(|it| git(&bench, it));
    let before = state();
    let said = ztbench(&bench, "regress sweep.toml --base v1", 1);
    assert!(
        said.contains("1.070") && said.contains("regressed"),
        "{said}"
    );
    assert_eq!(state(), before);
    assert_eq!(bench.read("calls"), "");
}

#[test]
fn each_copy_is_built_by_the_install_command() {
    let bench = repository(&[("v1", 100)]);
    bench.write(
        "build",
        "{ echo '#!/bin/sh'; echo 'exec sh worker.sh mine'; } >built; chmod +x built",
    );
    bench.edit_sweep("['sh', 'worker.sh', 'mine']", "['./built']");
    commit(&bench, "v2");
    let said = ztbench(&bench, "regress sweep.toml --base v2 --out out", 2);
    assert!(
        said.contains("the revision has no built; give --install"),
        "{said}"
    );
    let mut command = bench.command("regress sweep.toml --base v2 --out out --no-charts");
    let output = command.args(["--install", "sh build"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(!bench.path("built").exists());
}

#[test]
fn a_gate_that_cannot_compare_the_loader_does_not_pass() {
    let bench = repository(&[("v1", 100)]);
    let said = ztbench(&bench, "regress --base v1", 2);
    assert!(
        said.contains("name this repository's loader with --loader"),
        "{said}"
    );
    let said = ztbench(&bench, "regress sweep.toml --base v0", 2);
    assert!(said.contains("has no revision \"v0\""), "{said}");
    let said = ztbench(&bench, "regress --base v1 --loader /bin/cat", 2);
    assert!(
        said.contains("every revision would run the same code"),
        "{said}"
    );

    let worker = bench.read("worker.sh");
    bench.write(
        "worker.sh",
        &worker.replace(
            "    mended-read)",
            "    mine-read) exit 1 ;;\n    mended-read)",
        ),
    );
    commit(&bench, "broken");
    bench.write("worker.sh", &worker);
    let said = ztbench(&bench, "regress sweep.toml --base broken --out out", 1);
    assert!(
        said.contains("no load of `mine` was timed on both sides"),
        "{said}"
    );
}

#[test]
fn history_races_each_release_against_the_last_one_that_runs() {
    let bench = repository(&[("v1.8", 100), ("v1.9", 100)]);
    let worker = bench.read("worker.sh");
    bench.write("worker.sh", "echo broken >&2");
    commit(&bench, "v1.10");
    bench.write("worker.sh", &worker);
    bench.write("mine.times", "110\n");
    commit(&bench, "v1.11");
    commit(&bench, "v2.0");
    let tags = git(&bench, "tag");
    let said = ztbench(
        &bench,
        &format!("history sweep.toml --revisions {tags} --out out"),
        0,
    );
    assert!(
        said.contains("warning: at v1.10 (") && said.contains("broken"),
        "{said}"
    );

    let rows = bench.rows("out");
    let standing = |tag: &str| {
        let row = rows
            .iter()
            .find(|it| it.contender.name == format!("mine@{tag}"));
        let it = &row.unwrap().standing;
        format!("{} than {}", it.verdict.unwrap(), it.baseline)
    };
    assert_eq!(
        ["v1.9", "v1.11", "v2.0"].map(standing),
        [
            "same than mine@v1.8",
            "slower than mine@v1.9",
            "same than mine@v1.11"
        ]
    );
    let (info, _) = ztbench::store::read_whole(&bench.path("out")).unwrap();
    let versions = Vec::from_iter(info.subjects.iter().map(|it| &it.version));
    assert_eq!(versions, ["v1.8", "v1.9", "v1.10", "v1.11", "v2.0"]);
}

#[test]
fn a_run_records_the_loader_that_it_is_about() {
    let bench = repository(&[("v3.1", 100)]);
    bench.sweep("--out out", 0);
    let subject = ztbench::store::read_whole(&bench.path("out"))
        .unwrap()
        .0
        .subject();
    assert_eq!((&*subject.name, &*subject.version), ("mine", "1"));
    assert_eq!(
        subject.commit.unwrap(),
        git(&bench, "rev-parse HEAD").trim()
    );
}
