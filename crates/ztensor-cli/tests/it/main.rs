//! Runs the `zt` binary on the library's fixtures.

mod convert;
mod diff;
mod folders;
mod help;
mod info;
mod prefetch;
#[cfg(feature = "remote")]
mod remote;
#[cfg(feature = "remote")]
#[path = "../../../ztensor-remote/tests/it/server.rs"]
mod server;
mod state;
mod verify;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

struct Run {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

fn command(arguments: &[&str], path: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_zt"));
    command.args(arguments).arg(path);
    command
}

fn zt(arguments: &[&str], path: &Path) -> Run {
    let output = command(arguments, path).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        status: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn fixture(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../ztensor/tests/fixtures")
        .join(relative)
}

fn hashed_info(path: &Path) -> Value {
    let run = zt(&["info", "--json", "--sha256"], path);
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    serde_json::from_str(&run.stdout).unwrap()
}

/// Checks that `found` has the tensors that the fixture's own library read from it.
fn assert_tensors(found: &Value, relative: &str) {
    let (folder, name) = relative.split_once('/').unwrap();
    let cases: Value =
        serde_json::from_slice(&fs::read(fixture(folder).join("expected.json")).unwrap()).unwrap();
    let (found, expected) = (&found["tensors"], &cases[name]["tensors"]);
    assert_eq!(
        found.as_object().unwrap().len(),
        expected.as_object().unwrap().len()
    );
    assert!(covers(found, expected), "{relative}: {found}");
}

fn covers(found: &Value, expected: &Value) -> bool {
    match expected.as_object() {
        Some(fields) => fields.iter().all(|(key, field)| covers(&found[key], field)),
        None => found == expected,
    }
}

/// Copies a fixture into `folder`, with one bit of the tensor `name` flipped.
fn damaged_copy(relative: &str, name: &str, folder: &Path) -> PathBuf {
    let reader = ztensor::Reader::open(fixture(relative)).unwrap();
    let (mut bytes, data) = (
        fs::read(fixture(relative)).unwrap(),
        reader.view(name).unwrap(),
    );
    let start = bytes
        .windows(data.len())
        .position(|window| window == data)
        .unwrap();
    bytes[start] ^= 1;
    let path = folder.join("damaged");
    fs::write(&path, bytes).unwrap();
    path
}

/// Files with checksums, and a tensor of each.
const CHECKSUMMED: [(&str, &str); 2] =
    [("zt/1.2.3_plain.zt", "weight"), ("torch/views.pt", "base")];
