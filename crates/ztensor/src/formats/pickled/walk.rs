//! Finds every tensor in a pickle, and adds it to the catalog or lists it as skipped.
//!
//! The first pass follows what gives tensors their names, and may reach an object by many paths.
//! The second goes once through everything else, so that no tensor is lost without a word.

use super::children::{Children, Holder};
use super::kind::{self, Kind, Leaf};
use super::name::{self, Key};
use super::state::{self, Container, Visit};
use super::{Document, distributed, quantized, raw, sparse};
use crate::catalog::{Builder, Tree};
use crate::fault::Outcome;
use crate::framing::pickle::{Id, Made};
use crate::limits::Limit;

const UNNAMED: &str = "it has no name: it is not a key, an item or an attribute of a plain \
    object, or its module's state dict leaves it out";
/// Starts the name of what a call puts into another object, such as a function's closure.
const SET_BY_CODE: &str = "(set by code)";
/// Objects that refer to each other can be reached by more paths than could ever be followed.
const MAX_VISITS_IN_CYCLE: u8 = 4;

/// Shared containers multiply paths. The work is counted in bytes, like other expansion.
const STEP_COST: u64 = 128;
const TENSOR_COST: u64 = 2048;
/// Walking is slower than the copying that the limit is sized for.
const REPEAT_WEIGHT: u64 = 8;
const FREE_EXPANSION: u64 = 64;

/// Adds the tensors that `root` leads to, with names that start with `prefix`.
pub(super) fn add_tensors(
    document: &Document,
    prefix: Option<&str>,
    root: Id,
    builder: &mut Builder,
) -> Outcome<()> {
    Walk::new(document, prefix, builder).add_all(root).map(drop)
}

/// As [`add_tensors`], and keeps the containers and the plain values around them too.
pub(super) fn add_saved(
    document: &Document,
    prefix: Option<&str>,
    root: Id,
    builder: &mut Builder,
) -> Outcome<()> {
    let visits = Walk::new(document, prefix, builder).add_all(root)?;
    let tree = state::tree(document, root, &visits, prefix.is_none(), builder)?;
    builder.add_state(prefix, tree);
    Ok(())
}

/// Takes the name of a [`Leaf::Distributed`] and its arguments.
pub(super) type OnPart<'a> = &'a mut dyn FnMut(&str, Id, &mut Builder) -> Outcome<()>;

/// As [`add_tensors`], for one rank's file. Its parts of distributed tensors go to `on_part`.
pub(super) fn add_rank(
    document: &Document,
    root: Id,
    on_part: OnPart,
    builder: &mut Builder,
) -> Outcome<Tree> {
    let mut walk = Walk::new(document, None, builder);
    walk.on_part = Some(on_part);
    let visits = walk.add_all(root)?;
    state::tree(document, root, &visits, true, builder)
}

/// Lists the tensors that `root` leads to as skipped, with names that start with `prefix`.
pub(super) fn skip_tensors(
    document: &Document,
    prefix: Option<&str>,
    root: Id,
    reason: &'static str,
    builder: &mut Builder,
) -> Outcome<()> {
    Walk::new(document, prefix, builder).sweep_all(root, reason)
}

#[derive(Clone, Copy)]
enum Pass {
    Named,
    /// Skips what it finds, for this reason.
    Unnamed(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    /// How often it was found to be part of a cycle of objects.
    Fresh(u8),
    /// On the current path, so reaching it again is a cycle.
    Open,
    /// It led to no tensor, and is not worth another visit.
    Barren,
    /// A tensor that has a name.
    Listed,
    /// The second pass has been here.
    Swept,
}

/// A container on the path from the root to the current object.
struct Frame {
    key: Key,
    id: Id,
    /// Where its children start in the list of those still to visit.
    first_child: usize,
    tensors_before: u64,
    mark_before: Mark,
    /// It is an object of some class, or lies in one.
    in_object: bool,
    /// It is one of the containers that the state's tree keeps, as is all of the path.
    in_tree: bool,
    /// Something in it leads back to the current path.
    has_cycle: bool,
    /// Why it is listed as skipped if it leads to no tensor.
    if_barren: Option<&'static str>,
}

struct Walk<'a> {
    document: &'a Document<'a>,
    prefix: Option<&'a str>,
    builder: &'a mut Builder,
    on_part: Option<OnPart<'a>>,
    /// Tensors of earlier shards.
    inherited: usize,
    marks: Vec<Mark>,
    path: Vec<Frame>,
    /// The keys of the path that add to a name.
    keys: Vec<Key>,
    pending: Children<'a>,
    name: String,
    tensors: u64,
    tensor_costs: u64,
    has_rest: bool,
    visits: Vec<Visit>,
    /// Tensors whose keys joined to the name of an earlier one.
    clashes: u64,
}

