//! What `torch.distributed.checkpoint` writes. Each rank saves its part of each tensor with
//! `torch.save`, end to end in a `.distcp` file, and `.metadata` says where the parts belong.

mod metadata;

use std::collections::BTreeMap;
use std::path::Path;

use super::{Described, tensor, torch, walk};
use crate::catalog::{Arrangement, Builder, Recipe, Tile, component_from};
use crate::fault::{Fault, Outcome};
use crate::formats::{FileFormat, Fit, Parser};
use crate::framing::pickle;
use crate::source::Input;
use crate::{LogicalType, Shape};
use metadata::{Entry, Item, Metadata, Whole};

pub(crate) const PARSER: Parser = Parser {
    format: FileFormat::Torch,
    extensions: &[],
    sniff,
    parse,
};

/// The module of the pickle's first class, under its present and its earlier name.
const MODULES: [&[u8]; 2] = [
    b"torch.distributed.checkpoint.metadata",
    b"torch.distributed._shard.checkpoint.metadata",
];
/// Covers the directory at the end of one item, or the pickle at the start of the next.
const HEADER_SPAN: u64 = 4096;

fn sniff(head: &[u8], _: &Input) -> Fit {
    // The name follows the protocol, and from protocol 4 the length of a frame and its own.
    let is_at = |at: usize| {
        let rest = head.get(at..).unwrap_or_default();
        MODULES.iter().any(|module| rest.starts_with(module))
    };
    if pickle::starts_with_protocol(head) && (is_at(3) || is_at(13)) {
        Fit::Certain
    } else {
        Fit::No
    }
}

fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    let Metadata { entries, .. } = read_all_ranks(input, builder)?;
    builder.reserve(entries.len() as u64, input.len())?;
    let files = DataFiles::open(input, &entries, builder)?;
    for entry in &entries {
        let added = match &entry.tensor {
            Some(whole) => files.add_tensor(entry, whole, builder),
            None => files.add_object(entry, builder),
        };
        added.or_else(|fault| builder.skip_if_unsupported(&entry.name, fault))?;
    }
    Ok(())
}

/// Ranks that save without talking to each other write `__0.metadata`, `__1.metadata` and so on.
fn read_all_ranks(input: &Input, builder: &mut Builder) -> Outcome<Metadata> {
    let mut metadata = Metadata::default();
    let rank_of = |name: &str| {
        name.strip_prefix("__")?
            .strip_suffix(".metadata")?
            .parse()
            .ok()
    };
    let own_rank = |path: &Path| rank_of(path.file_name()?.to_str()?);
    let Some(folder) = input
        .path()
        .filter(|path| own_rank(path).is_some())
        .and_then(Path::parent)
    else {
        metadata.read(input, &builder.limits)?;
        return Ok(metadata);
    };
    // A rank that failed may have left its data and no metadata.
    let listed = builder.files.list(folder)?;
    let ranks = listed.iter().filter_map(|entry| {
        let of_data = entry.name.strip_prefix("__")?.split_once('_');
        rank_of(&entry.name).or_else(|| of_data?.0.parse::<u32>().ok())
    });
    for rank in 0..=ranks.max().unwrap_or(0) {
        let file = builder.open_beside(input, &format!("__{rank}.metadata"))?;
        metadata
            .read(&file, &builder.limits)
            .map_err(|fault| fault.in_file(&file.name()))?;
    }
    Ok(metadata)
}

struct DataFiles<'a> {
    metadata: &'a Input<'a>,
    by_name: BTreeMap<&'a str, Input<'static>>,
}

impl<'a> DataFiles<'a> {
    fn open(metadata: &'a Input, entries: &'a [Entry], builder: &mut Builder) -> Outcome<Self> {
        let mut items: BTreeMap<&str, Vec<&Item>> = BTreeMap::new();
        for (_, item) in entries.iter().flat_map(|entry| entry.parts.values()) {
            items.entry(&item.file).or_default().push(item);
        }
        if let Some(folder) = metadata.path().and_then(Path::parent) {
            builder.files.prefetch_files(folder, items.keys());
        }
        let mut by_name = BTreeMap::new();
        for (name, items) in items {
            let file = builder.open_beside(metadata, name)?;
            announce(&file, items).map_err(|fault| fault.in_file(&file.name()))?;
            by_name.insert(name, file);
        }
        Ok(Self { metadata, by_name })
    }

