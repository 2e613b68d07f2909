//! The tree of a pickle: its containers and plain values, around the tensors that the walk found.

use std::collections::VecDeque;
use std::ops::Range;

use hashbrown::HashMap;

use super::children::sequence;
use super::kind::{self, Kind, Leaf};
use super::{Document, ndarray};
use crate::catalog::{Builder, Catalog, Tree};
use crate::fault::{Cause, Fault, Outcome};
use crate::framing::pickle::{Encoding, Heap, Id, Made, Node, Text};
use crate::framing::zip::Packing;
use crate::limits::{Limit, Limits};
use crate::{State, StateTensor, TensorKind};

/// Shared containers multiply in a tree. It may take this much, and this many times the pickle.
const FREE_BYTES: u64 = 64 << 20;
const FREE_EXPANSION: u64 = 64;

/// An object that the walk met in the tree's containers, and how many tensors came before it.
pub(super) type Visit = (Id, usize);

/// A container that the tree keeps. The walk names what is in it by its keys or indices.
pub(super) enum Container {
    Tuple,
    List,
    Dict,
    /// A dict of this class, whose entries may also be in its first argument.
    Mapping(&'static str),
    Deque,
    /// A numpy array of no dimensions, which stands for this object.
    Boxed(Id),
}

impl Container {
    pub(super) fn of(heap: &Heap, id: Id) -> Option<Self> {
        let Some(call) = heap.call(id) else {
            return heap.tuple(id).map(|_| Self::Tuple);
        };
        Some(match (call.made, heap.global(call.callee)) {
            (Made::Dict, _) => Self::Dict,
            (Made::List, _) => Self::List,
            (_, Some((b"collections", b"OrderedDict"))) => Self::Mapping("OrderedDict"),
            (_, Some((b"collections", b"Counter"))) => Self::Mapping("Counter"),
            (_, Some((b"collections", b"deque"))) => Self::Deque,
            (_, Some((b"collections", b"defaultdict"))) => {
                factory(heap, heap.arguments(call))?;
                Self::Mapping("defaultdict")
            }
            _ => match kind::of(heap, id) {
                Kind::Objects { shape, items } if heap.tuple(shape)?.is_empty() => {
                    Self::Boxed(sequence(heap, items).next()?)
                }
                _ => return None,
            },
        })
    }
}

/// The built-in type that makes the values of a `defaultdict`. Any other is code.
fn factory(heap: &Heap, arguments: &[Id]) -> Option<State> {
    let Some(&factory) = arguments.first().filter(|&&it| it != Id::NONE) else {
        return Some(State::None);
    };
    let name = match heap.global(factory)? {
        (b"builtins" | b"__builtin__", b"long") => b"int",
        (b"builtins" | b"__builtin__", name) => name,
        _ => return None,
    };
    let mut known = ["dict", "list", "set", "int", "float"].into_iter();
    let name = known.find(|it| it.as_bytes() == name)?;
    Some(State::Text(name.to_owned()))
}

/// `is_whole` allows the short form of a flat dict, for which every tensor has to be in it.
pub(super) fn tree(
    document: &Document,
    root: Id,
    visits: &[Visit],
    is_whole: bool,
    builder: &Builder,
) -> Outcome<Tree> {
    let (heap, catalog) = (document.heap, &builder.catalog);
    let ends = visits.iter().skip(1).map(|visit| visit.1);
    let visits = (visits.iter().zip(ends.chain([catalog.len()])))
        .map(|(&(id, start), end)| (id, start..end));
    let flat = is_whole.then(|| flat_kind(heap, root, visits.clone(), catalog));
    let mut tree = TreeBuilder {
        document,
        catalog,
        limits: &builder.limits,
        tensors: HashMap::new(),
        path: Vec::new(),
        memory: 0,
        allowed: FREE_BYTES + FREE_EXPANSION * heap.byte_len() + document.source.len,
        inflated: None,
    };
    if let Some(others) = flat.flatten() {
        tree.path.push(root);
        let root = tree.with_class(root, State::Dict(Vec::new()))?;
        return Ok(Tree {
            others,
            ..root.into()
        });
    }
    for (id, tensors) in visits.filter(|(_, tensors)| !tensors.is_empty()) {
        tree.tensors.entry(id).or_default().push_back(tensors);
    }
    Ok(tree.node(root, true)?.into())
}

/// The one kind of all values, if the root is a dict of tensors that are named by their keys.
fn flat_kind(
    heap: &Heap,
    root: Id,
    mut visits: impl Iterator<Item = (Id, Range<usize>)>,
    catalog: &Catalog,
) -> Option<TensorKind> {
    let (Container::Dict | Container::Mapping("OrderedDict")) = Container::of(heap, root)? else {
        return None;
    };
    let mut common = None;
    for (key, value) in heap.entries(root) {
        let (_, tensors) = visits
            .next()
            .filter(|it| it.0 == value && it.1.len() == 1)?;
        let (kind, false) = tensor_kind(heap, value)? else {
            return None;
        };
        let name = catalog.at(tensors.start).0;
        if *common.get_or_insert(kind) != kind || heap.text(key)? != name.as_bytes() {
            return None;
        }
    }
    common
}

/// Also whether it requires a gradient.
fn tensor_kind(heap: &Heap, id: Id) -> Option<(TensorKind, bool)> {
    let is_set = |tuple, at: usize| heap.tuple(tuple).and_then(|it| it.get(at)) == Some(&Id::TRUE);
    Some(match kind::of(heap, id) {
        Kind::Leaf(Leaf::Tensor { arguments, .. }, _) => (TensorKind::Torch, is_set(arguments, 4)),
        Kind::Leaf(Leaf::Distributed(_), _) => (TensorKind::Torch, false),
        Kind::Leaf(Leaf::Sparse(_), _) => (TensorKind::Sparse, false),
        Kind::Leaf(Leaf::Array(_) | Leaf::BufferArray(_) | Leaf::JoblibArray(_), _) => {
            (TensorKind::Numpy, false)
        }
        Kind::Wrapper { .. } => {
            let call = heap.call(id)?;
            match heap.global(call.callee)?.1 {
                b"_rebuild_parameter" | b"_rebuild_parameter_with_state" | b"Parameter" => {
                    (TensorKind::Parameter, is_set(call.arguments, 1))
                }
                _ => (TensorKind::Torch, false),
            }
        }
        _ => return None,
    })
}

struct TreeBuilder<'a> {
    document: &'a Document<'a>,
    catalog: &'a Catalog,
    limits: &'a Limits,
    /// The tensors that each visit to an object added to the catalog.
    tensors: HashMap<Id, VecDeque<Range<usize>>>,
    path: Vec<Id>,
    memory: u64,
    allowed: u64,
    /// All of a pickle that is compressed, once a long string of it was needed.
    inflated: Option<Vec<u8>>,
}

