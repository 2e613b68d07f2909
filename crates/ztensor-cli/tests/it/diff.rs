use std::path::Path;

use serde_json::{Value, json};
use ztensor::half::bf16;
use ztensor::{Checkpoint, Format, GgmlType, NewTensor};

use crate::{CHECKSUMMED, Run, damaged_copy, fixture, zt};

fn diff(a: &Path, b: &Path, options: &[&str]) -> Run {
    zt(&[&["diff"], options, &[a.to_str().unwrap()]].concat(), b)
}

#[test]
fn a_model_equals_its_conversion() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("copy.zt");
    for name in [
        "torch/views.pt",
        "safetensors/types.safetensors",
        "gguf/types.gguf",
        "zt/1.2.3_sparse.zt",
        "numpy/none.npz",
    ] {
        zt(
            &["convert", "--planes", "-o", copy.to_str().unwrap()],
            &fixture(name),
        );
        let run = diff(&fixture(name), &copy, &[]);
        assert!(
            run.status == Some(0) && run.stdout.starts_with("equal: "),
            "{name}: {}",
            run.stdout
        );
    }
}

#[test]
fn each_kind_of_difference_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a.zt", "b.zt"].map(|name| folder.path().join(name));
    // Several chunks long, and the last value differs.
    let mut long = [vec![1f32; 700_001], vec![1f32; 700_001]];
    (long[1][5], long[1][700_000]) = (1.25, -1.0);
    let (big, nan, zero) = (
        [[u64::MAX], [u64::MAX - 1]],
        [[f32::NAN], [1.]],
        [[0f32, f32::NAN], [-0., -f32::NAN]],
    );
    let (narrow, blocks) = (
        [bf16::from_f32(0.5)],
        [[0u8; 68], std::array::from_fn(|at| u8::from(at == 40))],
    );
    for (side, path) in paths.iter().enumerate() {
        let mut model = Checkpoint::new();
        model.add(["left", "right"][side], &[1], &[0u8]);
        model.add("shape", [&[2][..], &[1, 2]][side], &[0u8; 2]);
        model.add("big", &[1], &big[side]);
        model.add("long", &[700_001], &long[side]);
        model.add("nan", &[1], &nan[side]);
        model.add("same", &[2], &zero[side]);
        match side {
            0 => model.add("type", &[1], &[0.75f32]),
            _ => model.add("type", &[1], &narrow),
        }
        let q8 = Format::Ggml(GgmlType::from_name("gguf.q8_0").unwrap());
        model.push(NewTensor::object("blocks", &[64], q8).component("data", &blocks[side]));
        model.save(path).unwrap();
    }
    let run = diff(&paths[0], &paths[1], &[]);
    assert_eq!(run.status, Some(1));
    assert_eq!(
        Vec::from_iter(run.stdout.lines())[2..8],
        [
            "shape: shapes [2] and [1, 2]",
            "big: 1 of 1 value differ, largest difference 1",
            "long: 2 of 700001 values differ, largest difference 2",
            "nan: 1 of 1 value differ, largest difference NaN",
            "type: types f32 and bf16; 1 of 1 value differ, largest difference 0.25",
            "blocks: 1 of 2 blocks differ",
        ]
    );
    let found: Value =
        serde_json::from_str(&diff(&paths[0], &paths[1], &["--json"]).stdout).unwrap();
    assert_eq!(
        ["equal", "equal_tensors", "only_in_a", "only_in_b"].map(|key| found[key].clone()),
        [json!(false), json!(1), json!(["left"]), json!(["right"])]
    );
    assert_eq!(found["changed"]["long"]["largest_difference"], 2.0);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut unread = crate::command(&["diff", paths[0].to_str().unwrap()], &paths[1]);
    assert_eq!(unread.stdout(writer).status().unwrap().code(), Some(1));
}

#[test]
fn metadata_is_listed_and_does_not_count() {
    let folder = tempfile::tempdir().unwrap();
    let [a, b] = [("a.gguf", "old"), ("b.safetensors", "new")].map(|(name, note)| {
        let mut model = Checkpoint::new();
        model.add("t", &[1], &[1f32]);
        model.set_attribute("note", note);
        model
            .save(folder.path().join(name))
            .unwrap()
            .paths
            .remove(0)
    });
    let run = diff(&a, &b, &[]);
    assert_eq!(
        (run.status, &*run.stdout),
        (
            Some(0),
            "metadata note: \"old\" and \"new\"\nequal: 1 tensor\n"
        )
    );
}

#[test]
fn a_model_that_cannot_be_read_gives_no_verdict() {
    let folder = tempfile::tempdir().unwrap();
    for (file, tensor) in CHECKSUMMED {
        for other in [damaged_copy(file, tensor, folder.path()), fixture("absent")] {
            let run = diff(&fixture(file), &other, &[]);
            assert_eq!((run.status, &*run.stdout), (Some(2), ""));
        }
    }
}

#[test]
fn a_tolerance_covers_near_values_and_floating_point_types() {
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, tensor: NewTensor| {
        let saved = Checkpoint::from_iter([tensor]).save(folder.path().join(name));
        saved.unwrap().paths.remove(0)
    };
    let wide = save("a.zt", NewTensor::new("w", &[2], &[100.25f32, 0.125]));
    let narrow = save(
        "b.zt",
        NewTensor::new("w", &[2], &[100., 0.].map(bf16::from_f32)),
    );
    let infinite = save("c.zt", NewTensor::new("w", &[2], &[f32::INFINITY, 0.125]));
    let whole = save("d.zt", NewTensor::new("w", &[2], &[100, 0]));
    for (b, options, status) in [
        (&narrow, &["--atol", "0.25"][..], 0),
        (&narrow, &["--atol", "0.2"], 1),
        (&narrow, &["--rtol", "0.5"], 1),
        (&narrow, &["--atol", "0.125", "--rtol", "2e-3"], 0),
        (&infinite, &["--rtol", "1"], 1),
        (&whole, &["--atol", "1"], 1),
        (&narrow, &["--atol", "nan"], 2),
    ] {
        assert_eq!(diff(&wide, b, options).status, Some(status), "{options:?}");
    }
    assert!(
        diff(&wide, &narrow, &["--atol", "1"])
            .stdout
            .contains("largest difference 0.25")
    );
}