impl<'a> Walk<'a> {
    fn new(document: &'a Document<'a>, prefix: Option<&'a str>, builder: &'a mut Builder) -> Self {
        Self {
            document,
            prefix,
            inherited: builder.catalog.len(),
            builder,
            on_part: None,
            marks: vec![Mark::Fresh(0); document.heap.nodes().len()],
            path: Vec::new(),
            keys: Vec::new(),
            pending: Children::new(document.heap),
            name: String::new(),
            tensors: 0,
            tensor_costs: 0,
            has_rest: false,
            visits: Vec::new(),
            clashes: 0,
        }
    }

    fn add_all(mut self, root: Id) -> Outcome<Vec<Visit>> {
        if !self.builder.admits_one_rank {
            distributed::refuse_one_rank(self.document, root, &self.builder.limits)?;
        }
        self.run(Key::Transparent, root, Pass::Named)?;
        if self.has_rest || !self.document.heap.dropped.is_empty() {
            self.sweep_all(root, UNNAMED)?;
        }
        Ok(self.visits)
    }

    fn sweep_all(&mut self, root: Id, reason: &'static str) -> Outcome<()> {
        self.run(Key::Transparent, root, Pass::Unnamed(reason))?;
        let mut dropped = self.document.heap.dropped.iter();
        dropped.try_for_each(|&id| self.run(Key::Label(SET_BY_CODE), id, Pass::Unnamed(reason)))
    }

    /// Depth first and without recursion, since the file decides the depth.
    fn run(&mut self, key: Key, root: Id, pass: Pass) -> Outcome<()> {
        self.pending.found.push((key, root));
        while let Some((key, id)) = self.pending.found.pop() {
            match pass {
                Pass::Named => self.visit(key, id)?,
                Pass::Unnamed(reason) => self.sweep(key, id, reason)?,
            }
            self.leave_finished()?;
        }
        Ok(())
    }

    fn visit(&mut self, key: Key, id: Id) -> Outcome<()> {
        match (self.marks[id.index()], self.path.last_mut()) {
            (Mark::Open, Some(parent)) => {
                parent.has_cycle = true;
                return Ok(());
            }
            (Mark::Barren, _) => return Ok(()),
            _ => {}
        }
        let first_child = self.pending.found.len();
        let kind = kind::of(self.document.heap, id);
        let in_tree = self.note_visit(id, kind);
        let (holder, if_barren) = match kind {
            Kind::Plain => return Ok(()),
            Kind::Leaf(leaf, attributes) => {
                self.has_rest |= attributes != Id::NONE;
                return self.add(key, id, leaf);
            }
            Kind::Wrapper { inner, attributes } => {
                self.pending.found.push((Key::Transparent, inner));
                self.has_rest |= attributes != Id::NONE;
                (Holder::Container, None)
            }
            Kind::Subclass { attributes } => {
                self.pending.attributes(attributes);
                let reason = "it is a tensor subclass whose values only its own code can give";
                (Holder::Object, Some(reason))
            }
            Kind::Objects { shape, items } => {
                self.pending.elements(shape, items);
                (Holder::Object, Some("the array holds Python objects"))
            }
            Kind::Composite => (self.pending.list_named(id), None),
        };
        self.has_rest |= holder != Holder::Container;
        let frame = self.enter(key, id, first_child, Mark::Open);
        frame.in_object |= holder == Holder::Object;
        (frame.if_barren, frame.in_tree) = (if_barren, in_tree);
        let in_object = frame.in_object;
        let depth = self.path.len() as u64;
        match self.builder.limits.check(Limit::Nesting, depth) {
            // A chain of objects, such as the nodes of a graph, is no reason to refuse a file.
            Err(_) if in_object => self.pending.found.truncate(first_child),
            checked => checked?,
        }
        self.check_expansion()
    }

    /// Returns whether it is a container of the state's tree.
    fn note_visit(&mut self, id: Id, kind: Kind) -> bool {
        let is_container = match kind {
            _ if self.path.last().is_some_and(|parent| !parent.in_tree) => return false,
            Kind::Plain => return false,
            Kind::Leaf(..) => false,
            _ => Container::of(self.document.heap, id).is_some(),
        };
        if !is_container {
            self.visits.push((id, self.builder.catalog.len()));
        }
        is_container
    }

