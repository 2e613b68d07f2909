//! One rank's share of a `DTensor`, or of the older `ShardedTensor`, and where it lies in the whole.

use std::ops::Range;

use super::super::children::sequence;
use super::super::{Document, dimensions, misshapen, tensor};
use super::{attributes, slots_or_dict, to_part};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::parts::{Assembly, Joined, Span, one_rank};
use crate::framing::pickle::{Heap, Id};
use crate::limits::{Limit, Limits};
use crate::{ElementType, Shape};

pub(crate) fn is_class(heap: &Heap, class: Id) -> bool {
    heap.global(class).is_some_and(|(module, name)| {
        module.starts_with(b"torch.distributed.") && matches!(name, b"DTensor" | b"ShardedTensor")
    })
}

/// Adds a tensor of a file that is opened alone, which is right only if the rank has all of it.
pub(crate) fn add_if_whole(
    document: &Document,
    name: &str,
    arguments: Id,
    builder: &mut Builder,
) -> Outcome<()> {
    let limits = builder.limits;
    let share = Share::read(document, arguments, &limits).map_err(|it| it.in_tensor(name))?;
    if !share.is_whole(document.heap, &limits) {
        if builder.admits_one_rank {
            return builder.skip(name, "this rank holds only a part of it");
        }
        return Err(one_rank(format_args!(
            "a checkpoint, with only a part of {name:?}"
        )));
    }
    let mut joined = Joined::new(limits);
    share.place(document, name, &mut joined, &limits)?;
    joined.add_to(builder)
}

pub(super) struct Share {
    /// That of the whole tensor.
    shape: Shape,
    element: Option<ElementType>,
    layout: Layout,
}

enum Layout {
    /// The local tensor, and the cuts that lead to it from the whole, in order.
    Cut(Id, Vec<Cut>),
    /// The rank is not in the tensor's mesh.
    Absent,
    /// The ranks hold terms that are yet to be reduced, or have a placement of another kind.
    Unreduced(String),
    /// A list of shards, each with its offsets.
    Listed(Id),
}

/// What one axis of a mesh does to a tensor.
struct Cut {
    mesh_axis: u64,
    axis: usize,
    ranks: u64,
    rank: u64,
    /// The axis is first cut into this many blocks, and the rank has a share of each.
    blocks: u64,
}

impl Share {
    /// The arguments are those of `_rebuild_from_type_v2`.
    pub(super) fn read(document: &Document, arguments: Id, limits: &Limits) -> Outcome<Self> {
        let heap = document.heap;
        let Some(&[_, class, wrapper, state]) = heap.tuple(arguments) else {
            return Err(misshapen("list of arguments"));
        };
        let Some(&[_, dtype, shape, ..]) = heap.tuple(wrapper) else {
            return Err(misshapen("list of arguments"));
        };
        let shape = dimensions(heap, shape, limits)?;
        let layout = match (heap.global(class), heap.tuple(state)) {
            (Some((_, b"ShardedTensor")), Some(&[shards, ..])) => Layout::Listed(shards),
            _ => {
                let [local, spec] =
                    heap.fields(slots_or_dict(heap, state), ["_local_tensor", "_spec"]);
                layout_in_mesh(document, local, spec, shape.len(), limits)?
            }
        };
        Ok(Self {
            shape,
            element: tensor::named_type(heap, dtype).ok(),
            layout,
        })
    }

    fn is_whole(&self, heap: &Heap, limits: &Limits) -> bool {
        match &self.layout {
            Layout::Cut(_, cuts) => cuts.is_empty(),
            Layout::Absent | Layout::Unreduced(_) => false,
            Layout::Listed(shards) => {
                let mut shards = sequence(heap, *shards);
                let only = shards.next().filter(|_| shards.next().is_none());
                let listed = only.and_then(|shard| listed_shard(heap, shard, limits).ok());
                listed.is_some_and(|(_, _, shape)| shape == self.shape)
            }
        }
    }

