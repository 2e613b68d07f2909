//! Every writer, in a child process that is killed or runs out of room. Each test runs itself again
//! as that child.
#![cfg(target_os = "linux")]

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output};

use rustix::process::{Signal, getpid, kill_process};
use ztensor::{DType, Progress, WriteOptions, Writer};

use crate::saving::{TARGETS, contents, filled, options, save};

const LEN: usize = 5 << 20;

/// Replaces the model at `path` in one of the ways that there are.
fn write(
    way: &str,
    path: &Path,
    shard_size: Option<u64>,
    progress: Progress,
) -> ztensor::Result<()> {
    let streaming = WriteOptions::new().progress(progress.clone());
    let add = |mut writer: Writer| {
        writer
            .add_bytes("new", &[3 * LEN as u64], DType::U8, &vec![2; 3 * LEN])
            .write()?;
        writer.finish().map(drop)
    };
    let (options, model) = (options(shard_size, progress), filled(3, LEN, 2));
    match way {
        "save" => options.save(&model, path).map(drop),
        "background" => options.save_in_background(&model, path)?.wait().map(drop),
        "create" => add(streaming.create(path)?),
        "append" => add(streaming.append(path)?),
        _ => add(streaming.rewrite(path, path, &["a"])?),
    }
}

fn survives(test: &str, shell: &str, progress: Progress, check: fn(&Output, &str)) {
    let saves = TARGETS
        .into_iter()
        .flat_map(|target| [("save", target), ("background", target)]);
    let cases = saves.chain(["create", "append", "rewrite"].map(|way| (way, TARGETS[0])));
    for (number, (way, (name, shard_size))) in cases.enumerate() {
        if let Ok(path) = std::env::var("ZTENSOR_TEST_FILE") {
            if std::env::var("ZTENSOR_TEST_CASE") == Ok(number.to_string()) {
                return println!(
                    "{}",
                    write(way, path.as_ref(), shard_size, progress).unwrap_err()
                );
            }
            continue;
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        // As many shards as the new model has, so that both want the same names.
        save(&filled(3, 1000, 1), &path, shard_size.map(|_| 1500)).unwrap();
        let before = contents(folder.path());
        let output = Command::new("sh")
            .args([
                "-c",
                &format!("{shell} exec \"$0\" --nocapture --exact interrupted::{test}"),
            ])
            .arg(std::env::current_exe().unwrap())
            .env("ZTENSOR_TEST_FILE", &path)
            .env("ZTENSOR_TEST_CASE", number.to_string())
            .output()
            .unwrap();
        check(&output, name);
        assert!(contents(folder.path()) == before, "{way} of {name}");
    }
}

#[test]
fn a_kill_changes_nothing() {
    let kill_late = Progress::with_observer(|progress| {
        if progress.done() > 2 * LEN as u64 {
            kill_process(getpid(), Signal::KILL).unwrap();
        }
    });
    survives("a_kill_changes_nothing", "", kill_late, |output, _| {
        assert_eq!(output.status.signal(), Some(9), "{output:?}");
    });
}

#[test]
fn running_out_of_room_changes_nothing() {
    let (test, shell) = (
        "running_out_of_room_changes_nothing",
        "trap '' XFSZ; ulimit -f 3000;",
    );
    survives(test, shell, Progress::new(), |output, name| {
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(
            said.contains(&format!("{name}: File too large")),
            "{output:?}"
        );
    });
}
