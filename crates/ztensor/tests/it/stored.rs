//! What each release saved, in each form that it has. These files must never be made again.

use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use ztensor::{Checkpoint, FileFormat, Reader, SaveOptions, State, TensorKind};

const RELEASES: [&str; 2] = ["v0.2.0", "v0.3.0"];

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/stored")
        .join(name)
}

#[test]
fn every_saved_format_opens_whole() -> ztensor::Result<()> {
    let forms = [
        ("model.zt", Some("sample"), Some(3)),
        ("model.gguf", Some("sample"), Some(3)),
        ("shards", Some("sample"), Some(3)),
        ("model.safetensors", Some("sample"), None),
        ("model.npz", None, None),
    ];
    let in_release = |release| forms.map(|(name, a, b)| (format!("{release}/{name}"), a, b));
    for (name, architecture, width) in RELEASES.into_iter().flat_map(in_release) {
        let reader = Reader::open(stored(&name))?;
        assert_eq!(reader.keys(), ["steps", "weight"], "{name}");
        assert_eq!(
            reader.read_rows::<f32>("weight", 0..2)?,
            [0., 1., 2., 3., 4., 5.]
        );
        assert_eq!(reader.read_as::<i32>("steps")?, [7, -8]);
        let attribute = |key| reader.attributes().get(key);
        let found = attribute("general.architecture").and_then(|it| it.as_str());
        assert_eq!(found, architecture, "{name}");
        assert_eq!(
            attribute("width").and_then(|it| it.as_u64()),
            width,
            "{name}"
        );
    }
    Ok(())
}

#[test]
fn a_zt_file_remembers_the_types_of_its_gguf_keys() -> ztensor::Result<()> {
    for folder in RELEASES.map(stored) {
        let (reader, mut bytes) = (Reader::open(folder.join("model.zt"))?, Vec::new());
        let options = SaveOptions::new().format(FileFormat::Gguf);
        options.save_to(&Checkpoint::from_reader(&reader), &mut bytes)?;
        assert_eq!(bytes, fs::read(folder.join("model.gguf"))?);
    }
    Ok(())
}

#[test]
fn every_coding_gives_its_values_and_covers_its_manifest() -> ztensor::Result<()> {
    let ramp = Vec::from_iter((0..1024u16).map(f32::from));
    for name in ["sha256", "zstd", "planes"] {
        let mut bytes = fs::read(stored(&format!("v0.3.0/{name}.zt")))?;
        let reader = Reader::new(Cursor::new(bytes.clone()))?;
        assert_eq!(reader.read_as::<f32>("ramp")?, ramp);
        let (_, data) = reader
            .tensors()
            .get("ramp")
            .unwrap()
            .components
            .iter()
            .next()
            .unwrap();
        assert!(data.checksum().is_some(), "{name}");

        let at = bytes.windows(4).rposition(|it| it == b"ramp").unwrap();
        bytes[at] = b'd';
        let error = Reader::new(Cursor::new(bytes)).unwrap_err().to_string();
        assert!(error.contains("manifest does not match"), "{error}");
    }
    Ok(())
}

#[test]
fn a_tied_weight_that_was_stored_once_has_both_names() -> ztensor::Result<()> {
    let reader = Reader::open(stored("v0.3.0/tied.zt"))?;
    for name in ["embed", "head"] {
        assert_eq!(reader.read_as::<f32>(name)?, [0., 1., 2., 3., 4., 5.]);
    }
    Ok(())
}

#[test]
fn a_training_state_keeps_every_kind_of_value() -> ztensor::Result<()> {
    for name in ["state.zt", "state.safetensors", "state_shards"] {
        let reader = Reader::open(stored("v0.3.0").join(name))?;
        let state = reader.state();
        let text = |key| state.get(key).unwrap().to_string();
        assert_eq!(
            text("values"),
            r#"[None, True, 7, 0x400000000000000000, 0.1, -inf, "é", b'\x00', (1,), {2: 3}]"#
        );
        let classes = [
            "set((1,))",
            "deque([1])",
            r#"Counter({"a": 1})"#,
            "defaultdict({})",
            "complex((0.0, 1.0))",
            "torch.Size((2, 3))",
            r#"torch.dtype("bfloat16")"#,
            r#"torch.device(("cpu",))"#,
            "numpy.f32(0.5)",
        ];
        assert_eq!(text("classes"), format!("[{}]", classes.join(", ")));

        let Some(State::Instance(model)) = state.get("model") else {
            panic!("{name}: {state}");
        };
        assert_eq!(model.class, "OrderedDict");
        assert!(model.extra.to_string().contains(r#""version": 1"#));
        let leaf = |key| match model.value.get(key) {
            Some(State::Tensor(tensor)) => tensor,
            other => panic!("{name}: {key} is {other:?}"),
        };
        assert!(leaf("embed").kind == TensorKind::Parameter && leaf("embed").requires_grad);
        assert_eq!(leaf("counts").kind, TensorKind::Numpy);
        assert_eq!(leaf("head").tied_to.as_deref(), Some("model.embed"));
        assert_eq!(leaf("column").view, Some((1, vec![3])));
        assert_eq!(
            reader.read_as::<f32>("model.head")?,
            [0., 1., 2., 3., 4., 5.]
        );
        assert_eq!(reader.read_as::<f32>("model.column")?, [1., 4.]);
    }
    Ok(())
}

#[test]
fn a_training_state_keeps_sparse_tensors_and_says_what_it_lost() -> ztensor::Result<()> {
    let reader = Reader::open(stored("v0.3.0/state_skipped.zt"))?;
    let lost = Vec::from_iter(reader.skipped_state().into_iter().map(|it| it.name));
    assert_eq!(lost, ["args", "code"]);
    let state = reader.state();
    assert!(matches!(state.get("args"), Some(State::Skipped(it)) if it.tensors == ["args.mean"]));
    assert!(
        matches!(state.get("sparse"), Some(State::Tensor(it)) if it.kind == TensorKind::Sparse)
    );
    assert_eq!(reader.read_as::<f32>("args.mean")?, [2.5]);
    assert_eq!(reader.read_component_as::<f32>("sparse", "values")?, [7.]);
    Ok(())
}

#[test]
fn packed_and_complex_values_keep_their_bits() -> ztensor::Result<()> {
    let reader = Reader::open(stored("v0.3.0/types.zt"))?;
    for (name, type_name, len, bytes) in [
        ("i4", "i4", 3, &[0x78, 0x01][..]),
        ("f4", "f4_e2m1", 2, &[0xF1]),
        (
            "complex",
            "complex64",
            1,
            &[0, 0, 0x80, 0x3F, 0, 0, 0, 0x40],
        ),
    ] {
        let object = reader.get(name).unwrap();
        assert_eq!(
            (object.type_name(), &object.shape[..]),
            (type_name, &[len][..])
        );
        assert_eq!(reader.read_data(name)?, bytes);
    }
    Ok(())
}
