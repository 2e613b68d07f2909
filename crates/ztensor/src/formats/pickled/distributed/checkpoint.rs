//! What `torch.distributed.checkpoint` writes. Each rank saves its part of each tensor with
//! `torch.save`, end to end in a `.distcp` file, and `.metadata` says where the parts belong.

use std::collections::BTreeMap;
use std::path::Path;

use super::super::{torch, walk};
use super::metadata::{Entry, Item, Metadata, Whole};
use super::to_part;
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::parts::Assembly;
use crate::formats::{FileFormat, Fit, Parser};
use crate::framing::pickle;
use crate::source::Input;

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
    if files.are_safetensors {
        return files.join_safetensors(&entries, builder);
    }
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
    by_name: BTreeMap<&'a str, Input<'static>>,
    are_safetensors: bool,
}

impl<'a> DataFiles<'a> {
    fn open(metadata: &Input, entries: &'a [Entry], builder: &mut Builder) -> Outcome<Self> {
        let mut items: BTreeMap<&str, Vec<&Item>> = BTreeMap::new();
        for (_, item) in entries.iter().flat_map(|entry| entry.parts.values()) {
            items.entry(&item.file).or_default().push(item);
        }
        if let Some(folder) = metadata.path().and_then(Path::parent) {
            builder.files.prefetch_files(folder, items.keys());
        }
        let (mut by_name, mut are_safetensors) = (BTreeMap::new(), false);
        for (name, items) in items {
            let file = builder.open_beside(metadata, name)?;
            are_safetensors |= is_safetensors(&file);
            if !are_safetensors {
                announce(&file, items).map_err(|fault| fault.in_file(&file.name()))?;
            }
            by_name.insert(name, file);
        }
        Ok(Self {
            by_name,
            are_safetensors,
        })
    }

    /// Such files say where their parts belong, and the metadata adds only the whole shapes.
    #[cfg(feature = "safetensors")]
    fn join_safetensors(&self, entries: &[Entry], builder: &mut Builder) -> Outcome<()> {
        use crate::formats::parts::{Joined, safetensors::join};
        let mut joined = Joined::new(builder.limits);
        for Entry { name, tensor, .. } in entries {
            match tensor {
                Some(it) => joined.parts(name, Some(&it.shape), 0)?.assume(it.element),
                None => builder.skip(name, "it is an object among safetensors files")?,
            }
        }
        join(self.by_name.values(), joined, builder)
    }

    #[cfg(not(feature = "safetensors"))]
    fn join_safetensors(&self, _: &[Entry], _: &mut Builder) -> Outcome<()> {
        Err(Fault::unsupported("this build does not read safetensors"))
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
                walk::add_saved(document, Some(&entry.name), root, builder)
            })
        })
    }

    fn add_tensor(&self, entry: &Entry, whole: &Whole, builder: &mut Builder) -> Outcome<()> {
        let mut assembly = Assembly::new(Some(whole.shape.clone()));
        assembly.assume(whole.element);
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
            // Megatron lists its parts with leading axes that the saved tensors lack.
            assembly.place_at(&to_part(part)?.reshaped(shape)?, origin)?;
        }
        builder.add(&entry.name, assembly.finish(None)?)
    }
}

fn is_safetensors(file: &Input) -> bool {
    let head = file.read_array::<9>(0, "its header");
    head.is_ok_and(|head| head[8] == b'{' && !crate::framing::zip::is_zip(&head))
}

/// Checks that the items lie apart in the file, and asks for all their headers at once.
fn announce(file: &Input, mut items: Vec<&Item>) -> Outcome<()> {
    items.sort_unstable_by_key(|item| item.offset);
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
