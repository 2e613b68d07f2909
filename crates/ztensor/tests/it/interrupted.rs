//! Every writer, in a child process that is killed or runs out of room. Each test runs itself again
//! as that child.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_process};
use ztensor::{Checkpoint, DType, NewTensor, Progress, Reader, WriteOptions, Writer};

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

/// Runs one test of this file again, as a child that is given `path`.
fn run_as_child(test: &str, path: &Path) -> Output {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--nocapture", "--exact", &format!("interrupted::{test}")]);
    child.env("ZTENSOR_TEST_FILE", path).output().unwrap()
}

#[test]
fn a_process_that_exits_waits_for_its_background_saves() {
    if let Ok(path) = std::env::var("ZTENSOR_TEST_FILE") {
        let slow = Progress::with_observer(|_| std::thread::sleep(Duration::from_millis(20)));
        let (options, model) = (options(None, slow), filled(3, 10, 2));
        let _saves = [&path, "/dev/full"].map(|it| options.save_in_background(&model, it).unwrap());
        std::process::exit(0);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.zt");
    let output = run_as_child("a_process_that_exits_waits_for_its_background_saves", &path);
    assert_eq!(Reader::open(path).unwrap().read_data("c").unwrap(), [2; 10]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("save failed: /dev/full"));
}

#[test]
fn the_next_save_removes_what_a_killed_one_left() {
    // So many shards cannot all stay without a name.
    let many = || {
        let tensor = |at: u8| NewTensor::from_bytes(at.to_string(), &[1], DType::U8, vec![at]);
        Checkpoint::from_iter((0..70).map(tensor))
    };
    if let Ok(path) = std::env::var("ZTENSOR_TEST_FILE") {
        let kill_late = Progress::with_observer(|progress| {
            if progress.done() == 70 {
                kill_process(getpid(), Signal::KILL).unwrap();
            }
        });
        options(Some(1), kill_late).save(&many(), path).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.safetensors");
    run_as_child("the_next_save_removes_what_a_killed_one_left", &path);
    let left = Vec::from_iter(contents(folder.path()).into_keys());
    assert_eq!(left.len(), 5);

    // As the same process leaves them if it is killed between placing its shards and its index.
    let orphan = "m_4-00001-of-00001.safetensors";
    let list = format!(r#"[["m",".safetensors"],["{orphan}"]]"#);
    fs::write(left[0].with_extension("shards"), list).unwrap();
    // Only its age says that a file of another machine is abandoned.
    let kept = [".zt-1-1-recent.tmp", "m_9-00001-of-00001.safetensors"];
    for name in kept.into_iter().chain([orphan, ".zt-1-1-old.tmp"]) {
        let file = fs::File::create(folder.path().join(name)).unwrap();
        if !name.contains("recent") {
            file.set_modified(std::time::UNIX_EPOCH).unwrap();
        }
    }
    let mut expected = save(&filled(1, 1, 1), &path, Some(1000)).unwrap().paths;
    expected.extend(kept.map(|name| folder.path().join(name)));
    expected.sort();
    assert_eq!(
        Vec::from_iter(contents(folder.path()).into_keys()),
        expected
    );
}
