//! A step of DeepSpeed's ZeRO. Its model files have the names and shapes, and each rank's optimizer
//! file has a share of the trained weights, in flat arrays of full precision.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::super::children::sequence;
use super::super::{Document, misshapen, torch, walk};
use super::dtensor::counts;
use super::to_part;
use crate::catalog::{Builder, Contents, component_from};
use crate::codec::numeric::{Convert, Number, Transform};
use crate::fault::{Fault, Outcome};
use crate::formats::name::to_name;
use crate::formats::parts::{Assembly, Part, Span, one_rank};
use crate::framing::pickle::{Heap, Id, Made};
use crate::limits::{Limit, Limits};
use crate::model::element_count;
use crate::{DType, Format, Object, Shape};

/// Stages 1 and 2 have one model file, and stage 3 has one for each rank.
const WHOLE_MODEL: &str = "mp_rank_00_model_states.pt";

/// Adds what DeepSpeed's `zero_to_fp32` gives for a folder with these files.
pub(crate) fn join_zero(folder: &Path, names: &[&str], builder: &mut Builder) -> Outcome<()> {
    builder.files.prefetch_files(folder, names.iter());
    let is_stage_3 = !names.contains(&WHOLE_MODEL);
    let model_file = |rank| match is_stage_3 {
        true => format!("zero_pp_rank_{rank}_{WHOLE_MODEL}"),
        false => WHOLE_MODEL.to_owned(),
    };
    let model = read(folder, &model_file(0), builder, Model::read)?;

    let in_bf16 = names.iter().any(|name| name.starts_with("bf16_"));
    let prefix = if in_bf16 { "bf16_" } else { "" };
    let optimizer_file = |rank| format!("{prefix}zero_pp_rank_{rank}_mp_rank_00_optim_states.pt");
    let mut shares = vec![read(folder, &optimizer_file(0), builder, Share::read)?];
    let ranks = shares[0].ranks;
    for rank in 1..ranks {
        shares.push(read(folder, &optimizer_file(rank), builder, Share::read)?);
    }
    let agrees = |it: &Share| it.ranks == ranks && it.is_stage_3 == is_stage_3;
    if !shares.iter().all(agrees) || names.contains(&&*optimizer_file(ranks)) {
        return Err(of_several_saves());
    }

    let mut fragments = vec![];
    for rank in (1..ranks).filter(|_| is_stage_3) {
        let name = model_file(rank);
        if !model.frozen.is_empty() || names.contains(&&*name) {
            let other = read(folder, &name, builder, Model::read)?;
            if other.step != model.step {
                return Err(of_several_saves());
            }
            fragments.push(other.fragments);
        }
    }

    let mut weights = Weights::new(builder.limits);
    if is_stage_3 {
        weights.add_stage_3(&model.groups, shares)?;
    } else {
        weights.add_stage_2(&model.groups, &shares)?;
    }
    for (name, shape) in &model.frozen {
        let all = [&model.fragments].into_iter().chain(&fragments);
        let parts = all.map(|it| it.get(name).cloned().ok_or_else(of_several_saves));
        let frozen = Flat::new(parts.collect::<Outcome<_>>()?)?;
        weights.add(name, shape, [(&frozen, 0..element_count(shape)?)])?;
    }
    model.add_to(weights, is_stage_3, builder)?;
    let reason = "only the weights are joined, so resuming needs DeepSpeed's own files";
    builder.skip("(optimizer and step)", reason)
}

fn read<T>(
    folder: &Path,
    name: &str,
    builder: &mut Builder,
    task: fn(&Document, Id, &mut Builder) -> Outcome<T>,
) -> Outcome<T> {
    let file = builder.files.open_below(folder, name)?;
    Ok(torch::with_saved(&file, builder, task).map_err(|fault| fault.in_file(&file.name()))?)
}

fn of_several_saves() -> Fault {
    Fault::malformed("the files of this ZeRO checkpoint are not all from the same save")
}