    pub(super) fn place(
        &self,
        document: &Document,
        name: &str,
        joined: &mut Joined,
        limits: &Limits,
    ) -> Outcome<()> {
        let heap = document.heap;
        let count = match &self.layout {
            Layout::Cut(_, cuts) => cuts.iter().fold(1, |all, it| it.blocks.saturating_mul(all)),
            Layout::Listed(shards) => sequence(heap, *shards).count() as u64,
            Layout::Absent | Layout::Unreduced(_) => 0,
        };
        let whole = joined.parts(name, Some(&self.shape), count)?;
        whole.assume(self.element);
        let placed = match &self.layout {
            Layout::Cut(local, cuts) => self.place_local(document, *local, cuts, whole, limits),
            Layout::Absent => Ok(()),
            Layout::Unreduced(placement) => Err(Fault::unsupported(format_args!(
                "its placement is {placement}, so no rank holds its values"
            ))),
            Layout::Listed(shards) => sequence(heap, *shards).try_for_each(|shard| {
                let (local, origin, shape) = listed_shard(heap, shard, limits)?;
                let part = to_part(document.dense(local, limits)?)?;
                whole.place_at(&part.reshaped(&shape)?, &origin)
            }),
        };
        (placed.or_else(|fault| whole.tolerate(fault))).map_err(|fault| fault.in_tensor(name))
    }

    fn place_local(
        &self,
        document: &Document,
        local: Id,
        cuts: &[Cut],
        whole: &mut Assembly,
        limits: &Limits,
    ) -> Outcome<()> {
        let mut axes = Vec::from_iter(self.shape.iter().map(|&len| {
            let (from, to) = (0, 0);
            vec![Span { from, to, len }]
        }));
        for cut in cuts {
            axes[cut.axis] = cut.apply(&axes[cut.axis]);
        }
        let shape = Shape::from_iter(axes.iter().map(|spans| local_len(spans)));
        let part = to_part(document.dense(local, limits)?)?;
        if part.shape != shape && !(shape.contains(&0) && part.shape.contains(&0)) {
            return Err(Fault::malformed(format_args!(
                "this rank's part has shape {:?}, but its placements give {shape:?}",
                part.shape
            )));
        }
        // One box for each way to take a span from every axis.
        let count: usize = axes.iter().map(Vec::len).product();
        (0..count).try_for_each(|mut rest| {
            let spans = axes.iter().map(|spans| {
                let span = spans[rest % spans.len()];
                rest /= spans.len();
                span
            });
            whole.place(&part, &Vec::from_iter(spans))
        })
    }
}

fn local_len(spans: &[Span]) -> u64 {
    spans.last().map_or(0, |last| last.from + last.len)
}

/// Share `index` of `count`, as `torch.chunk` cuts: equal ones, then a short one, then empty ones.
fn chunk(range: Range<u64>, count: u64, index: u64) -> Range<u64> {
    let len = range.end - range.start;
    let at = |index: u64| range.start + len.div_ceil(count).saturating_mul(index).min(len);
    at(index)..at(index + 1)
}

impl Cut {
    /// What this rank keeps of the indices that it had.
    fn apply(&self, spans: &[Span]) -> Vec<Span> {
        let mut kept = Vec::new();
        for block in 0..self.blocks {
            let block = chunk(0..local_len(spans), self.blocks, block);
            let share = chunk(block, self.ranks, self.rank);
            let first = spans.partition_point(|it| it.from + it.len <= share.start);
            for span in spans[first..].iter().take_while(|it| it.from < share.end) {
                let start = span.from.max(share.start);
                kept.push(Span {
                    from: local_len(&kept),
                    to: span.to + (start - span.from),
                    len: (span.from + span.len).min(share.end) - start,
                });
            }
        }
        kept
    }
}

