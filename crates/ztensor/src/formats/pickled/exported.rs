//! What `torch.export.save` writes, a `.pt2` file: a zip of programs and their state dicts.
//!
//! From torch 2.9, JSON describes each tensor as a view of a member. Before, the state dict was one
//! member that `torch.save` wrote.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::kind::Leaf;
use super::storage::Storage;
use super::{misshapen, tensor, torch, walk};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::framing::pickle::Id;
use crate::framing::zip::{Archive, Member};
use crate::limits::Limit;
use crate::source::{Input, Window};
use crate::{DType, ElementType, LogicalType};

const MARKER: &str = "archive_format";
const WEIGHTS: &str = "data/weights/";
const CONSTANTS: &str = "data/constants/";
const COMPILED: &str = "data/aotinductor/";
const NOT_STATE: &str = "it is a constant of the exported program, not part of the state dict";

/// If this member shows that the archive is an exported program, the folder of the archive.
pub(super) fn folder_of(name: &[u8]) -> Option<&[u8]> {
    let is_early = name.starts_with(b"serialized_state_dict.");
    torch::folder_of(name, MARKER.as_bytes()).or(is_early.then_some(&[]))
}

/// A member that says where some of a program's tensors are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Listing {
    Saved,
    SavedConstants,
    Weights,
    Constants,
    /// The weights that AOTInductor keeps outside its library.
    CompiledWeights,
    Library,
}

/// The program that a member belongs to, and what it lists.
fn listing(name: &str) -> Option<(&str, Listing)> {
    let between = |start: &str, end: &str| name.strip_prefix(start)?.strip_suffix(end);
    let program_of_library = between(COMPILED, ".so").and_then(|path| path.split('/').next());
    let early = |stem: &str| name.starts_with(stem).then_some("");
    [
        (early("serialized_state_dict."), Listing::Saved),
        (early("serialized_constants."), Listing::SavedConstants),
        (between(WEIGHTS, ".pt"), Listing::Saved),
        (between(CONSTANTS, ".pt"), Listing::SavedConstants),
        (between(WEIGHTS, "_weights_config.json"), Listing::Weights),
        (
            between(CONSTANTS, "_constants_config.json"),
            Listing::Constants,
        ),
        (
            between(COMPILED, "/weights_config.json"),
            Listing::CompiledWeights,
        ),
        (program_of_library, Listing::Library),
    ]
    .into_iter()
    .find_map(|(program, listing)| Some((program?, listing)))
}

pub(super) fn parse(
    input: &Input,
    archive: &Archive,
    folder: &[u8],
    builder: &mut Builder,
) -> Outcome<()> {
    let mut package = Package {
        input,
        members: HashMap::new(),
        unpacked: HashMap::new(),
    };
    let mut programs: BTreeMap<&str, Vec<(Listing, &str)>> = BTreeMap::new();
    let mut window = Window::new(input);
    for (position, name) in archive.names().enumerate() {
        let Some(Ok(name)) = name.strip_prefix(folder).map(str::from_utf8) else {
            continue;
        };
        let member = archive.locate(position, &mut window, builder)?;
        package.members.insert(name, member);
        if let Some((program, listing)) = listing(name) {
            programs.entry(program).or_default().push((listing, name));
        }
    }
    for (program, listings) in &programs {
        let has = |wanted: &[Listing]| listings.iter().any(|(it, _)| wanted.contains(it));
        let has_state = has(&[Listing::Saved, Listing::Weights]);
        let has_weights = has_state || has(&[Listing::CompiledWeights]);
        let ((), contents) = builder.apart(|builder| {
            listings
                .iter()
                .try_for_each(|&(listing, name)| match listing {
                    Listing::Saved => package.add_saved(name, None, builder),
                    Listing::SavedConstants => package.skip_saved(name, builder),
                    Listing::Weights => package.add_weights(name, builder),
                    Listing::Constants => package.skip_constants(name, builder),
                    Listing::CompiledWeights if !has_state => package.add_compiled(name, builder),
                    Listing::Library if !has_weights => {
                        builder.skip(name, "AOTInductor compiled the weights into this library")
                    }
                    Listing::CompiledWeights | Listing::Library => Ok(()),
                })
        })?;
        builder.absorb(contents, if programs.len() > 1 { program } else { "" })?;
    }
    Ok(())
}

struct Package<'a> {
    input: &'a Input<'a>,
    members: HashMap<&'a str, Member>,
    /// The storage in each member that `torch.save` wrote for AOTInductor.
    unpacked: HashMap<String, Storage>,
}

