//! What a container or an object holds, and under which keys.

use hashbrown::HashSet;

use super::name::Key;
use crate::framing::pickle::{Call, Heap, Id, Made};

/// What remains of an object once its named children are listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rest {
    Nothing,
    /// It may hold tensors that have no name by our rules.
    Unnamed,
}

pub(super) struct Children<'a> {
    heap: &'a Heap,
    pub(super) found: Vec<(Key, Id)>,
    /// Items looked at, whether they were listed or not.
    pub(super) looked_at: u64,
}

impl<'a> Children<'a> {
    pub(super) fn new(heap: &'a Heap) -> Self {
        Self {
            heap,
            found: Vec::new(),
            looked_at: 0,
        }
    }

    /// Lists dict entries, list and tuple items, and what a module's `state_dict` would give.
    pub(super) fn list_named(&mut self, id: Id) -> Rest {
        let heap = self.heap;
        let Some(call) = heap.call(id) else {
            self.items(id);
            return Rest::Nothing;
        };
        let arguments = heap.arguments(call);
        let first = arguments.first().copied().unwrap_or(Id::NONE);
        match (call.made, heap.global(call.callee).unwrap_or_default()) {
            (Made::Dict | Made::List, _) => {
                self.contents(id);
                return if call.state == Id::NONE {
                    Rest::Nothing
                } else {
                    Rest::Unnamed
                };
            }
            (Made::Set, _) | (_, (b"collections", b"deque")) => {}
            (_, (b"collections", b"OrderedDict")) => self.ordered_dict(id, first),
            (_, (b"collections", b"Counter")) => self.contents(first),
            (_, (b"torch.jit._pickle", _)) => self.contents(first),
            (_, (b"torch.return_types", _)) => self.items(first),
            (_, (module, _)) if module.starts_with(b"__torch__") => self.script_module(call.state),
            _ if self.module(call.state) || self.module(first) => {}
            // Before protocol 2, a subclass of dict, list or tuple passes its contents last.
            (_, (b"copy_reg" | b"copyreg", b"_reconstructor")) => {
                self.contents(arguments.last().copied().unwrap_or(Id::NONE));
            }
            (Made::ByNew, _) if call.state == Id::NONE && !arguments.is_empty() => {
                self.items(call.arguments)
            }
            _ => self.contents(id),
        }
        Rest::Unnamed
    }

    /// Lists everything that an object refers to.
    pub(super) fn list_all(&mut self, id: Id) {
        self.items(id);
        for (key, value) in self.heap.entries(id) {
            // As in a state dict, a module's own tables add nothing to a name.
            let is_table = matches!(
                self.heap.text(key),
                Some(b"_parameters" | b"_buffers" | b"_modules")
            );
            self.push(
                if is_table {
                    Key::Transparent
                } else {
                    Key::Object(key)
                },
                value,
            );
            self.push(Key::Label("key"), key);
        }
        if let Some(Call {
            callee,
            arguments,
            state,
            ..
        }) = self.heap.call(id)
        {
            self.push(Key::Transparent, state);
            self.push(Key::Transparent, arguments);
            if self.heap.call(callee).is_some() {
                self.push(Key::Transparent, callee);
            }
        }
    }

    fn push(&mut self, key: Key, value: Id) {
        self.looked_at += 1;
        self.found.push((key, value));
    }

    fn contents(&mut self, id: Id) {
        self.items(id);
        for (key, value) in self.heap.entries(id) {
            self.push(Key::Object(key), value);
        }
    }

    fn items(&mut self, id: Id) {
        for (item, index) in sequence(self.heap, id).zip(0..) {
            self.push(Key::Index(index), item);
        }
    }

    /// Python 2 passes the entries as a list of pairs.
    fn ordered_dict(&mut self, id: Id, pairs: Id) {
        for pair in sequence(self.heap, pairs) {
            let mut pair = sequence(self.heap, pair).chain([Id::NONE; 2]);
            if let (Some(key), Some(value)) = (pair.next(), pair.next()) {
                self.push(Key::Object(key), value);
            }
        }
        self.contents(id);
    }

    /// Returns false unless these are the attributes of a `torch.nn.Module`.
    fn module(&mut self, attributes: Id) -> bool {
        let heap = self.heap;
        let (mut parameters, mut buffers, mut modules, mut transient) =
            (None, None, None, Id::NONE);
        for (key, value) in heap.entries(attributes) {
            self.looked_at += 1;
            match heap.text(key) {
                Some(b"_parameters") => parameters = Some(value),
                Some(b"_buffers") => buffers = Some(value),
                Some(b"_modules") => modules = Some(value),
                Some(b"_non_persistent_buffers_set") => transient = value,
                _ => {}
            }
        }
        let (Some(parameters), Some(buffers), Some(modules)) = (parameters, buffers, modules)
        else {
            return false;
        };
        self.any_dict(parameters);
        let first_buffer = self.found.len();
        self.any_dict(buffers);
        self.remove_named(first_buffer, transient);
        self.any_dict(modules);
        true
    }

    fn any_dict(&mut self, id: Id) {
        self.ordered_dict(id, self.first_argument(id));
    }

    /// Takes the children from `start` on whose names are in `set` off the list.
    fn remove_named(&mut self, start: usize, set: Id) {
        let heap = self.heap;
        // Before protocol 4, a set is a call with a list.
        let members = sequence(heap, set).chain(sequence(heap, self.first_argument(set)));
        let mut text_of = |id| {
            self.looked_at += 1;
            heap.text(id).filter(|text| text.len() <= MAX_BUFFER_NAME)
        };
        let names: HashSet<&[u8]> = members.filter_map(&mut text_of).collect();
        if !names.is_empty() {
            let is_named = |child: &mut (Key, Id)| match child.0 {
                Key::Object(key) => text_of(key).is_some_and(|name| names.contains(name)),
                _ => false,
            };
            self.found.extract_if(start.., is_named).for_each(drop);
        }
    }

    /// TorchScript keeps parameters, buffers and submodules as plain attributes. Its lists, such
    /// as the flat weights of an LSTM, only repeat them.
    fn script_module(&mut self, attributes: Id) {
        let heap = self.heap;
        for (key, value) in heap.entries(attributes) {
            let callee = heap.call(value).and_then(|call| heap.global(call.callee));
            let named = callee.is_some_and(|(module, _)| module != b"torch.jit._pickle");
            self.push(Key::Object(key), if named { value } else { Id::NONE });
        }
    }

    fn first_argument(&self, id: Id) -> Id {
        let first = self
            .heap
            .call(id)
            .and_then(|call| self.heap.arguments(call).first());
        first.copied().unwrap_or(Id::NONE)
    }
}

/// Bounds the hashing that one shared name can cause.
const MAX_BUFFER_NAME: usize = 256;

/// The items of a tuple, a list or a set.
pub(super) fn sequence(heap: &Heap, id: Id) -> impl Iterator<Item = Id> {
    heap.tuple(id)
        .unwrap_or_default()
        .iter()
        .copied()
        .chain(heap.appended(id))
}
