//! The tree of a training state: read from pickles, stored, and narrowed.

use std::io::Cursor;

use proptest::prelude::*;
use ztensor::{
    Checkpoint, Error, FileFormat, Instance, Limits, ReadOptions, Reader, SaveOptions, State,
    StateTensor, TensorKind,
};

use crate::fixture;

type InMemory = Reader<Cursor<Vec<u8>>>;

const HOLDERS: [FileFormat; 2] = [FileFormat::Zt, FileFormat::SafeTensors];

fn open(name: &str) -> Reader {
    Reader::open(fixture::path(name)).unwrap()
}

fn bytes(model: &Checkpoint, format: FileFormat) -> ztensor::Result<Cursor<Vec<u8>>> {
    let mut bytes = Vec::new();
    SaveOptions::new()
        .format(format)
        .save_to(model, &mut bytes)?;
    Ok(Cursor::new(bytes))
}

fn copy(model: &Checkpoint, format: FileFormat) -> ztensor::Result<InMemory> {
    Reader::new(bytes(model, format)?)
}

fn leaf<'a>(state: &'a State, keys: &[&str]) -> &'a StateTensor {
    match keys.iter().try_fold(state, |state, key| state.get(key)) {
        Some(State::Tensor(tensor)) => tensor,
        other => panic!("{keys:?} is {other:?}"),
    }
}

/// A safetensors file with no tensors, which our writer would not write if the text is wrong.
fn with_text(text: &str, limits: Limits) -> ztensor::Result<InMemory> {
    let header = serde_json::json!({"__metadata__": {State::KEY: text}}).to_string();
    let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
    ReadOptions::new()
        .limits(limits)
        .open_stream(Cursor::new(file))
}