impl Package<'_> {
    fn member(&self, name: &str) -> Outcome<Member> {
        let missing = || Fault::malformed(format_args!("the archive lacks its member {name:?}"));
        self.members.get(name).copied().ok_or_else(missing)
    }

    fn json<T: DeserializeOwned>(&self, name: &str, builder: &Builder) -> Outcome<T> {
        let text = self.member(name)?.read(self.input, &builder.limits)?;
        serde_json::from_slice(&text)
            .map_err(|error| Fault::malformed(format_args!("{name} is damaged: {error}")))
    }

    fn add_saved(&self, name: &str, prefix: Option<&str>, builder: &mut Builder) -> Outcome<()> {
        let saved = self.member(name)?.open(self.input, builder)?;
        torch::with_saved(&saved, builder, |document, root, builder| {
            walk::add_tensors(document, prefix, root, builder)
        })
    }

    fn skip_saved(&self, name: &str, builder: &mut Builder) -> Outcome<()> {
        let saved = self.member(name)?.open(self.input, builder)?;
        // torch leaves the member empty if there are no constants.
        if saved.len() == 0 {
            return Ok(());
        }
        torch::with_saved(&saved, builder, |document, root, builder| {
            walk::skip_tensors(document, None, root, NOT_STATE, builder)
        })
    }

    fn skip_constants(&self, name: &str, builder: &mut Builder) -> Outcome<()> {
        let Config { config } = self.json(name, builder)?;
        config
            .keys()
            .try_for_each(|name| builder.skip(name, NOT_STATE))
    }

    fn add_weights(&self, name: &str, builder: &mut Builder) -> Outcome<()> {
        let Config { config } = self.json(name, builder)?;
        let mut weights = Vec::new();
        for (name, payload) in config {
            let path = format!("{WEIGHTS}{}", payload.path_name);
            weights.push((self.member(&path)?, path, name, payload));
        }
        weights.sort_by_key(|(member, ..)| member.extent.offset);
        let mut last_saved = None;
        for (member, path, name, payload) in weights {
            let added = match payload.tensor_meta.filter(|_| !payload.use_pickle) {
                Some(meta) => meta.add_to(&name, member, builder),
                None if last_saved.replace(member.extent) == Some(member.extent) => {
                    Err(Fault::malformed("its pickle belongs to another tensor"))
                }
                None => self.add_saved(&path, Some(&name), builder),
            };
            added.or_else(|fault| builder.skip_if_unsupported(&name, fault))?;
        }
        Ok(())
    }

    fn add_compiled(&mut self, name: &str, builder: &mut Builder) -> Outcome<()> {
        type View = (String, Vec<u64>, Vec<u64>, u64);
        let views: BTreeMap<String, View> = self.json(name, builder)?;
        for (name, (file, shape, strides, offset)) in views {
            builder.limits.check(Limit::Rank, shape.len() as u64)?;
            self.storage(format!("{WEIGHTS}{file}"), builder)
                .and_then(|it| tensor::view(&it, offset, shape[..].into(), strides[..].into()))
                .and_then(|tensor| tensor.add_to(&name, builder))
                .or_else(|fault| builder.skip_if_unsupported(&name, fault))?;
        }
        Ok(())
    }

    /// The storage of the one tensor in a member, with that tensor's type.
    fn storage(&mut self, path: String, builder: &mut Builder) -> Outcome<Storage> {
        if let Some(&storage) = self.unpacked.get(&path) {
            return Ok(storage);
        }
        let saved = self.member(&path)?.open(self.input, builder)?;
        let storage = torch::with_saved(&saved, builder, |document, root, builder| {
            let leaf @ Leaf::Tensor { arguments, .. } = document.leaf(root)? else {
                return Err(Fault::unsupported("it is not a plain tensor"));
            };
            let element = document.describe(leaf, &builder.limits)?.element;
            let first = document.heap.tuple(arguments).and_then(<[Id]>::first);
            let id = *first.ok_or_else(|| misshapen("storage"))?;
            let storage = tensor::storage_of(document, id, &builder.limits)?;
            Ok(Storage { element, ..storage })
        })?;
        self.unpacked.insert(path, storage);
        Ok(storage)
    }
}

#[derive(Deserialize)]
struct Config {
    config: BTreeMap<String, Payload>,
}

#[derive(Deserialize)]
struct Payload {
    path_name: String,
    use_pickle: bool,
    tensor_meta: Option<TensorMeta>,
}

#[derive(Deserialize)]
struct TensorMeta {
    dtype: u32,
    sizes: Vec<Count>,
    strides: Vec<Count>,
    storage_offset: Count,
}

/// A number, or else a symbol.
#[derive(Deserialize)]
struct Count {
    as_int: Option<u64>,
}

impl Count {
    fn value(&self) -> Outcome<u64> {
        self.as_int
            .ok_or_else(|| Fault::unsupported("its shape is symbolic"))
    }
}

impl TensorMeta {
    fn add_to(&self, name: &str, member: Member, builder: &mut Builder) -> Outcome<()> {
        builder.limits.check(Limit::Rank, self.sizes.len() as u64)?;
        let [shape, strides] = [&self.sizes, &self.strides].map(|counts| {
            counts
                .iter()
                .map(Count::value)
                .collect::<Outcome<crate::Shape>>()
        });
        let shape = shape?;
        if member.len == 0 && !shape.contains(&0) {
            return Err(Fault::unsupported("it is a fake tensor, which has no data"));
        }
        let storage = Storage {
            member,
            element: element_type(self.dtype)?,
            start: 0,
            big_endian: false,
        };
        tensor::view(&storage, self.storage_offset.value()?, shape, strides?)?.add_to(name, builder)
    }
}

/// The numbers of `ScalarType` in the schema of `torch.export`, which are not those of torch's core.
fn element_type(number: u32) -> Outcome<ElementType> {
    Ok(match number {
        1 => DType::U8.into(),
        2 => DType::I8.into(),
        3 => DType::I16.into(),
        4 => DType::I32.into(),
        5 => DType::I64.into(),
        6 => DType::F16.into(),
        7 => DType::F32.into(),
        8 => DType::F64.into(),
        9 => LogicalType::Complex32.into(),
        10 => LogicalType::Complex64.into(),
        11 => LogicalType::Complex128.into(),
        12 => DType::Bool.into(),
        13 => DType::BF16.into(),
        28 => DType::U16.into(),
        29 => LogicalType::F8E4M3Fn.into(),
        30 => LogicalType::F8E5M2.into(),
        31 => LogicalType::F8E4M3Fnuz.into(),
        32 => LogicalType::F8E5M2Fnuz.into(),
        33 => LogicalType::F8E8M0.into(),
        34 => DType::U32.into(),
        35 => DType::U64.into(),
        _ => {
            return Err(Fault::unsupported(format_args!(
                "its type has the unknown number {number}"
            )));
        }
    })
}
