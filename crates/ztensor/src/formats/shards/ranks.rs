//! Checkpoints with a file for each rank, recognised by the files' names.

use std::collections::BTreeMap;

use super::folder::Folder;
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::FileFormat;
use crate::source::Input;

/// How the names start of what trainers save by rank beside a model.
const TRAINER_STATE: [&str; 4] = ["optim", "extra_state", "rng", "scheduler"];

/// The files of one checkpoint.
pub(super) struct Ranks<'a> {
    layout: Layout<'a>,
    /// With their numbers, in that order.
    files: Vec<(u32, &'a str)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Layout<'a> {
    /// `model_world_size_2_rank_0.pt`, or another torch file with a rank between these.
    Torch { before: &'a str, after: &'a str },
    /// `shard-00001-model-00001-of-00002.safetensors`, with the count that ends it.
    SafeTensors { count: u32 },
    /// `zero_pp_rank_0_mp_rank_00_optim_states.pt`, and the model's files.
    DeepSpeed,
    /// `consolidated.00.pth`
    Meta,
}

/// The number that a text starts with, and the rest.
fn number(text: &str) -> Option<(u32, &str)> {
    let rest = text.trim_start_matches(|it: char| it.is_ascii_digit());
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

/// The rank of a file of safetensors parts, its number among that rank's files, and their count.
fn safetensors_numbers(name: &str) -> Option<(u32, u32, u32)> {
    let (rank, rest) = number(name.strip_prefix("shard-")?)?;
    let (index, rest) = number(rest.strip_prefix("-model-")?)?;
    let (count, rest) = number(rest.strip_prefix("-of-")?)?;
    (rest == ".safetensors").then_some((rank, index, count))
}

fn meta_rank(name: &str) -> Option<u32> {
    let (rank, rest) = number(name.strip_prefix("consolidated.")?)?;
    rest.starts_with('.').then_some(rank)
}

/// Whether the name shows one rank's file, of a kind whose content may not.
pub(super) fn is_of_one_rank(name: &str) -> bool {
    safetensors_numbers(name).is_some() || meta_rank(name) > Some(0)
}

impl<'a> Layout<'a> {
    fn of(name: &'a str) -> Option<(Self, u32)> {
        if let Some((rank, _, count)) = safetensors_numbers(name) {
            return Some((Self::SafeTensors { count }, rank));
        }
        if let Some(rank) = meta_rank(name) {
            return Some((Self::Meta, rank));
        }
        if name.ends_with("_model_states.pt") || name.ends_with("_optim_states.pt") {
            return Some((Self::DeepSpeed, 0));
        }
        let digits = name.rsplit_once("rank")?.1.trim_start_matches(['_', '-']);
        let (rank, after) = number(digits)?;
        let before = &name[..name.len() - digits.len()];
        let is_torch = FileFormat::named_by(name.as_ref()) == Some(FileFormat::Torch);
        is_torch.then_some((Self::Torch { before, after }, rank))
    }

    fn world_size(self) -> Option<u32> {
        let Self::Torch { before, .. } = self else {
            return None;
        };
        Some(number(before.rsplit_once("world_size_")?.1)?.0)
    }
}

impl<'a> Ranks<'a> {
    /// Sorts names into checkpoints and those that are in none. A trainer's state is in neither.
    pub(super) fn among(names: impl Iterator<Item = &'a str>) -> (Vec<Self>, Vec<&'a str>) {
        let (mut groups, mut others) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for name in names {
            match Layout::of(name) {
                Some((layout, rank)) => groups.entry(layout).or_default().push((rank, name)),
                None => others.push(name),
            }
        }
        let mut found = Vec::new();
        for (layout, mut files) in groups {
            files.sort_unstable();
            let is_set = match layout {
                Layout::Torch { .. } => layout.world_size().is_some() || files.len() > 1,
                Layout::SafeTensors { .. } => true,
                Layout::DeepSpeed => files.iter().any(|(_, it)| it.contains("zero_pp_rank_")),
                Layout::Meta => files.iter().any(|&(rank, _)| rank > 0),
            };
            if !is_set {
                others.extend(files.iter().map(|(_, name)| name));
            } else if !TRAINER_STATE.iter().any(|it| files[0].1.starts_with(it)) {
                found.push(Self { layout, files });
            }
        }
        others.sort_unstable();
        (found, others)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> {
        self.files.iter().map(|&(_, name)| name)
    }

    /// Whether the names leave no doubt that this is a model that can be joined.
    pub(super) fn is_certain(&self) -> bool {
        match self.layout {
            Layout::Torch { before, .. } => before.starts_with("model_world_size_"),
            Layout::SafeTensors { .. } | Layout::DeepSpeed => true,
            Layout::Meta => false,
        }
    }

    #[cfg_attr(not(feature = "all-formats"), allow(unused_variables))]
    pub(super) fn parse(&self, folder: &Folder, builder: &mut Builder) -> Outcome<FileFormat> {
        match self.layout {
            #[cfg(feature = "pickle")]
            Layout::Torch { before, after } => {
                let world_size = self.layout.world_size();
                let present = Vec::from_iter(self.files.iter().map(|&(rank, _)| rank));
                let is_missing = |rank: &u32| present.binary_search(rank).is_err();
                if let Some(rank) = (0..world_size.unwrap_or(0)).find(is_missing) {
                    folder.open(&format!("{before}{rank}{after}"), builder)?;
                }
                let files = self.open(folder, builder)?;
                let has_parts = crate::formats::pickled::distributed::join_ranks(&files, builder)?;
                // Without a sign that they belong together, they may be LoRAs of several ranks.
                if !has_parts && world_size.is_none() && !builder.catalog.is_empty() {
                    return Err(super::folder::several_models(self.names()));
                }
                Ok(FileFormat::Torch)
            }
            #[cfg(feature = "pickle")]
            Layout::DeepSpeed => {
                let names = Vec::from_iter(self.names());
                crate::formats::pickled::distributed::join_zero(&folder.path, &names, builder)?;
                Ok(FileFormat::Torch)
            }
            #[cfg(feature = "safetensors")]
            Layout::SafeTensors { count } => {
                use crate::formats::parts::{Joined, safetensors::join};
                // A rank leaves out the files that it has nothing for, but some rank has each.
                let numbers = self.names().filter_map(safetensors_numbers);
                let present = hashbrown::HashSet::<u32>::from_iter(numbers.map(|it| it.1));
                if let Some(index) = (1..=count).find(|index| !present.contains(index)) {
                    let name = format!("shard-00001-model-{index:05}-of-{count:05}.safetensors");
                    folder.open(&name, builder)?;
                }
                let files = self.open(folder, builder)?;
                join(&files, Joined::new(builder.limits), builder)?;
                let last = self.files.last().map_or(0, |&(rank, _)| rank);
                let reason = format_args!(
                    "the files do not record how many ranks saved them; if it was more than \
                     {last}, the tensors are cut short"
                );
                builder.skip("(further ranks)", reason)?;
                Ok(FileFormat::SafeTensors)
            }
            Layout::Meta => Err(Fault::unsupported(format_args!(
                "{:?} and the files like it each hold a slice of most tensors, and do not record \
                 along which axis they were cut; use the release of this model for transformers, \
                 or join the slices with the model's own code",
                self.files[0].1
            ))),
            #[cfg(not(all(feature = "pickle", feature = "safetensors")))]
            _ => Err(Fault::unsupported("this build does not read its format")),
        }
    }

    fn open(&self, folder: &Folder, builder: &mut Builder) -> Outcome<Vec<Input<'static>>> {
        builder.files.prefetch_files(&folder.path, self.names());
        self.names().map(|it| folder.open(it, builder)).collect()
    }
}

/// Says so where a file that is opened alone is one of Meta's, which its rank's process may want.
pub(crate) fn note_other_slices(input: &Input, builder: &mut Builder) -> Outcome<()> {
    let Some((folder, name)) = input.path().and_then(|it| it.parent().zip(it.file_name())) else {
        return Ok(());
    };
    let Some((name, rank)) = name.to_str().and_then(|it| Some((it, meta_rank(it)?))) else {
        return Ok(());
    };
    let listed = builder.files.list(folder).unwrap_or_default();
    if rank > 0 || listed.iter().any(|it| meta_rank(&it.name) > Some(0)) {
        let reason = format_args!("{name} holds only one rank's slice of most tensors");
        builder.skip("(other ranks)", reason)?;
    }
    Ok(())
}
