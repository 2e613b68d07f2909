//! The children of an object of any class: its items, its keys and its attributes.

use hashbrown::HashSet;

use super::children::{Children, MAX_HASHED_NAME, sequence};
use super::kind::{self, Kind};
use super::name::Key;
use crate::framing::pickle::{Call, Id, Made};

/// Container classes, each with the attribute in which it keeps its contents.
const CONTENTS: &[(&[u8], &[u8])] = &[
    (b"UserDict", b"data"),
    (b"IterableUserDict", b"data"),
    (b"UserList", b"data"),
    (b"FrozenDict", b"_dict"),
];

impl Children<'_> {
    pub(super) fn object(&mut self, id: Id, call: Call) {
        let heap = self.heap;
        let start = self.found.len();
        let (module, class) = heap.global(call.callee).unwrap_or_default();
        self.contents(id);
        // Where there is a state or there are items, the arguments only repeat them.
        let is_bare = call.state == Id::NONE && self.found.len() == start;
        match (module, class) {
            // A bound method is not part of its object's data.
            (b"builtins" | b"__builtin__", b"getattr") => {}
            // Before protocol 2, a subclass of dict, list or tuple passes its contents last.
            (b"copy_reg" | b"copyreg", b"_reconstructor") => {
                self.contents(heap.arguments(call).last().copied().unwrap_or(Id::NONE));
            }
            // A named tuple.
            _ if call.made == Made::ByNew && is_bare => self.items(call.arguments),
            _ => self.constructor_arguments(call, is_bare),
        }
        let first_attribute = self.found.len();
        self.attributes(call.state);
        for (key, _) in &mut self.found[first_attribute..] {
            // pydantic wraps the attributes once more.
            let name = key.text(heap).unwrap_or_default();
            if name == b"__dict__" || CONTENTS.contains(&(class, name)) {
                *key = Key::Transparent;
            }
        }
        self.remove_repeats(start, first_attribute);
    }

    /// Lists what `__getstate__` gave.
    pub(super) fn attributes(&mut self, state: Id) {
        let heap = self.heap;
        let is_table = |id| id == Id::NONE || heap.is(id, Made::Dict);
        match heap.tuple(state) {
            // The second holds the slots.
            Some(&[dict, slots]) if is_table(dict) && is_table(slots) => {
                self.contents(dict);
                self.contents(slots);
            }
            _ if is_table(state) => self.contents(state),
            _ => self.push(Key::Transparent, state),
        }
    }

    /// A mapping class is made from a dict or from pairs, and a sequence class from a list.
    fn constructor_arguments(&mut self, call: Call, is_bare: bool) {
        let heap = self.heap;
        let arguments = heap.arguments(call).iter().copied();
        self.looked_at += arguments.len() as u64;
        let mut holders = arguments.filter(|&id| !matches!(kind::of(heap, id), Kind::Plain));
        let is_entry = |id| matches!(heap.tuple(id), Some(&[key, _]) if heap.text(key).is_some());
        match (holders.next(), holders.next()) {
            (Some(only), None) if heap.entries(only).next().is_some() => self.contents(only),
            _ if !is_bare => {}
            (Some(only), None) if sequence(heap, only).next().is_some() => {
                if sequence(heap, only).all(is_entry) {
                    self.pairs(only);
                } else {
                    self.items(only);
                }
            }
            _ => self.items(call.arguments),
        }
    }

    /// A dict whose keys are also its attributes is pickled with both.
    fn remove_repeats(&mut self, start: usize, first_attribute: usize) {
        if first_attribute == start || first_attribute == self.found.len() {
            return;
        }
        let heap = self.heap;
        let identity = |&(key, value): &(Key, Id)| {
            let name = key.text(heap).filter(|name| name.len() <= MAX_HASHED_NAME);
            Some((name?, value))
        };
        let entries = &self.found[start..first_attribute];
        let entries: HashSet<_> = entries.iter().filter_map(identity).collect();
        let repeats = |child: &mut _| identity(child).is_some_and(|it| entries.contains(&it));
        self.found
            .extract_if(first_attribute.., repeats)
            .for_each(drop);
    }

    /// Lists the elements of a numpy array of objects.
    pub(super) fn elements(&mut self, shape: Id, items: Id) {
        let is_scalar = self.heap.tuple(shape).is_none_or(<[Id]>::is_empty);
        for (item, index) in sequence(self.heap, items).zip(0..) {
            let key = if is_scalar {
                Key::Transparent
            } else {
                Key::Element { shape, index }
            };
            self.push(key, item);
        }
    }
}
