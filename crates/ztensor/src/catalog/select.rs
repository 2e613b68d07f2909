//! Narrows a model to what lies under one key.

use std::mem;

use hashbrown::HashSet;

use super::{Builder, Catalog, Tree};
use crate::fault::Outcome;
use crate::model::DATA_ROLE;
use crate::{Error, Skipped, State};

/// Pickles join keys with the first. HDF5, Zarr and folders of modules use the second.
const SEPARATORS: [char; 2] = ['.', '/'];
const MAX_LISTED: usize = 12;

impl Builder {
    /// Keeps the entries under `key`, and takes it off their names.
    pub(crate) fn select(&mut self, key: &str) -> Outcome<()> {
        let key = key.strip_suffix(SEPARATORS).unwrap_or(key);
        if key.is_empty() {
            return Ok(());
        }
        if !self.catalog.keys().any(|name| below(key, name).is_some()) {
            let (file, advice) = (self.files.name(0), self.advice(key));
            let message = format!("{file}: no tensor lies under {key:?}; {advice}");
            return Err(Error::InvalidArgument(message).into());
        }
        let Catalog {
            names,
            objects,
            tree,
        } = mem::take(&mut self.catalog);
        self.attributes.remove(State::KEY);
        self.catalog.tree = tree.and_then(|tree| {
            let mut root = part_under(key, tree.root)?;
            root.rename(|name| below(key, name).map(str::to_owned));
            Some(Tree { root, ..tree })
        });
        for (index, object) in objects.into_iter().enumerate() {
            if let Some(name) = below(key, names.at(index)) {
                self.insert(name, object)?;
            }
        }
        self.skipped.retain_mut(|entry| {
            let name = below(key, &entry.name).map(str::to_owned);
            name.map(|name| entry.name = name).is_some()
        });
        Ok(())
    }

    /// Lists the keys at the deepest level that `key` gets right.
    fn advice(&self, key: &str) -> String {
        let mut skipped = self.skipped.iter();
        if let Some(Skipped { name, reason }) = skipped.find(|it| below(key, &it.name).is_some()) {
            return format!("{name:?} is skipped: {reason}");
        }
        let ends = key.rmatch_indices(SEPARATORS).map(|(at, _)| at + 1);
        for start in ends.chain([0]).map(|end| &key[..end]) {
            let mut seen = HashSet::new();
            let keys = self.catalog.keys().filter_map(|name| {
                let next = name.strip_prefix(start)?.split(SEPARATORS).next()?;
                Some(&name[..start.len() + next.len()])
            });
            let mut keys = keys.filter(|&key| seen.insert(key));
            let listed = keys.by_ref().take(MAX_LISTED);
            let listed = Vec::from_iter(listed.map(|key| format!("{key:?}"))).join(", ");
            match keys.count() {
                0 if listed.is_empty() => {}
                0 => return format!("there are tensors under {listed}"),
                more => return format!("there are tensors under {listed} and {more} more"),
            }
        }
        "the model has none".to_owned()
    }
}

/// What is left of a name under `key`. The tensor of that very name is called as a bare one is.
fn below<'n>(key: &str, name: &'n str) -> Option<&'n str> {
    match name.strip_prefix(key)? {
        "" => Some(DATA_ROLE),
        rest => rest.strip_prefix(SEPARATORS),
    }
}

/// What a tree has under `key`. Its own keys may have dots, so that can be several of its entries.
fn part_under(key: &str, mut state: State) -> Option<State> {
    let children = match state.plain_mut() {
        State::Dict(entries) => mem::take(entries),
        State::List(items) | State::Tuple(items) => {
            (0..).map(State::Int).zip(mem::take(items)).collect()
        }
        _ => return None,
    };
    let (mut parts, mut entries) = (Vec::new(), Vec::new());
    for (own, child) in children {
        let own = own.as_key();
        match (own == key, below(key, &own), below(&own, key)) {
            (true, ..) => parts.push(child),
            (_, Some(rest), _) => entries.push((State::Text(rest.to_owned()), child)),
            (_, _, Some(rest)) => parts.extend(part_under(rest, child)),
            _ => {}
        }
    }
    parts.extend((!entries.is_empty()).then_some(State::Dict(entries)));
    parts.into_iter().reduce(|mut all, part| {
        all.merge(part);
        all
    })
}