/// Refuses a file of DeepSpeed's that lacks weights, or holds only a share of them.
pub(super) fn refuse_one_rank(document: &Document, root: Id, limits: &Limits) -> Outcome<()> {
    let heap = document.heap;
    let [module, buffers, groups, config, optimizer] = heap.fields(
        root,
        [
            "module",
            "buffer_names",
            "param_shapes",
            "ds_config",
            "optimizer_state_dict",
        ],
    );
    let [ranks] = heap.fields(optimizer, ["partition_count"]);
    if heap.count(sequence(heap, ranks).next().unwrap_or(ranks)) > Some(1) {
        return Err(one_rank("a ZeRO checkpoint's optimizer"));
    }
    if module == Id::NONE || buffers == Id::NONE {
        return Ok(());
    }
    refuse_parallel(heap, root)?;
    let [zero] = heap.fields(config, ["zero_optimization"]);
    let [stage] = heap.fields(zero, ["stage"]);
    // The configuration may be only a path. Then the placeholders in the module tell.
    let stored = heap.entries(module).map(|(key, it)| (heap.text(key), it));
    let stored: HashMap<_, _> = stored.collect();
    let is_placeholder = |(key, shape): (Id, Id)| {
        let tensor = stored.get(&heap.text(key));
        let tensor = tensor.and_then(|&it| document.dense(it, limits).ok());
        tensor.is_some_and(|it| counts(heap, shape, limits).is_ok_and(|shape| shape != it.shape))
    };
    let first_group = sequence(heap, groups).next().unwrap_or(groups);
    if heap.count(stage) == Some(3) || heap.entries(first_group).any(is_placeholder) {
        return Err(one_rank(
            "ZeRO stage 3, whose weights are in the optimizer's files",
        ));
    }
    Ok(())
}

/// DeepSpeed leaves these cuts to the model's code, and its own script does not undo them.
fn refuse_parallel(heap: &Heap, root: Id) -> Outcome<()> {
    let names = ["mp_world_size", "num_experts", "ds_autoep_layers"];
    let [ranks, experts, layers] = heap.fields(root, names);
    let has_experts = [experts, layers].map(|it| sequence(heap, it).next().is_some());
    let kind = match () {
        _ if heap.count(ranks) > Some(1) => "tensor or pipeline",
        _ if has_experts.contains(&true) => "expert",
        _ => return Ok(()),
    };
    Err(Fault::unsupported(format_args!(
        "the model is incomplete: DeepSpeed cut it by {kind} parallelism, in a way that only the \
         model's code knows; save it whole with the trainer that wrote it"
    )))
}

type Shapes = Vec<(String, Shape)>;

/// A `model_states.pt` file.
struct Model {
    step: Option<u64>,
    /// The state dict. At stage 3 its parameters are placeholders.
    module: Contents,
    buffers: HashSet<String>,
    /// The trained parameters, in the order of the optimizer's flat arrays.
    groups: Vec<Shapes>,
    frozen: Shapes,
    /// This rank's share of each frozen parameter.
    fragments: HashMap<String, Part>,
    /// Further names of tied parameters, each with the first one.
    ties: Vec<(String, String)>,
}

impl Model {
    fn read(document: &Document, root: Id, builder: &mut Builder) -> Outcome<Self> {
        let (heap, limits) = (document.heap, builder.limits);
        refuse_parallel(heap, root)?;
        let [module, step, buffers, groups, frozen, fragments, ties] = heap.fields(
            root,
            [
                "module",
                "global_steps",
                "buffer_names",
                "param_shapes",
                "frozen_param_shapes",
                "frozen_param_fragments",
                "shared_params",
            ],
        );
        if module == Id::NONE {
            return Err(Fault::unsupported(
                "it holds no state dict: DeepSpeed saves a pipeline's layers in files of their own",
            ));
        }
        // A pickle can refer to one name many times.
        let mut bytes = 0;
        let mut name = |id: Id| {
            let text = heap.text(id).ok_or_else(|| misshapen("list of names"))?;
            bytes += (text.len() + size_of::<(String, Part)>()) as u64;
            limits.check(Limit::HeaderBytes, bytes)?;
            Ok::<_, Fault>(to_name(text))
        };
        let mut shapes = |dict: Id| -> Outcome<Shapes> {
            let entry = |(key, shape)| Ok((name(key)?, counts(heap, shape, &limits)?));
            heap.entries(dict).map(entry).collect()
        };
        // Early releases have one dict for all groups, and list ties as pairs.
        let groups = sequence(heap, groups).chain(Some(groups).filter(|&it| is_dict(heap, it)));
        let pairs = sequence(heap, ties).filter_map(|pair| {
            let mut pair = sequence(heap, pair);
            pair.next().zip(pair.next())
        });
        Ok(Self {
            step: heap.count(step),
            groups: groups.map(&mut shapes).collect::<Outcome<_>>()?,
            frozen: shapes(frozen)?,
            buffers: (sequence(heap, buffers).map(&mut name)).collect::<Outcome<_>>()?,
            fragments: (heap.entries(fragments))
                .map(|(key, it)| Ok((name(key)?, flat_part(document, it, &limits)?)))
                .collect::<Outcome<_>>()?,
            ties: (heap.entries(ties).chain(pairs))
                .map(|(tied, first)| Ok((name(tied)?, name(first)?)))
                .collect::<Outcome<_>>()?,
            module: (builder.apart(|builder| walk::add_tensors(document, None, module, builder)))?
                .1,
        })
    }

