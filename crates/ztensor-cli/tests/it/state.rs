//! The state of a training checkpoint.

use std::path::{Path, PathBuf};

use ztensor::{Checkpoint, Reader, State};

use crate::{Run, fixture, hashed_info, zt};

fn training() -> PathBuf {
    fixture("state/training.pt")
}

fn convert(input: &Path, output: &Path, flags: &[&str]) -> Run {
    let arguments = ["convert", "-o", output.to_str().unwrap()];
    zt(&[&arguments, flags].concat(), input)
}

fn diff(a: &Path, b: &Path) -> Run {
    zt(&["diff", a.to_str().unwrap()], b)
}

#[test]
fn converting_keeps_it_and_lists_the_objects() {
    let folder = tempfile::tempdir().unwrap();
    for (name, flags) in [
        ("a.zt", &["--planes"][..]),
        ("a.safetensors", &[]),
        ("b.safetensors", &["--max-shard-size", "1500"]),
    ] {
        let output = folder.path().join(name);
        let run = convert(&training(), &output, flags);
        let warning = "skipped args: it is an object of argparse.Namespace";
        assert!(run.stderr.contains(warning), "{}", run.stderr);
        let run = diff(&training(), &output);
        assert_eq!(run.status, Some(0), "{}{}", run.stdout, run.stderr);
        assert!(!run.stdout.contains(State::KEY), "{}", run.stdout);
        let info = hashed_info(&output);
        assert_eq!(info["state"]["optimizer"]["betas"][1], 0.999);
        assert_eq!(info["skipped"][0]["name"], "args");
    }
}

#[test]
fn a_format_that_cannot_hold_it_needs_a_flag_and_then_differs() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("a.npz");
    let run = convert(&training(), &output, &[]);
    assert!(run.stderr.contains("--select") && run.status != Some(0));
    assert!(!output.exists());
    for flags in [&["--select", "model"][..], &["--tensors-only"]] {
        assert_eq!(convert(&training(), &output, flags).status, Some(0));
    }
    let run = diff(&training(), &output);
    assert_eq!(run.status, Some(1));
    let lost = "state step: 100 and absent\nstate optimizer.betas: (0.9, 0.999) and absent\n";
    assert!(run.stdout.starts_with(lost), "{}", run.stdout);
    let flags = ["diff", "--tensors-only", output.to_str().unwrap()];
    assert_eq!(zt(&flags, &training()).status, Some(0));
}

#[test]
fn any_change_to_it_is_a_difference() {
    let folder = tempfile::tempdir().unwrap();
    let (reader, path) = (
        Reader::open(training()).unwrap(),
        folder.path().join("a.zt"),
    );
    let text = reader.state().to_text();
    for (old, new, shown) in [
        ("100", "101", "state step: 100 and 101\n"),
        ("100", "100.0", "state step: 100 and 100.0\n"),
        ("0.999", "0.99", "betas.1: 0.999 and 0.99\n"),
        ("tuple", "list", "betas: (0.9, 0.999) and [0.9, 0.999]\n"),
        (r#"1},0,"#, r#"1},"0","#, "state optimizer.state.0: absent"),
        (r#""version",1"#, r#""version",2"#, "version: 1 and 2\n"),
    ] {
        let mut model = Checkpoint::from_reader(&reader);
        model.set_attribute(State::KEY, text.replacen(old, new, 1));
        model.save(&path).unwrap();
        let run = diff(&training(), &path);
        assert!(run.stdout.contains(shown), "{}", run.stdout);
        assert_eq!(run.status, Some(1));
    }
    let State::Dict(mut entries) = reader.state() else {
        panic!("it is a dict");
    };
    entries.swap(0, 1);
    let mut model = Checkpoint::from_reader(&reader);
    model.set_state(&State::Dict(entries));
    model.save(&path).unwrap();
    let run = diff(&training(), &path);
    assert!(run.stdout.contains(r#""step" before "model""#) && run.status == Some(1));
}

#[test]
fn info_shows_its_outline() {
    let outline = "
State
  step: 100
  model: OrderedDict of 3, with 3 tensors
  optimizer.state: dict of 1, with 1 tensor
  optimizer.betas: (0.9, 0.999)
  scale: <tensor>
  args: <skipped>
";
    let shown = zt(&["info"], &training()).stdout;
    assert!(shown.contains(outline), "{shown}");
    assert!(
        !zt(&["info"], &fixture("state/flat.pt"))
            .stdout
            .contains("State")
    );
}
