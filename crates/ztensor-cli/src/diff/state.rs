//! How the trees of two states differ. Their tensors are compared by name, elsewhere.

use std::collections::HashMap;

use ztensor::{Reader, State};

use crate::state::{brief, container};

pub struct Difference {
    pub path: String,
    /// In words. `None` where a side has nothing.
    pub values: [Option<String>; 2],
}

pub fn differences(readers: &[Reader; 2]) -> Vec<Difference> {
    let mut found = Comparison::default();
    match readers
        .each_ref()
        .map(|it| (!it.is_flat()).then(|| it.state()))
    {
        [Some(a), Some(b)] => found.compare([&a, &b]),
        // A flat model has no containers to compare, but it lacks the other's values.
        [Some(a), None] => found.values_of(&a, 0),
        [None, Some(b)] => found.values_of(&b, 1),
        [None, None] => {}
    }
    found.differences
}

#[derive(Default)]
struct Comparison {
    path: Vec<String>,
    differences: Vec<Difference>,
}

impl Comparison {
    fn compare(&mut self, sides @ [a, b]: [&State; 2]) {
        match sides.map(container) {
            [Some(one), Some(other)] if one == other => self.contents(sides),
            [None, None] if identity(a) == identity(b) => {}
            _ => self.add(sides.map(|side| Some(brief(side)))),
        }
    }

    fn contents(&mut self, sides: [&State; 2]) {
        if let [State::Instance(a), State::Instance(b)] = sides {
            self.within("(attributes)", |it| it.compare([&a.extra, &b.extra]));
        }
        let [a, b] = sides.map(keyed);
        let places = HashMap::<_, _>::from_iter(b.iter().map(|it| &it.0).zip(0..));
        let (mut is_paired, mut order) = (vec![false; b.len()], Vec::new());
        for (identity, key, ours) in &a {
            let Some(&place) = places.get(identity) else {
                self.within(key, |it| it.only(ours, 0));
                continue;
            };
            is_paired[place] = true;
            order.push((place, key));
            self.within(key, |it| it.compare([ours, b[place].2]));
        }
        for ((_, key, theirs), _) in b.iter().zip(is_paired).filter(|it| !it.1) {
            self.within(key, |it| it.only(theirs, 1));
        }
        if let Some([(_, one), (_, other)]) = order.array_windows().find(|[a, b]| a.0 > b.0) {
            let before = |first, second| Some(format!("{first:?} before {second:?}"));
            self.add([before(one, other), before(other, one)]);
        }
    }

    fn only(&mut self, state: &State, side: usize) {
        let mut values = [None, None];
        values[side] = Some(brief(state));
        self.add(values);
    }

    fn values_of(&mut self, state: &State, side: usize) {
        if state.has_only_tensors() {
            return;
        }
        if !matches!(state.plain(), State::Dict(_)) {
            return self.only(state, side);
        }
        for (key, child) in state.children() {
            self.within(&key, |it| it.values_of(child, side));
        }
    }

    fn within(&mut self, key: &str, compare: impl FnOnce(&mut Self)) {
        self.path.push(key.to_owned());
        compare(self);
        self.path.pop();
    }

    fn add(&mut self, values: [Option<String>; 2]) {
        let path = match self.path.is_empty() {
            true => "(top level)".to_owned(),
            false => self.path.join("."),
        };
        self.differences.push(Difference { path, values });
    }
}

/// The children, each with what tells the key `1` from `"1"`, and with the key as a path has it.
fn keyed(state: &State) -> Vec<(String, String, &State)> {
    let children = state.children().enumerate();
    Vec::from_iter(children.map(|(index, (key, child))| match state.plain() {
        State::Dict(entries) => (identity(&entries[index].0), key, child),
        _ => (key.clone(), key, child),
    }))
}

/// Equal for equal values: floats to the bit, and the members of a set in any order.
fn identity(value: &State) -> String {
    match value {
        State::Tensor(tensor) => format!("tensor {}", tensor.name),
        State::Skipped(_) => "skipped".to_owned(),
        State::Instance(set) if set.class == "set" => {
            let mut members = Vec::from_iter(value.children().map(|(_, it)| identity(it)));
            members.sort_unstable();
            format!("set {members:?}")
        }
        _ => value.to_text(),
    }
}
