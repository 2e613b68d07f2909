//! The tree of a training state, as `zt info` and `zt diff` show it.

use serde_json::{Value as Json, json};
use ztensor::{Reader, Skipped, State};

use crate::terminal::count;

const MAX_VALUE: usize = 100;
/// The outline goes so deep, and lists so many children of each container.
const OUTLINE_DEPTH: usize = 2;
const OUTLINE_WIDTH: usize = 20;

/// The entries that are no tensors, and the objects that are not in the tree.
pub fn all_skipped(reader: &Reader) -> Vec<Skipped> {
    [reader.skipped(), &reader.skipped_state()].concat()
}

/// What a container is called. A `torch.Size` or a set is one value.
pub fn container(state: &State) -> Option<&str> {
    match state {
        State::List(_) => Some("list"),
        State::Tuple(_) => Some("tuple"),
        State::Dict(_) => Some("dict"),
        State::Instance(it) if matches!(it.value, State::Dict(_) | State::List(_)) => {
            Some(&it.class)
        }
        _ => None,
    }
}

/// A short value as Python prints it, and a large container by its size.
pub fn brief(state: &State) -> String {
    let text = state.to_string();
    match (
        container(state),
        tensor_count(state),
        text.char_indices().nth(MAX_VALUE),
    ) {
        (None, _, None) | (Some(_), 0, None) => text,
        (None, _, Some((cut, _))) => format!("{}...", &text[..cut]),
        (Some(class), 0, _) => format!("{class} of {}", state.children().count()),
        (Some(class), tensors, _) => {
            let (len, tensors) = (state.children().count(), count(tensors, "tensor"));
            format!("{class} of {len}, with {tensors}")
        }
    }
}

fn tensor_count(state: &State) -> u64 {
    match state {
        State::Tensor(_) => 1,
        _ => state.children().map(|(_, it)| tensor_count(it)).sum(),
    }
}

/// Paths near the root, each with what it holds.
pub fn outline(state: &State) -> Vec<(String, String)> {
    fn add(state: &State, prefix: &str, depth: usize, lines: &mut Vec<(String, String)>) {
        let mut children = state.children();
        for (key, child) in children.by_ref().take(OUTLINE_WIDTH) {
            let (path, text) = (format!("{prefix}{key}"), brief(child));
            let is_dict = matches!(child.plain(), State::Dict(_)) && !child.has_only_tensors();
            if is_dict && depth < OUTLINE_DEPTH && text != child.to_string() {
                add(child, &format!("{path}."), depth + 1, lines);
            } else {
                lines.push((path, text));
            }
        }
        if let more @ 1.. = children.count() {
            lines.push((format!("{prefix}..."), format!("{more} more")));
        }
    }
    let mut lines = Vec::new();
    match container(state) {
        Some(_) => add(state, "", 1, &mut lines),
        None => lines.push(("(top level)".to_owned(), brief(state))),
    }
    lines
}

/// For reading: classes are left out, and what JSON cannot hold becomes text.
pub fn json(state: &State) -> Json {
    match state.plain() {
        State::None => Json::Null,
        State::Bool(flag) => (*flag).into(),
        State::Int(int) => (*int).into(),
        State::Float(float) if float.is_finite() => (*float).into(),
        State::Text(text) => text.as_str().into(),
        State::List(items) | State::Tuple(items) => items.iter().map(json).collect(),
        State::Dict(_) => state.children().map(|(key, it)| (key, json(it))).collect(),
        State::Tensor(tensor) => json!({"tensor": tensor.name}),
        other => other.to_string().into(),
    }
}