fn layout_in_mesh(
    document: &Document,
    local: Id,
    spec: Id,
    rank: usize,
    limits: &Limits,
) -> Outcome<Layout> {
    let heap = document.heap;
    let [mesh, placements, order] = attributes(heap, spec, ["mesh", "placements", "shard_order"]);
    let sizes = mesh_shape(document, mesh, limits)?;
    let [coordinates] = attributes(heap, mesh, ["_coordinate_on_dim"]);
    if coordinates == Id::NONE {
        return Ok(Layout::Absent);
    }
    let coordinates = counts(heap, coordinates, limits)?;
    let placements = Vec::from_iter(sequence(heap, placements).take(sizes.len() + 1));
    if coordinates.len() != sizes.len() || placements.len() != sizes.len() {
        return Err(misshapen("mesh"));
    }
    let mut cuts = Vec::new();
    for (at, &placement) in placements.iter().enumerate() {
        let class = heap.call(placement).and_then(|it| heap.global(it.callee));
        let (_, class) = class.ok_or_else(|| misshapen("placement"))?;
        if sizes[at] == 1 || class == b"Replicate" {
            continue;
        }
        if !matches!(class, b"Shard" | b"_StridedShard" | b"StridedShard") {
            return Ok(Layout::Unreduced(class.escape_ascii().to_string()));
        }
        let [axis, blocks] = attributes(heap, placement, ["dim", "split_factor"]);
        let axis = heap.count(axis).filter(|&axis| axis < rank as u64);
        let blocks = heap.count(blocks).unwrap_or(1);
        let Some(axis) = axis.filter(|_| blocks > 0 && coordinates[at] < sizes[at]) else {
            return Err(misshapen("placement"));
        };
        cuts.push(Cut {
            mesh_axis: at as u64,
            axis: axis as usize,
            ranks: sizes[at],
            rank: coordinates[at],
            blocks,
        });
    }
    // Without an order of its own, the mesh cuts a tensor with its first axis first.
    let mut mesh_axes = Vec::new();
    for entry in sequence(heap, order).take(rank) {
        if let Some(&[_, axes]) = heap.call(entry).map(|call| heap.arguments(call)) {
            mesh_axes.extend(counts(heap, axes, limits)?.iter());
        }
    }
    cuts.sort_by_cached_key(|cut| mesh_axes.iter().position(|it: &u64| *it == cut.mesh_axis));
    Ok(Layout::Cut(local, cuts))
}

/// Early versions keep the mesh as a tensor of ranks. Later ones keep a layout, in which an axis
/// may be several that were flattened.
fn mesh_shape(document: &Document, mesh: Id, limits: &Limits) -> Outcome<Shape> {
    let heap = document.heap;
    let [ranks, layout] = attributes(heap, mesh, ["mesh", "_layout"]);
    if ranks != Id::NONE {
        return Ok(document.dense(ranks, limits)?.shape);
    }
    let axes = match attributes(heap, layout, ["axes", "shape"]) {
        [Id::NONE, size] if heap.count(size).is_some() => &[size],
        [Id::NONE, axes] | [axes, _] => heap.tuple(axes).ok_or_else(|| misshapen("mesh"))?,
    };
    limits.check(Limit::Rank, axes.len() as u64)?;
    let size_of = |&axis: &Id| {
        let sizes = match attributes(heap, axis, ["shape"]) {
            [Id::NONE] => axis,
            [sizes] => sizes,
        };
        match heap.count(sizes) {
            Some(size) => Ok(size),
            None => crate::model::element_count(&counts(heap, sizes, limits)?),
        }
    };
    axes.iter().map(size_of).collect()
}

/// The tensor of a `ShardedTensor`'s shard, with its origin and its shape.
fn listed_shard(heap: &Heap, shard: Id, limits: &Limits) -> Outcome<(Id, Shape, Shape)> {
    let [local, metadata] = attributes(heap, shard, ["tensor", "metadata"]);
    let [origin, shape] = attributes(heap, metadata, ["shard_offsets", "shard_sizes"]);
    Ok((
        local,
        counts(heap, origin, limits)?,
        counts(heap, shape, limits)?,
    ))
}

/// A list, a tuple or a `torch.Size`.
pub(super) fn counts(heap: &Heap, id: Id, limits: &Limits) -> Outcome<Shape> {
    if !heap.is(id, crate::framing::pickle::Made::List) {
        return dimensions(heap, id, limits);
    }
    let count = |(before, item)| {
        limits.check(Limit::Rank, before as u64 + 1)?;
        heap.count(item).ok_or_else(|| misshapen("shape"))
    };
    heap.appended(id).enumerate().map(count).collect()
}
