use crate::{assert_tensors, command, fixture, hashed_info, zt};

#[test]
fn json_describes_tensors_as_their_own_libraries_do() {
    for name in [
        "torch/views.pt",
        "zt/1.2.3_sparse.zt",
        "safetensors/odd.safetensors",
        "numpy/none.npz",
    ] {
        assert_tensors(&hashed_info(&fixture(name)), name);
    }
}

#[test]
fn the_table_shows_tensors_and_skipped_entries() {
    let run = zt(&["info"], &fixture("torch/unreadable.pt"));
    let lines = Vec::from_iter(run.stdout.lines());
    assert!(
        lines[0].ends_with("unreadable.pt: torch, 1 tensor (3 skipped), 4 B"),
        "{lines:?}"
    );
    assert_eq!(
        lines[2..4],
        [
            "NAME   TYPE  SHAPE  SIZE  STORAGE",
            "dense  f16   [2]     4 B  raw"
        ]
    );
    assert_eq!(
        lines[5..7],
        ["Skipped", "  nested: it is a nested torch tensor"]
    );
}

#[test]
fn text_from_files_cannot_steer_the_terminal() {
    const HOSTILE: &str = "a\x1B[2J\r\u{9B}\u{202E}b";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.zt");
    let mut writer = ztensor::WriteOptions::new()
        .sync(false)
        .create(&path)
        .unwrap();
    writer.add(HOSTILE, &[1], &[1u8]).unwrap();
    writer.set_attribute(HOSTILE, HOSTILE).unwrap();
    writer.finish().unwrap();

    let table = zt(&["info"], &path).stdout;
    assert!(table.contains(r"a\u{1b}[2J\r\u{9b}\u{202e}b"), "{table}");
    let error = zt(&["info"], &folder.path().join(HOSTILE)).stderr;
    for output in [table, error, zt(&["info", "--json"], &path).stdout] {
        assert!(
            output.contains("[2J") && !output.contains(['\x1B', '\r', '\u{9B}', '\u{202E}']),
            "{output:?}"
        );
    }
    assert_eq!(hashed_info(&path)["attributes"][HOSTILE], HOSTILE);
}

#[test]
fn wide_letters_keep_the_columns_in_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.zt");
    let mut writer = ztensor::Writer::create(&path).unwrap();
    writer.add("权重表", &[1], &[1u8]).unwrap();
    writer.finish().unwrap();
    let table = zt(&["info"], &path).stdout;
    assert!(table.contains("\nNAME    TYPE") && table.contains("\n权重表  u8"));
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(&["info"], &fixture("torch/views.pt"))
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn an_unreadable_file_exits_1_and_bad_usage_exits_2() {
    let path = fixture("torch/views.pt");
    let limited = zt(&["info", "--limit", "rank=1"], &path);
    assert_eq!(limited.status, Some(1));
    assert!(limited.stderr.contains("views.pt") && limited.stderr.contains("--limit rank="));
    assert_eq!(zt(&["info", "--limit", "rank=2"], &path).status, Some(0));
    assert_eq!(zt(&["info"], &fixture("absent")).status, Some(1));
    for usage in [
        &["info", "--limit", "size=1"][..],
        &["convert"],
        &["convert", "-o", "unused.zt", "--zstd", "23"],
        &["convert", "-o", "unused.zt", "--zstd", "3", "--planes"],
    ] {
        assert_eq!(zt(usage, &path).status, Some(2), "{usage:?}");
    }
}

#[test]
fn a_model_without_tensors_gets_a_warning_that_says_why() {
    for (name, words) in [
        ("onnx/no_weights.onnx", "neither initializers nor Constant"),
        ("gguf/metadata.gguf", "only metadata"),
        ("hdf5/unread_filters.h5", "all 4 entries were skipped"),
        ("safetensors/none.safetensors", "saved with none"),
    ] {
        for command in ["info", "verify"] {
            let run = zt(&[command], &fixture(name));
            assert_eq!(run.status, Some(0));
            let says = |words| run.stderr.contains(words);
            assert!(says("has no tensors") && says(words), "{}", run.stderr);
        }
    }
    assert_eq!(zt(&["info"], &fixture("gguf/types.gguf")).stderr, "");
}

#[test]
fn parameters_and_bytes_are_summed_by_type() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.zt");
    let mut model = ztensor::Checkpoint::new();
    model.add("a", &[3], &[0u8; 3]);
    model.add("b", &[2, 500], &[0f32; 1000]);
    model.add("c", &[24], &[0f32; 24]);
    model.save(&path).unwrap();
    let table = "TYPE   TENSORS  PARAMETERS      SIZE\n\
                 f32          2       1,024  4.00 KiB\n\
                 u8           1           3       3 B\n\
                 total        3       1,027  4.00 KiB\n";
    assert!(zt(&["info"], &path).stdout.ends_with(table));
    assert_eq!(
        hashed_info(&path)["types"]["f32"],
        serde_json::json!({"tensors": 2, "parameters": 1024, "bytes": 4096})
    );
}