#[test]
fn a_pickle_gives_its_plain_values_exactly() {
    for name in ["state/values2.pkl", "state/values5.pkl"] {
        let reader = open(name);
        let state = reader.state();
        let shown = |key| state.get(key).unwrap().to_string();
        assert_eq!(
            shown("plain"),
            r#"[None, True, -7, 0x10000000000000000, -0x400000000000000000, 0.1, -0.0, inf, "é", b'\xff', b'']"#
        );
        let long = [
            State::Text("é".repeat(200)),
            State::Bytes((0..=255).chain(0..=255).collect()),
        ];
        assert_eq!(state.get("long"), Some(&State::Tuple(long.into())));
        assert_eq!(
            shown("numpy"),
            "[numpy.f32(0.5), numpy.u64(0x8000000000000000), numpy.bool(True), numpy.complex64((0.0, 1.0))]"
        );
        assert_eq!(
            shown("torch"),
            r#"[torch.Size((2,)), torch.dtype("bfloat16"), torch.device(("cuda", 1))]"#
        );
        assert_eq!(
            shown("others"),
            "[set((3,)), complex((0.0, 2.0)), Counter({30: 1}), deque([1])]"
        );
        assert_eq!(shown("default"), r#"defaultdict({(1, "a"): []})"#);
        assert_eq!(leaf(&state, &["array"]).kind, TensorKind::Numpy);
        assert_eq!(reader.skipped_state(), []);
    }
}

#[test]
fn a_torch_file_gives_its_tree_with_ties_and_lists_its_objects() {
    for name in ["state/training.pt", "state/training_legacy.pt"] {
        let reader = open(name);
        let state = reader.state();
        assert_eq!(
            state.to_string(),
            r#"{"step": 100, "model": OrderedDict({"embed.weight": <tensor>, "head.weight": <tensor>, "column": <tensor>}), "optimizer": {"state": {0: {"m": <tensor>}}, "betas": (0.9, 0.999)}, "scale": <tensor>, "args": <skipped>}"#
        );
        let Some(State::Instance(model)) = state.get("model") else {
            panic!("{state:?}");
        };
        let versions = r#"OrderedDict({"": {"version": 1}})"#;
        assert_eq!(model.extra.to_string(), versions);
        let [head, column] = ["head.weight", "column"].map(|key| leaf(&state, &["model", key]));
        assert_eq!(head.tied_to.as_deref(), Some("model.embed.weight"));
        assert_eq!((&head.view, &column.tied_to), (&None, &head.tied_to));
        assert_eq!(column.view, Some((3, vec![2])));
        let scale = leaf(&state, &["scale"]);
        assert!(scale.kind == TensorKind::Parameter && scale.requires_grad);
        let [args] = &reader.skipped_state()[..] else {
            panic!("{state:?}");
        };
        assert!(args.name == "args" && args.reason.contains("argparse.Namespace"));
    }
}

#[test]
fn a_flax_file_gives_its_plain_values_and_bare_weights_are_flat() {
    let state = open("flax/checkpoint_7").state();
    assert_eq!(
        state.get("plain").unwrap().to_string(),
        "[3, -0.5, None, True, complex((0.0, 1.0)), numpy.f32(2.0), b'ab', {}]"
    );
    assert_eq!(leaf(&state, &["moments", "1", "7"]).name, "moments.1.7");
    assert!(open("flax/sharded").is_flat());
}

#[test]
fn keys_that_join_to_one_name_keep_their_own_tensors() {
    let state = open("pickle/cycle_and_clash.pkl").state();
    assert_eq!(leaf(&state, &["a.b"]).name, "a.b");
    assert_eq!(leaf(&state, &["a", "b"]).name, "a.b#1");
    assert!(matches!(state.get("self"), Some(State::Skipped(_))));
}

#[test]
fn every_fixture_keeps_its_tree_in_a_copy() {
    let opened = fixture::cases().into_iter();
    let opened = opened.filter_map(|(path, _)| Reader::open(path).ok());
    let mut copies = 0;
    for reader in opened.filter(|reader| !reader.is_flat()) {
        let copy = copy(&Checkpoint::from_reader(&reader), FileFormat::Zt).unwrap();
        assert_eq!(copy.state().to_text(), reader.state().to_text());
        copies += 1;
    }
    assert!(copies > 20, "{copies}");
}

#[test]
fn a_flat_state_dict_is_written_without_a_tree() {
    let reader = open("state/flat.pt");
    let state = reader.state();
    assert!(matches!(&state, State::Instance(it) if it.class == "OrderedDict"));
    let tied_to = &leaf(&state, &["head.weight"]).tied_to;
    assert_eq!(tied_to.as_deref(), Some("embed.weight"));
    for format in HOLDERS {
        let copy = copy(&Checkpoint::from_reader(&reader), format).unwrap();
        assert!(copy.is_flat() && !copy.attributes().contains_key(State::KEY));
    }
}

#[test]
fn a_format_without_trees_takes_only_a_part_that_has_only_tensors() {
    let select = |key| {
        let path = fixture::path("state/training.pt");
        ReadOptions::new().select(key).open(path).unwrap()
    };
    for format in [FileFormat::Npz, FileFormat::Gguf] {
        for (key, value) in [("", r#""step""#), ("optimizer", r#""betas.0""#)] {
            let error = copy(&Checkpoint::from_reader(&select(key)), format).unwrap_err();
            assert!(error.to_string().contains(value), "{error}");
        }
        let model = copy(&Checkpoint::from_reader(&select("model")), format).unwrap();
        assert_eq!(model.keys(), ["column", "embed.weight", "head.weight"]);
    }
    let state = select("optimizer").state();
    assert_eq!(leaf(&state, &["state", "0", "m"]).name, "state.0.m");
    assert_eq!(
        select("model.head").state().to_string(),
        r#"{"weight": <tensor>}"#
    );
}

#[test]
fn a_tensor_that_is_stored_once_appears_under_each_tied_name() {
    let mut twin = StateTensor::default();
    (twin.name, twin.tied_to) = ("b.w".into(), Some("a".into()));
    let inner = vec![(State::Text("w".into()), State::Tensor(twin.into()))];
    let mut model = Checkpoint::new();
    model.add("a", &[1], &[7u8]);
    model.add("unnamed", &[1], &[8u8]);
    model.set_state(&State::Dict(vec![
        (State::Text("a".into()), State::tensor("a")),
        (State::Text("b".into()), State::Dict(inner)),
        (State::Text("gone".into()), State::tensor("gone")),
    ]));
    for format in HOLDERS {
        let reader = copy(&model, format).unwrap();
        assert_eq!(
            reader.state().to_string(),
            r#"{"a": <tensor>, "b": {"w": <tensor>}, "gone": <skipped>, "unnamed": <tensor>}"#
        );
        let file = bytes(&model, format).unwrap();
        let part = ReadOptions::new().select("b").open_stream(file).unwrap();
        assert_eq!(part.read_as::<u8>("w").unwrap(), [7]);
    }
}

#[test]
fn the_limits_hold_for_trees() {
    let nested = |depth| (0..depth).fold(State::None, |inner, _| State::List(vec![inner]));
    let limit = |error| match error {
        Error::LimitExceeded { limit, .. } => limit,
        other => panic!("{other}"),
    };
    let mut limits = Limits::default();
    assert_eq!(
        with_text(&nested(128).to_text(), limits).unwrap().state(),
        nested(128)
    );
    let error = with_text(&nested(129).to_text(), limits).unwrap_err();
    assert_eq!(limit(error), "nesting");
    let chain = format!("[1{}]", r#",{"class":"c"},null"#.repeat(100_000));
    assert_eq!(limit(with_text(&chain, limits).unwrap_err()), "nesting");
    let mut model = Checkpoint::new();
    model.set_state(&nested(129));
    assert_eq!(limit(copy(&model, FileFormat::Zt).unwrap_err()), "nesting");

    limits.header_bytes = 10_000;
    let wide = State::List(vec![State::Int(0); 1000]).to_text();
    assert_eq!(limit(with_text(&wide, limits).unwrap_err()), "header_bytes");
}

#[test]
fn a_part_that_is_too_large_for_a_tree_is_skipped() {
    let reader = open("state/vast.pkl");
    let shown = r#"{"shared": <skipped>, "step": 1, "w": <tensor>}"#;
    assert_eq!(reader.state().to_string(), shown);
}

#[test]
fn a_damaged_tree_is_an_error_and_a_later_one_is_skipped() {
    for text in [
        "",
        "[1]",
        "[1,1,1]",
        r#"[1,{"list":99999999999}]"#,
        r#"[1,{"bytes":"abc"}]"#,
        r#"[1,{"code":"x"}]"#,
    ] {
        let error = with_text(text, Limits::default()).unwrap_err().to_string();
        assert!(error.contains(r#""ztensor.state" is damaged"#), "{error}");
    }
    let later = with_text("[2,[]]", Limits::default()).unwrap();
    assert_eq!(later.skipped()[0].name, State::KEY);
}

fn any_tree() -> impl Strategy<Value = State> {
    let bytes = || prop::collection::vec(any::<u8>(), 0..20);
    let key = || {
        prop_oneof![
            any::<i64>().prop_map(State::Int),
            ".{0,6}".prop_map(State::Text)
        ]
    };
    let leaf = prop_oneof![
        key(),
        Just(State::None),
        Just(State::tensor("w")),
        any::<bool>().prop_map(State::Bool),
        any::<u64>().prop_map(|bits| State::Float(f64::from_bits(bits))),
        prop::num::f64::ANY.prop_map(State::Float),
        bytes().prop_map(|bytes| State::int(&bytes)),
        bytes().prop_map(State::Bytes),
    ];
    leaf.prop_recursive(5, 60, 6, move |inner| {
        let items = || prop::collection::vec(inner.clone(), 0..6);
        let dict = || prop::collection::vec((key(), inner.clone()), 0..6).prop_map(State::Dict);
        prop_oneof![
            items().prop_map(State::List),
            items().prop_map(State::Tuple),
            dict(),
            (".{0,6}", dict(), prop::bool::ANY).prop_map(|(class, value, extra)| {
                let extra = State::Bool(extra);
                State::Instance(Box::new(Instance {
                    class,
                    value,
                    extra,
                }))
            }),
        ]
    })
}

/// A NaN is not equal to itself, and a zero is equal to its negative.
fn floats(state: &State) -> Vec<u64> {
    match state {
        State::Float(float) => vec![float.to_bits()],
        _ => state.children().flat_map(|(_, it)| floats(it)).collect(),
    }
}

proptest! {
    #[test]
    fn any_tree_comes_back_from_both_formats(tree in any_tree()) {
        let state = State::Tuple(vec![State::tensor("w"), tree]);
        let mut model = Checkpoint::new();
        model.add("w", &[1], &[1u8]);
        model.set_state(&state);
        for format in HOLDERS {
            let found = copy(&model, format).unwrap().state();
            prop_assert_eq!(format!("{found:?}"), format!("{state:?}"));
            prop_assert_eq!(floats(&found), floats(&state));
        }
    }
}
