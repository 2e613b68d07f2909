//! One `torch.save` of a sharded state dict for each rank, as trainers on FSDP write.

use hashbrown::HashSet;

use super::super::{Document, torch, walk};
use super::dtensor::Share;
use crate::catalog::Builder;
use crate::fault::Outcome;
use crate::formats::parts::Joined;
use crate::framing::pickle::Id;
use crate::source::Input;

/// Adds the tensors of all ranks. Returns whether any of them is distributed.
pub(crate) fn join_ranks(files: &[Input], builder: &mut Builder) -> Outcome<bool> {
    let mut joined = Joined::new(builder.limits);
    for file in files {
        let read = builder.apart(|builder| {
            torch::with_saved(file, builder, |document, root, builder| {
                read_rank(document, root, &mut joined, builder)
            })
        });
        let ((), contents) = read.map_err(|fault| fault.in_file(&file.name()))?;
        joined.skip_all(contents.skipped);
    }
    let has_parts = joined.has_parts();
    joined.add_to(builder).map(|()| has_parts)
}

fn read_rank(
    document: &Document,
    root: Id,
    joined: &mut Joined,
    builder: &mut Builder,
) -> Outcome<()> {
    // The walk leaves plain tensors in the catalog. Taking them as they come keeps their order.
    let mut taken = 0;
    let mut take_plain = |joined: &mut Joined, builder: &Builder| {
        let found = std::mem::replace(&mut taken, builder.catalog.len())..builder.catalog.len();
        (found.map(|index| builder.catalog.at(index)))
            .try_for_each(|(name, object)| joined.plain(name, object))
    };
    let mut names = HashSet::new();
    let mut on_part = |name: &str, arguments: Id, builder: &mut Builder| {
        take_plain(joined, builder)?;
        if !names.insert(name.to_owned()) {
            return builder.skip(name, "an earlier tensor's keys join to the same name");
        }
        let share = Share::read(document, arguments, &builder.limits);
        (share.map_err(|fault| fault.in_tensor(name))?).place(
            document,
            name,
            joined,
            &builder.limits,
        )
    };
    walk::add_rank(document, root, &mut on_part, builder)?;
    take_plain(joined, builder)
}
