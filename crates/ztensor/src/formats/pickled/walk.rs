//! Finds every tensor in a pickle, and adds it to the catalog or lists it as skipped.
//!
//! The first pass follows what gives tensors their names, and may reach an object by many paths.
//! The second goes once through everything else, so that no tensor is lost without a word.

use super::children::{Children, Rest};
use super::kind::{self, Kind, Leaf};
use super::name::{self, Key};
use super::{Document, ndarray, tensor};
use crate::catalog::Builder;
use crate::fault::Outcome;
use crate::framing::pickle::Id;
use crate::limits::Limit;

const UNNAMED: &str =
    "it is not in a dict, list, tuple or state dict, but inside some other object";

/// Shared containers multiply paths. The work is counted in bytes, like other expansion.
const STEP_COST: u64 = 128;
const TENSOR_COST: u64 = 2048;
/// Walking is slower than the copying that the limit is sized for.
const REPEAT_WEIGHT: u64 = 8;
const FREE_EXPANSION: u64 = 64;

/// Adds the tensors that `root` leads to.
pub(super) fn add_tensors(document: &Document, root: Id, builder: &mut Builder) -> Outcome<()> {
    let mut walk = Walk::new(document, builder);
    walk.run(Key::Transparent, root, Pass::Named)?;
    if walk.has_rest {
        walk.run(Key::Transparent, root, Pass::Unnamed(UNNAMED))?;
    }
    Ok(())
}

/// Lists the tensors that `root` leads to as skipped, with names that start with `label`.
pub(super) fn skip_tensors(
    document: &Document,
    (label, root): (&'static str, Id),
    reason: &'static str,
    builder: &mut Builder,
) -> Outcome<()> {
    Walk::new(document, builder).run(Key::Label(label), root, Pass::Unnamed(reason))
}

#[derive(Clone, Copy)]
enum Pass {
    Named,
    /// Skips what it finds, for this reason.
    Unnamed(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Fresh,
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
}

struct Walk<'a> {
    document: &'a Document<'a>,
    builder: &'a mut Builder,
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
}

impl<'a> Walk<'a> {
    fn new(document: &'a Document<'a>, builder: &'a mut Builder) -> Self {
        Self {
            document,
            inherited: builder.catalog.len(),
            builder,
            marks: vec![Mark::Fresh; document.heap.nodes().len()],
            path: Vec::new(),
            keys: Vec::new(),
            pending: Children::new(document.heap),
            name: String::new(),
            tensors: 0,
            tensor_costs: 0,
            has_rest: false,
        }
    }

    /// Depth first and without recursion, since the file decides the depth.
    fn run(&mut self, key: Key, root: Id, pass: Pass) -> Outcome<()> {
        self.pending.found.push((key, root));
        while let Some((key, id)) = self.pending.found.pop() {
            match pass {
                Pass::Named => self.visit(key, id)?,
                Pass::Unnamed(reason) => self.sweep(key, id, reason)?,
            }
            self.leave_finished();
        }
        Ok(())
    }

    fn visit(&mut self, key: Key, id: Id) -> Outcome<()> {
        if matches!(self.marks[id.index()], Mark::Open | Mark::Barren) {
            return Ok(());
        }
        let first_child = self.pending.found.len();
        let rest = match kind::of(self.document.heap, id) {
            Kind::Plain => return Ok(()),
            Kind::Leaf(leaf) => return self.add(key, id, leaf),
            Kind::Wrapper { inner, attributes } => {
                self.pending.found.push((Key::Transparent, inner));
                if attributes != Id::NONE {
                    Rest::Unnamed
                } else {
                    Rest::Nothing
                }
            }
            Kind::Composite => self.pending.list_named(id),
        };
        self.has_rest |= rest == Rest::Unnamed;
        self.enter(key, id, first_child, Mark::Open);
        self.builder
            .limits
            .check(Limit::Nesting, self.path.len() as u64)?;
        self.check_expansion()
    }

    fn sweep(&mut self, key: Key, id: Id, reason: &str) -> Outcome<()> {
        let first_child = self.pending.found.len();
        let mark = std::mem::replace(&mut self.marks[id.index()], Mark::Swept);
        if mark == Mark::Swept {
            return Ok(());
        }
        match kind::of(self.document.heap, id) {
            Kind::Plain => return Ok(()),
            Kind::Leaf(leaf) => {
                if mark != Mark::Listed {
                    self.write_name(key)?;
                    self.builder.skip(&self.name, reason)?;
                }
                let Some(inside) = self.inside(leaf) else {
                    return Ok(());
                };
                self.pending.found.push((Key::Transparent, inside));
            }
            Kind::Wrapper { inner, attributes } => {
                self.pending
                    .found
                    .extend([inner, attributes].map(|id| (Key::Transparent, id)));
            }
            Kind::Composite => self.pending.list_all(id),
        }
        self.enter(key, id, first_child, Mark::Swept);
        self.check_expansion()
    }

    /// A tensor's attributes, or the elements of an array of objects.
    fn inside(&self, leaf: Leaf) -> Option<Id> {
        let heap = self.document.heap;
        match leaf {
            Leaf::TensorWithState { state, .. } => Some(state),
            Leaf::Array(state) => heap
                .tuple(state)?
                .last()
                .copied()
                .filter(|&data| heap.appended(data).next().is_some()),
            _ => None,
        }
    }

    fn enter(&mut self, key: Key, id: Id, first_child: usize, mark: Mark) {
        self.pending.found[first_child..].reverse();
        self.marks[id.index()] = mark;
        self.keys
            .extend(Some(key).filter(|key| !matches!(key, Key::Transparent)));
        self.path.push(Frame {
            key,
            id,
            first_child,
            tensors_before: self.tensors,
        });
    }

    fn leave_finished(&mut self) {
        while let Some(frame) = self
            .path
            .pop_if(|frame| frame.first_child == self.pending.found.len())
        {
            self.keys.pop_if(|_| !matches!(frame.key, Key::Transparent));
            let mark = &mut self.marks[frame.id.index()];
            if *mark == Mark::Open {
                *mark = if self.tensors == frame.tensors_before {
                    Mark::Barren
                } else {
                    Mark::Fresh
                };
            }
        }
    }

    fn add(&mut self, key: Key, id: Id, leaf: Leaf) -> Outcome<()> {
        self.marks[id.index()] = Mark::Listed;
        self.has_rest |= self.inside(leaf).is_some();
        self.write_name(key)?;
        let Self {
            document,
            builder,
            name,
            ..
        } = self;
        if builder
            .catalog
            .position(name)
            .is_some_and(|position| position >= self.inherited)
        {
            return builder.skip(name, "an earlier tensor's keys join to the same name");
        }
        let described = match leaf {
            Leaf::Tensor { version, arguments }
            | Leaf::TensorWithState {
                version, arguments, ..
            } => tensor::describe(document, version, arguments, &builder.limits),
            Leaf::Array(state) => ndarray::from_state(document, state, &builder.limits),
            Leaf::BufferArray(arguments) => {
                ndarray::from_buffer(document, arguments, &builder.limits)
            }
            Leaf::Unreadable(reason) => return builder.skip(name, reason),
        };
        match described {
            Ok(it) => builder.add_with_recipe(name, &it.shape, it.element, it.extent, it.recipe),
            Err(fault) => builder.skip_if_unsupported(name, fault),
        }
    }

    fn write_name(&mut self, last: Key) -> Outcome<()> {
        let keys = self.keys.iter().copied().chain([last]);
        name::write(
            &mut self.name,
            self.document.heap,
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