impl TreeBuilder<'_> {
    /// A part past a limit is skipped, since the tensors can be read without it. Keys and the
    /// contents of a value are not `named`: the walk has not been there.
    fn node(&mut self, id: Id, named: bool) -> Outcome<State> {
        let (depth, memory) = (self.path.len(), self.memory);
        let built = self.build(id, named);
        self.path.truncate(depth);
        built.or_else(|fault| match fault.cause() {
            // Only near the root, or every item of a huge list would become an entry.
            Cause::Limit { .. } | Cause::Unsupported(_) if depth <= 1 && named => {
                // Halving what is left bounds the time that all failures take together.
                (self.memory, self.allowed) = (memory, memory.midpoint(self.allowed));
                Ok(State::skipped(fault, Vec::new()))
            }
            _ => Err(fault),
        })
    }

    fn spend(&mut self, bytes: u64) -> Outcome<()> {
        self.limits
            .check(Limit::HeaderBytes, self.memory.saturating_add(bytes))?;
        self.memory += bytes;
        if self.memory > self.allowed {
            return Err(Fault::unsupported(
                "its containers are shared so often that it is too large to write out",
            ));
        }
        Ok(())
    }

    fn build(&mut self, id: Id, named: bool) -> Outcome<State> {
        self.spend(size_of::<State>() as u64)?;
        let heap = self.document.heap;
        let Some(container) = Container::of(heap, id) else {
            let tensors = self.tensors.get_mut(&id).filter(|_| named);
            return match tensors.and_then(VecDeque::pop_front) {
                Some(tensors) => Ok(self.with_tensors(id, tensors)),
                None => Ok(self.value(id)?.unwrap_or_else(|| object(heap, id, vec![]))),
            };
        };
        if self.path.contains(&id) {
            return Ok(State::skipped("it contains itself", Vec::new()));
        }
        self.enter(id)?;
        let first = first_argument(heap, id);
        let contents = match container {
            Container::Boxed(inner) => return self.node(inner, named),
            Container::Tuple => State::Tuple(self.items(sequence(heap, id), named)?),
            Container::List | Container::Deque => {
                State::List(self.items(sequence(heap, first).chain(sequence(heap, id)), named)?)
            }
            Container::Dict | Container::Mapping(_) => {
                // Python 2 passes the entries of an ordered dict as pairs.
                let pairs = sequence(heap, first).filter_map(|pair| {
                    let mut pair = sequence(heap, pair);
                    pair.next().zip(pair.next())
                });
                let entries = pairs.chain(heap.entries(first)).chain(heap.entries(id));
                let entries = entries.map(|(key, value)| self.entry(key, value, named));
                State::Dict(entries.collect::<Outcome<_>>()?)
            }
        };
        self.with_class(id, contents)
    }

    fn enter(&mut self, id: Id) -> Outcome<()> {
        self.path.push(id);
        self.limits.check(Limit::Nesting, self.path.len() as u64)
    }

    fn items(&mut self, items: impl Iterator<Item = Id>, named: bool) -> Outcome<Vec<State>> {
        items.map(|item| self.node(item, named)).collect()
    }

    fn entry(&mut self, key: Id, value: Id, named: bool) -> Outcome<(State, State)> {
        let (name, mut value) = (self.node(key, false)?, self.node(value, named)?);
        if is_hashable(&name) {
            return Ok((name, value));
        }
        let mut tensors = Vec::new();
        value.for_each_leaf(&mut |leaf| match leaf {
            State::Tensor(tensor) => tensors.push(tensor.name.clone()),
            State::Skipped(skipped) => tensors.append(&mut skipped.tensors),
            _ => {}
        });
        let name = State::Text(super::name::of_key(self.document.heap, key));
        let reason = "its key is an object that only its own code can rebuild";
        Ok((name, State::skipped(reason, tensors)))
    }

    fn with_class(&mut self, id: Id, contents: State) -> Outcome<State> {
        let heap = self.document.heap;
        let (arguments, state) = heap.call(id).map_or((&[][..], Id::NONE), |call| {
            (heap.arguments(call), call.state)
        });
        let (class, extra) = match Container::of(heap, id) {
            Some(Container::Mapping(class @ "defaultdict")) => {
                (class, factory(heap, arguments).unwrap_or_default())
            }
            // The versions of the modules, by which `load_state_dict` goes.
            Some(Container::Mapping(class)) => {
                let [metadata] = heap.fields(state, ["_metadata"]);
                (class, self.node(metadata, false).unwrap_or_default())
            }
            Some(Container::Deque) => {
                let max_len = arguments.get(1).copied().unwrap_or(Id::NONE);
                ("deque", self.node(max_len, false)?)
            }
            _ => return Ok(contents),
        };
        Ok(State::instance(class, contents, extra))
    }

    fn with_tensors(&self, id: Id, tensors: Range<usize>) -> State {
        let heap = self.document.heap;
        let mut names = Vec::from_iter(tensors.map(|at| self.catalog.at(at).0.to_owned()));
        match (tensor_kind(heap, id), &mut names[..]) {
            (Some((kind, requires_grad)), [name]) => State::Tensor(Box::new(StateTensor {
                name: std::mem::take(name),
                kind,
                requires_grad,
                ..StateTensor::default()
            })),
            _ => object(heap, id, names),
        }
    }

    /// `None` for what only code could rebuild.
    fn value(&mut self, id: Id) -> Outcome<Option<State>> {
        let heap = self.document.heap;
        Ok(Some(match heap.node(id) {
            Node::None => State::None,
            Node::Bool(flag) => State::Bool(flag),
            Node::Int(int) => State::Int(int),
            Node::BigInt(bytes) => State::int(&self.read(bytes, ndarray::bytes(heap, bytes)?)?),
            Node::Float(float) => State::Float(float),
            Node::Text(text) => {
                let bytes = self.read(id, text)?;
                match (text.encoding, String::from_utf8(bytes)) {
                    (Encoding::Bytes, Ok(text)) => State::Bytes(text.into_bytes()),
                    (Encoding::Bytes | Encoding::Python2, Err(it)) => State::Bytes(it.into_bytes()),
                    (Encoding::Escaped, Ok(text)) if text.contains('\\') || !text.is_ascii() => {
                        State::skipped("it is escaped text of pickle protocol 0", Vec::new())
                    }
                    (_, Ok(text)) => State::Text(text),
                    (_, Err(_)) => State::skipped("it is text that is not UTF-8", Vec::new()),
                }
            }
            Node::Global { .. } => match heap.global(id) {
                Some((b"torch", name)) if super::tensor::named_type(heap, id).is_ok() => {
                    let name = State::Text(String::from_utf8_lossy(name).into());
                    State::instance("torch.dtype", name, State::None)
                }
                _ => return Ok(None),
            },
            Node::Call(_) => return self.made_by_call(id),
            _ => return Ok(None),
        }))
    }

    fn made_by_call(&mut self, id: Id) -> Outcome<Option<State>> {
        let heap = self.document.heap;
        if let Ok(text) = ndarray::bytes(heap, id) {
            let mut bytes = self.read(ndarray::unwrap_bytes(heap, id), text)?;
            if text.encoding == Encoding::Utf8 {
                let text = String::from_utf8_lossy(&bytes);
                bytes = text.chars().map(|latin1| latin1 as u8).collect();
            }
            return Ok(Some(State::Bytes(bytes)));
        }
        let Some(call) = heap.call(id) else {
            return Ok(None);
        };
        let (arguments, first) = (heap.arguments(call), first_argument(heap, id));
        let members = sequence(heap, first).chain(sequence(heap, id));
        let (class, items) = match (call.made, heap.global(call.callee).unwrap_or_default()) {
            (Made::Set, _) | (_, (b"builtins" | b"__builtin__", b"set" | b"frozenset")) => {
                ("set", Vec::from_iter(members))
            }
            (_, (b"torch", b"Size")) => ("torch.Size", members.collect()),
            (_, (b"torch", b"device")) => ("torch.device", arguments.to_vec()),
            (_, (b"builtins" | b"__builtin__", b"complex")) => ("complex", arguments.to_vec()),
            (_, (b"torch.torch_version", b"TorchVersion")) if heap.call(first).is_none() => {
                return self.value(first);
            }
            _ => return Ok(numpy_scalar(heap, id)),
        };
        self.enter(id)?;
        let items = State::Tuple(self.items(items.into_iter(), false)?);
        Ok(is_hashable(&items).then(|| State::instance(class, items, State::None)))
    }

    /// The heap holds only the short strings.
    fn read(&mut self, id: Id, text: Text) -> Outcome<Vec<u8>> {
        let Document {
            input,
            heap,
            source,
            ..
        } = *self.document;
        self.spend(text.len)?;
        if let Some(short) = heap.text(id).or((text.len == 0).then_some(&[])) {
            return Ok(short.to_vec());
        }
        if source.packing == Packing::Stored {
            let stored = source.stored_bytes(input)?;
            return Ok(stored.read(text.offset, text.len, "a string")?.to_vec());
        }
        let whole = match &mut self.inflated {
            Some(whole) => whole,
            none => none.insert(source.read(input, self.limits)?),
        };
        let bytes = whole.get(text.offset as usize..(text.offset + text.len) as usize);
        Ok(bytes.ok_or_else(|| Fault::truncated("a string"))?.to_vec())
    }
}