    fn sweep(&mut self, key: Key, id: Id, reason: &str) -> Outcome<()> {
        let first_child = self.pending.found.len();
        let mark = std::mem::replace(&mut self.marks[id.index()], Mark::Swept);
        if mark == Mark::Swept {
            return Ok(());
        }
        let heap = self.document.heap;
        if raw::is_bytes(heap, id) {
            if self.path.last().is_some_and(|parent| parent.in_object) {
                self.write_name(key)?;
                self.builder.skip(&self.name, raw::REASON)?;
            }
            return Ok(());
        }
        let kind = kind::of(heap, id);
        let inside = match kind {
            Kind::Plain => return Ok(()),
            Kind::Composite if raw::is_no_array(heap, id) => return Ok(()),
            Kind::Leaf(_, attributes) => {
                if mark != Mark::Listed {
                    self.write_name(key)?;
                    self.builder.skip(&self.name, reason)?;
                }
                [attributes, Id::NONE]
            }
            Kind::Wrapper { inner, attributes } => [inner, attributes],
            Kind::Subclass { attributes } => [attributes, Id::NONE],
            Kind::Objects { shape, items } => {
                self.pending.elements(shape, items);
                [Id::NONE; 2]
            }
            Kind::Composite => {
                self.pending.list_all(id);
                [Id::NONE; 2]
            }
        };
        let inside = inside.into_iter().filter(|&id| id != Id::NONE);
        self.pending
            .found
            .extend(inside.map(|id| (Key::Transparent, id)));
        let is_object = heap.call(id).is_some_and(|call| {
            matches!(
                (kind, call.made),
                (Kind::Composite, Made::ByCall | Made::ByNew)
            ) && !matches!(heap.global(call.callee), Some((b"collections", _)))
        });
        self.enter(key, id, first_child, Mark::Swept).in_object |= is_object;
        for key in quantized::output_parameters(heap, id) {
            self.write_name(Key::Object(key))?;
            let reason = "it is a number, which only its layer's code makes a tensor";
            self.builder.skip(&self.name, reason)?;
        }
        self.check_expansion()
    }

    fn enter(&mut self, key: Key, id: Id, first_child: usize, mark: Mark) -> &mut Frame {
        self.pending.found[first_child..].reverse();
        self.keys
            .extend(Some(key).filter(|key| !matches!(key, Key::Transparent)));
        let depth = self.path.len();
        self.path.push(Frame {
            key,
            id,
            first_child,
            tensors_before: self.tensors,
            mark_before: std::mem::replace(&mut self.marks[id.index()], mark),
            in_object: self.path.last().is_some_and(|parent| parent.in_object),
            in_tree: false,
            has_cycle: false,
            if_barren: None,
        });
        &mut self.path[depth]
    }

    fn leave_finished(&mut self) -> Outcome<()> {
        while let Some(frame) = self
            .path
            .pop_if(|frame| frame.first_child == self.pending.found.len())
        {
            if let (Some(reason), true) = (frame.if_barren, self.tensors == frame.tensors_before) {
                self.write_name(Key::Transparent)?;
                self.builder.skip(&self.name, reason)?;
            }
            self.keys.pop_if(|_| !matches!(frame.key, Key::Transparent));
            if let Some(parent) = self.path.last_mut() {
                parent.has_cycle |= frame.has_cycle;
            }
            let Mark::Fresh(visits) = frame.mark_before else {
                continue;
            };
            self.marks[frame.id.index()] = match frame.has_cycle && frame.in_object {
                true if visits + 1 < MAX_VISITS_IN_CYCLE => Mark::Fresh(visits + 1),
                false if self.tensors > frame.tensors_before => Mark::Fresh(visits),
                _ => Mark::Barren,
            };
        }
        Ok(())
    }

    fn add(&mut self, key: Key, id: Id, leaf: Leaf) -> Outcome<()> {
        self.marks[id.index()] = Mark::Listed;
        self.write_name(key)?;
        let Self {
            document,
            builder,
            name,
            ..
        } = self;
        let joined = name.len();
        while (builder.catalog.position(name)).is_some_and(|it| it >= self.inherited) {
            self.clashes += 1;
            name.replace_range(joined.., &format!("#{}", self.clashes));
        }
        let added = match leaf {
            Leaf::Quantized(arguments) => quantized::add(document, name, arguments, builder),
            Leaf::Sparse(arguments) => sparse::add(document, name, arguments, builder),
            Leaf::Distributed(arguments) => {
                return match &mut self.on_part {
                    Some(on_part) => on_part(name, arguments, builder),
                    None => distributed::add_if_whole(document, name, arguments, builder),
                };
            }
            _ => match document.describe(leaf, &builder.limits) {
                Ok(dense) => return dense.add_to(name, builder),
                Err(fault) => Err(fault),
            },
        };
        added.or_else(|fault| builder.skip_if_unsupported(name, fault))
    }

    fn write_name(&mut self, last: Key) -> Outcome<()> {
        let keys = self.keys.iter().copied().chain([last]);
        name::write(
            &mut self.name,
            self.document.heap,
            self.prefix,
            keys,
            self.builder.limits.header_bytes,
        );
        self.tensors += 1;
        self.tensor_costs += TENSOR_COST + self.name.len() as u64;
        self.check_expansion()
    }

    fn check_expansion(&self) -> Outcome<()> {
        let spent = self
            .pending
            .looked_at
            .saturating_mul(STEP_COST)
            .saturating_add(self.tensor_costs);
        let free = self.document.heap.byte_len() * FREE_EXPANSION;
        self.builder.limits.check(
            Limit::ExpansionBytes,
            spent.saturating_sub(free).saturating_mul(REPEAT_WEIGHT),
        )
    }
}