    /// Adds the weights in the order of the state dict.
    fn add_to(self, mut weights: Weights, is_stage_3: bool, builder: &mut Builder) -> Outcome<()> {
        for (tied, first) in &self.ties {
            if let Some(object) = weights.found.get(first).cloned() {
                weights.found.entry(tied.clone()).or_insert(object);
            }
        }
        for (name, stored) in self.module.catalog.iter() {
            match weights.found.remove(name) {
                Some(object) => builder.add(name, object)?,
                None if self.buffers.contains(name) => builder.add(name, as_f32(stored)?)?,
                None if is_stage_3 => builder.skip(name, "no rank saved its values")?,
                // Stage 1 keeps frozen parameters only here.
                None => builder.add(name, stored.clone())?,
            }
        }
        let mut rest = Vec::from_iter(weights.found);
        rest.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (name, object) in rest {
            builder.add(&name, object)?;
        }
        (self.module.skipped.iter()).try_for_each(|it| builder.skip(&it.name, &it.reason))
    }
}

fn is_dict(heap: &Heap, id: Id) -> bool {
    heap.is(id, Made::Dict) || heap.entries(id).next().is_some()
}

fn flat_part(document: &Document, tensor: Id, limits: &Limits) -> Outcome<Part> {
    to_part(document.dense(tensor, limits)?)
}

/// Widens a buffer that was kept in 16 bits, like the weights beside it.
fn as_f32(stored: &Object) -> Outcome<Object> {
    let (mut object, data) = (stored.clone(), stored.main());
    let mut recipe = data.recipe().cloned().unwrap_or_default();
    let big_endian = std::mem::take(&mut recipe.fixups.big_endian);
    let widen = Number::new(stored.element_type(), big_endian)
        .filter(|it| stored.format == Format::Dense && matches!(it.dtype, DType::F16 | DType::BF16))
        .and_then(|half| Convert::new(Transform::Cast, half, Number::of(DType::F32)));
    if let Some(widen) = widen {
        if recipe.filters.is_empty() {
            recipe.decoded_len = data.extent.len;
        }
        recipe.decoded_len = recipe.decoded_len.saturating_mul(2);
        recipe.start = recipe.start.saturating_mul(2);
        recipe.filters.push(Arc::new(widen));
        object.components.0[0] =
            component_from(&stored.shape, DType::F32.into(), data.extent, recipe)?;
    }
    Ok(object)
}

/// An `optim_states.pt` file.
struct Share {
    ranks: u64,
    is_stage_3: bool,
    arrays: Vec<Part>,
    /// Below stage 3, the elements after each parameter of each group.
    paddings: Vec<Vec<u64>>,
}

impl Share {
    fn read(document: &Document, root: Id, builder: &mut Builder) -> Outcome<Self> {
        let (heap, limits) = (document.heap, &builder.limits);
        let [state] = heap.fields(root, ["optimizer_state_dict"]);
        let [ranks, stage_3, stage_2, paddings] = heap.fields(
            state,
            [
                "partition_count",
                "fp32_flat_groups",
                "single_partition_of_fp32_groups",
                "param_alignment_paddings",
            ],
        );
        let first = heap.count(sequence(heap, ranks).next().unwrap_or(ranks));
        let is_uniform = sequence(heap, ranks).all(|it| heap.count(it) == first);
        let is_stage_3 = stage_3 != Id::NONE;
        let arrays = if is_stage_3 { stage_3 } else { stage_2 };
        let Some(ranks) = first.filter(|&it| it > 0 && is_uniform && arrays != Id::NONE) else {
            return Err(Fault::unsupported(
                "it does not hold one rank's equal share of a ZeRO optimizer's weights",
            ));
        };
        let mut bytes = 0;
        let mut padding = |id| {
            bytes += size_of::<u64>() as u64;
            limits.check(Limit::HeaderBytes, bytes)?;
            heap.count(id).ok_or_else(|| misshapen("padding"))
        };
        Ok(Self {
            ranks,
            is_stage_3,
            arrays: (sequence(heap, arrays).map(|it| flat_part(document, it, limits)))
                .collect::<Outcome<_>>()?,
            paddings: sequence(heap, paddings)
                .map(|group| sequence(heap, group).map(&mut padding).collect())
                .collect::<Outcome<_>>()?,
        })
    }
}

