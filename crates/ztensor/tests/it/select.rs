//! Opening only what lies under one key.

use std::io::Cursor;

use ztensor::{Checkpoint, ReadOptions, Reader, SaveOptions};

use crate::fixture;

fn select(key: &str) -> ztensor::Result<Reader<Cursor<Vec<u8>>>> {
    let names = ["model.a.w", "model.b", "model_ema.b", "group/x", "step"];
    let values = [0u8, 1, 2, 3, 4];
    let mut model = Checkpoint::new();
    for (name, value) in names.into_iter().zip(values.chunks(1)) {
        model.add(name, &[1], value);
    }
    let mut bytes = Vec::new();
    SaveOptions::new().save_to(&model, &mut bytes)?;
    ReadOptions::new()
        .select(key)
        .open_stream(Cursor::new(bytes))
}

#[test]
fn a_key_is_matched_whole_and_taken_off() {
    for (key, names, last) in [
        ("model", &["a.w", "b"][..], 1),
        ("model.", &["a.w", "b"], 1),
        ("model.a", &["w"], 0),
        ("group", &["x"], 3),
        ("step", &["data"], 4),
    ] {
        let reader = select(key).unwrap();
        assert_eq!(reader.keys(), names);
        let name = names.last().unwrap();
        assert_eq!(reader.read_as::<u8>(name).unwrap(), [last]);
    }
}

#[test]
fn a_key_that_matches_nothing_is_told_what_there_is() {
    for (key, there) in [
        ("mod", r#"under "model", "model_ema", "group", "step""#),
        ("model.c.d", r#"under "model.a", "model.b""#),
    ] {
        let error = select(key).unwrap_err().to_string();
        assert!(error.contains(key) && error.ends_with(there), "{error}");
    }
}

#[test]
fn only_the_skipped_entries_under_the_key_are_listed() {
    let open = |key| {
        ReadOptions::new()
            .select(key)
            .open(fixture::path("pickle/nested5.pkl"))
    };
    assert_eq!(open("ordered").unwrap().skipped(), []);
    let error = open("masked").unwrap_err().to_string();
    assert!(error.contains("it is a masked array"), "{error}");
}