fn first_argument(heap: &Heap, id: Id) -> Id {
    let first = heap.call(id).and_then(|call| heap.arguments(call).first());
    first.copied().unwrap_or(Id::NONE)
}

fn is_hashable(key: &State) -> bool {
    match key {
        State::Instance(instance) => instance.class != "set" && is_hashable(&instance.value),
        State::Tuple(items) => items.iter().all(is_hashable),
        State::List(_) | State::Dict(_) | State::Tensor(_) | State::Skipped(_) => false,
        _ => true,
    }
}

fn object(heap: &Heap, id: Id, tensors: Vec<String>) -> State {
    let named = |(module, name): (&[u8], &[u8])| {
        format!("{}.{}", module.escape_ascii(), name.escape_ascii())
    };
    let maker = heap.call(id).and_then(|call| heap.global(call.callee));
    let what = match (kind::of(heap, id), heap.global(id), maker) {
        (Kind::Leaf(..) | Kind::Wrapper { .. }, ..) if tensors.is_empty() => {
            return State::skipped("it is a tensor or an array that cannot be read", tensors);
        }
        (_, Some(code), _) => format!("the class or function {}", named(code)),
        (_, _, Some(maker)) => format!("an object of {}", named(maker)),
        _ => "an object".to_owned(),
    };
    let kept = match tensors.is_empty() {
        true => "",
        false => "; its tensors are kept",
    };
    let reason = format_args!("it is {what}, which only its own code can rebuild{kept}");
    State::skipped(reason, tensors)
}

fn numpy_scalar(heap: &Heap, id: Id) -> Option<State> {
    let (element, bytes) = ndarray::scalar(heap, id)?;
    crate::formats::scalar::numpy_scalar(element, &bytes)
}