/// Arrays that count as one, end to end. Each comes with where it ends.
struct Flat(Vec<(Part, u64)>);

impl Flat {
    fn new(arrays: Vec<Part>) -> Outcome<Self> {
        let mut end = 0u64;
        let ends = arrays.into_iter().map(|array| {
            let len = array.element_count();
            end = end.checked_add(len).ok_or_else(misfit)?;
            Ok((array, end))
        });
        ends.collect::<Outcome<_>>().map(Self)
    }

    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(_, end)| *end)
    }
}

fn misfit() -> Fault {
    Fault::malformed(
        "the optimizer's files do not hold as many weights as the model has: they are from another \
         save, or DeepSpeed left the weights on NVMe",
    )
}

/// The parameters that were put together, by name.
struct Weights {
    limits: Limits,
    found: HashMap<String, Object>,
    bytes: u64,
}

impl Weights {
    fn new(limits: Limits) -> Self {
        Self {
            limits,
            found: HashMap::new(),
            bytes: 0,
        }
    }

    /// Every rank has an equal share of every parameter, which is padded to allow that.
    fn add_stage_3(&mut self, groups: &[Shapes], shares: Vec<Share>) -> Outcome<()> {
        let flats = shares.into_iter().map(|share| Flat::new(share.arrays));
        let flats = flats.collect::<Outcome<Vec<_>>>()?;
        let mut start = 0u64;
        for (name, shape) in groups.iter().flatten() {
            let len = element_count(shape)?.div_ceil(flats.len() as u64);
            let end = start.checked_add(len).ok_or_else(misfit)?;
            self.add(name, shape, flats.iter().map(|flat| (flat, start..end)))?;
            start = end;
        }
        match flats.iter().all(|flat| flat.len() == start) {
            true => Ok(()),
            false => Err(misfit()),
        }
    }

    /// The parameters of a group lie end to end, and the ranks share that out.
    fn add_stage_2(&mut self, groups: &[Shapes], shares: &[Share]) -> Outcome<()> {
        for (index, group) in groups.iter().enumerate() {
            let arrays = shares.iter().map(|it| it.arrays.get(index).cloned());
            let flat = Flat::new(arrays.collect::<Option<_>>().ok_or_else(misfit)?)?;
            let mut paddings = shares[0].paddings.get(index).into_iter().flatten();
            let mut start = 0u64;
            for (name, shape) in group {
                let end = start.saturating_add(element_count(shape)?);
                self.add(name, shape, [(&flat, start..end)])?;
                start = end.saturating_add(*paddings.next().unwrap_or(&0));
            }
            let alignment = 2 * shares.len() as u64;
            if start.div_ceil(alignment) != flat.len().div_ceil(alignment) {
                return Err(misfit());
            }
        }
        Ok(())
    }

    /// Adds the parameter whose values are these ranges in turn, without the padding at their end.
    fn add<'a>(
        &mut self,
        name: &str,
        shape: &Shape,
        ranges: impl IntoIterator<Item = (&'a Flat, Range<u64>)>,
    ) -> Outcome<()> {
        let count = element_count(shape)?;
        let (mut whole, mut to) = (Assembly::new(Some([count][..].into())), 0);
        for (flat, Range { mut start, end }) in ranges {
            if end > flat.len() {
                return Err(misfit());
            }
            let end = end.min(start.saturating_add(count - to));
            for (array, array_end) in &flat.0[flat.0.partition_point(|it| it.1 < start)..] {
                self.bytes += size_of::<Part>() as u64;
                self.limits.check(Limit::HeaderBytes, self.bytes)?;
                let size = array.element_count();
                let (from, len) = (start - (array_end - size), end.min(*array_end) - start);
                whole.place(&array.clone().reshaped(&[size])?, &[Span { from, to, len }])?;
                (start, to) = (start + len, to + len);
                if start == end {
                    break;
                }
            }
        }
        let object = (whole.finish(Some(shape))).map_err(|fault| fault.in_tensor(name))?;
        self.found.insert(name.to_owned(), object);
        (self.limits).check(Limit::TensorCount, self.found.len() as u64)
    }
}
