//! Records the commit that `ztbench` is built from, for `run.json`.

use std::process::Command;

/// What goes into the binary, relative to this package.
const SOURCES: [&str; 12] = [
    "src",
    "examples/tuning",
    "python",
    "Cargo.toml",
    "../scenarios",
    "../crates/ztbench-worker",
    "../crates/ztensor/src",
    "../crates/ztensor/Cargo.toml",
    "../crates/ztensor-remote/src",
    "../crates/ztensor-remote/Cargo.toml",
    "../Cargo.toml",
    "../Cargo.lock",
];

fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git")
        .arg("--no-optional-locks")
        .args(args)
        .output()
        .ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| text.trim().to_owned())
}

fn main() {
    for source in SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }
    // An unpacked archive may lie inside somebody else's repository.
    let tracked = git(&["ls-files", "--error-unmatch", "Cargo.toml"]);
    let Some(commit) = tracked.and_then(|_| git(&["rev-parse", "HEAD"])) else {
        return;
    };
    let changes = git(&[&["status", "--porcelain", "--"], &SOURCES[..]].concat());
    if changes.is_some_and(|changes| changes.is_empty()) {
        println!("cargo::rustc-env=ZTBENCH_COMMIT={commit}");
        return;
    }
    println!("cargo::rustc-env=ZTBENCH_COMMIT={commit}-dirty");
    // Only now can a commit alone make the answer better.
    if let Some(log) = git(&["rev-parse", "--git-path", "logs/HEAD"]) {
        println!("cargo::rerun-if-changed={log}");
    }
}
