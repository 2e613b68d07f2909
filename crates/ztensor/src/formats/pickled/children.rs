//! What a container or an object holds, and under which keys.

use hashbrown::HashSet;

use super::name::Key;
use super::raw;
use crate::framing::pickle::{Call, Heap, Id, Made};

/// What it was whose named children were listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    /// A plain container, all of whose contents have names.
    Container,
    /// A container or module with more in it, which may hold tensors that have no name.
    Partial,
    /// An object of another class. It may hold such tensors too.
    Object,
}

pub(super) struct Children<'a> {
    pub(super) heap: &'a Heap,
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

    /// Lists entries, items and attributes, or what a module's `state_dict` would give.
    pub(super) fn list_named(&mut self, id: Id) -> Holder {
        let heap = self.heap;
        let Some(call) = heap.call(id) else {
            self.items(id);
            return Holder::Container;
        };
        let first = self.first_argument(id);
        match (call.made, heap.global(call.callee).unwrap_or_default()) {
            (Made::Dict | Made::List, _) => {
                self.contents(id);
                // An optimizer's state has tensors as its keys.
                let is_plain = |key| heap.call(key).is_none() && heap.tuple(key).is_none();
                if call.state == Id::NONE && heap.entries(id).all(|(key, _)| is_plain(key)) {
                    return Holder::Container;
                }
            }
            (Made::Set, _) | (_, (b"builtins" | b"__builtin__", b"set" | b"frozenset")) => {}
            (_, (b"collections", b"OrderedDict")) => self.any_dict(id),
            (_, (b"torch.jit._pickle", _)) => self.contents(first),
            (_, (b"torch.return_types", _)) => self.items(first),
            (_, (module, _)) if module.starts_with(b"__torch__") => self.script_module(call.state),
            (_, (b"torch._dynamo.eval_frame", b"OptimizedModule")) if first != Id::NONE => {
                self.push(Key::Label("_orig_mod"), first)
            }
            _ if self.module(call.state) || self.module(first) => {}
            _ => {
                self.object(id, call);
                return Holder::Object;
            }
        }
        Holder::Partial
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
            if !raw::is_bytes(self.heap, key) {
                self.push(Key::Label("key"), key);
            }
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

    pub(super) fn push(&mut self, key: Key, value: Id) {
        self.looked_at += 1;
        self.found.push((key, value));
    }

    pub(super) fn contents(&mut self, id: Id) {
        self.items(id);
        for (key, value) in self.heap.entries(id) {
            self.push(Key::Object(key), value);
        }
    }

    pub(super) fn items(&mut self, id: Id) {
        for (item, index) in sequence(self.heap, id).zip(0..) {
            self.push(Key::Index(index), item);
        }
    }

    /// Lists entries that are given as a sequence of pairs.
    pub(super) fn pairs(&mut self, pairs: Id) {
        for pair in sequence(self.heap, pairs) {
            let mut pair = sequence(self.heap, pair).chain([Id::NONE; 2]);
            if let (Some(key), Some(value)) = (pair.next(), pair.next()) {
                self.push(Key::Object(key), value);
            }
        }
    }

    /// Returns false unless these are the attributes of a `torch.nn.Module`.
    fn module(&mut self, attributes: Id) -> bool {
        let heap = self.heap;
        let (mut parameters, mut buffers, mut modules, mut transient) =
            (None, None, None, Id::NONE);
        let mut packed = None;
        for (key, value) in heap.entries(attributes) {
            self.looked_at += 1;
            match heap.text(key) {
                Some(b"_parameters") => parameters = Some(value),
                Some(b"_buffers") => buffers = Some(value),
                Some(b"_modules") => modules = Some(value),
                Some(b"_non_persistent_buffers_set") => transient = value,
                Some(b"_packed_params") => packed = Some((key, value)),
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
        // A quantized layer saves its weight and bias from an object with the state `(both, class)`.
        if let Some((key, object)) = packed
            && let Some(&[both, _]) = heap.call(object).and_then(|call| heap.tuple(call.state))
        {
            self.push(Key::Object(key), both);
        }
        true
    }

    /// Python 2 passes the entries of an ordered dict as pairs.
    fn any_dict(&mut self, id: Id) {
        self.pairs(self.first_argument(id));
        self.contents(id);
    }

    /// Takes the children from `start` on whose names are in `set` off the list.
    fn remove_named(&mut self, start: usize, set: Id) {
        let heap = self.heap;
        // Before protocol 4, a set is a call with a list.
        let members = sequence(heap, set).chain(sequence(heap, self.first_argument(set)));
        let mut text_of = |id| {
            self.looked_at += 1;
            heap.text(id).filter(|text| text.len() <= MAX_HASHED_NAME)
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
        // A class of torch's own, such as packed quantized weights.
        if !heap.is(attributes, Made::Dict) {
            return self.attributes(attributes);
        }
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
pub(super) const MAX_HASHED_NAME: usize = 256;

/// The items of a tuple, a list or a set.
pub(super) fn sequence(heap: &Heap, id: Id) -> impl Iterator<Item = Id> {
    heap.tuple(id)
        .unwrap_or_default()
        .iter()
        .copied()
        .chain(heap.appended(id))
}