    /// What `torch.save` wrote for an item, as a file of its own.
    fn saved(&self, item: &Item, builder: &mut Builder) -> Outcome<Input<'static>> {
        let stored = self.by_name[&*item.file].slice(item.offset, item.len, "a saved part")?;
        match &item.transforms[..] {
            [] => Ok(stored),
            [only] if only == "stream.zstd/1" => {
                let section = stored.section(0, stored.len(), "a saved part")?;
                builder.unpack(&stored, zstd::Decoder::new(section)?)
            }
            others => Err(Fault::unsupported(format_args!(
                "it was saved through the extensions {others:?}"
            ))),
        }
    }

    /// Adds the tensors in an entry that is saved whole.
    fn add_object(&self, entry: &Entry, builder: &mut Builder) -> Outcome<()> {
        entry.parts.values().try_for_each(|(_, item)| {
            let saved = self.saved(item, builder)?;
            torch::with_saved(&saved, builder, |document, root, builder| {
                walk::add_tensors(document, Some(&entry.name), root, builder)
            })
        })
    }

    fn add_tensor(&self, entry: &Entry, whole: &Whole, builder: &mut Builder) -> Outcome<()> {
        let mut tiles = Vec::with_capacity(entry.parts.len());
        let mut kind = None;
        for (origin, (shape, item)) in &entry.parts {
            let saved = self.saved(item, builder)?;
            let part = torch::with_saved(&saved, builder, |document, root, builder| {
                Ok(document.dense(root, &builder.limits))
            })
            .map_err(|fault| fault.within(format_args!("its part in {:?}", item.file)))?;
            let part = match part {
                // Such as a quantized tensor, which torch cannot cut into parts.
                Err(_) if entry.parts.len() == 1 && *shape == whole.shape => {
                    return self.add_object(entry, builder);
                }
                part => part?,
            };
            let own = (part.element, part.recipe.fixups);
            if *kind.get_or_insert(own) != own {
                return Err(Fault::unsupported("its parts are of different types"));
            }
            tiles.push(tile(part, origin, shape)?);
        }
        let Some((element, fixups)) = kind.or(whole.element.map(|it| (it, Default::default())))
        else {
            return Err(Fault::unsupported("its type is unknown"));
        };
        let in_pairs = element.logical() == Some(LogicalType::F4E2M1);
        let described = Described {
            shape: match in_pairs {
                true => tensor::with_pairs_apart(&whole.shape),
                false => whole.shape.clone(),
            },
            element,
            extent: self.metadata.extent(0, 0),
            recipe: Recipe {
                shape: in_pairs.then(|| whole.shape.clone()),
                arrangement: Arrangement::Tiled(tiles),
                fixups,
                ..Recipe::default()
            },
        };
        described.add_to(&entry.name, builder)
    }
}

/// Checks that the items lie apart in the file, and asks for all their headers at once.
fn announce(file: &Input, mut items: Vec<&Item>) -> Outcome<()> {
    items.sort_unstable_by_key(|item| item.offset);
    let is_safetensors = file.len() > 8 && file.read_array(8, "its header")? == *b"{";
    if is_safetensors && !crate::framing::zip::is_zip(&file.read_array::<4>(0, "its header")?) {
        return Err(Fault::unsupported(
            "this part of a distributed checkpoint is a safetensors file; open it by itself",
        ));
    }
    let mut end = 0;
    for item in items {
        file.require(item.offset, item.len, "a saved part")?;
        if item.offset < end {
            return Err(Fault::malformed("two saved parts overlap"));
        }
        end = item.offset + item.len;
        file.prefetch(end.saturating_sub(HEADER_SPAN), 2 * HEADER_SPAN);
    }
    Ok(())
}

/// Places a saved part, whose shape the metadata gives as torch counts it.
fn tile(part: Described, origin: &[u64], shape: &Shape) -> Outcome<Tile> {
    let strides = match &part.recipe.arrangement {
        Arrangement::Strided(strides) => Some(strides.clone()),
        _ => None,
    };
    let stored_shape = part.recipe.shape.as_ref().unwrap_or(&part.shape);
    // Megatron lists its parts with leading axes that the saved tensors lack.
    let is_reshaped = strides.is_some() && stored_shape != shape;
    if !part.recipe.filters.is_empty() || is_reshaped {
        return Err(Fault::unsupported(
            "one of its parts is compressed, or has another shape than the metadata gives",
        ));
    }
    let width = part.element.bits().div_ceil(8);
    let listed = shape
        .iter()
        .try_fold(width, |all, one| all.checked_mul(*one));
    let saved = component_from(&part.shape, part.element, part.extent, part.recipe)?;
    if listed != Some(saved.byte_len()) {
        return Err(Fault::malformed(format_args!(
            "its part at {origin:?} has shape {:?}, not {shape:?}",
            part.shape
        )));
    }
    Ok(Tile {
        origin: origin.to_vec(),
        shape: shape.to_vec(),
        strides,
        extent: saved.extent,
    })
}
