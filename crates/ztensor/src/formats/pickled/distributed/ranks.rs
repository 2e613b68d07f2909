//! One `torch.save` of a sharded state dict for each rank, as trainers on FSDP write.

use super::super::{Document, torch, walk};
use super::dtensor::Share;
use crate::DType;
use crate::catalog::{Builder, Tree};
use crate::fault::Outcome;
use crate::formats::parts::Joined;
use crate::framing::pickle::Id;
use crate::source::Input;

/// Adds the tensors of all ranks, and the first one's plain values. Returns whether any tensor is
/// distributed.
pub(crate) fn join_ranks(files: &[Input], builder: &mut Builder) -> Outcome<bool> {
    let (mut joined, mut first) = (Joined::new(builder.limits), None::<Tree>);
    let mut has_own_values = false;
    for file in files {
        let read = builder.apart(|builder| {
            torch::with_saved(file, builder, |document, root, builder| {
                read_rank(document, root, &mut joined, builder)
            })
        });
        let (tree, contents) = read.map_err(|fault| fault.in_file(&file.name()))?;
        joined.skip_all(contents.skipped);
        match &first {
            None => first = Some(tree),
            Some(_) if tree.root.has_only_tensors() => {}
            Some(first) => has_own_values |= first.root.to_text() != tree.root.to_text(),
        }
    }
    let has_parts = joined.has_parts();
    joined.add_to(builder)?;
    first.into_iter().for_each(|it| builder.add_state(None, it));
    if has_own_values {
        let reason = "their plain values differ from those of the first rank, which are kept";
        builder.skip("(other ranks)", reason)?;
    }
    Ok(has_parts)
}

fn read_rank(
    document: &Document,
    root: Id,
    joined: &mut Joined,
    builder: &mut Builder,
) -> Outcome<Tree> {
    // The walk leaves plain tensors in the catalog. Taking them as they come keeps their order.
    let mut taken = 0;
    let take_plain = |from: usize, joined: &mut Joined, builder: &Builder| {
        ((from..builder.catalog.len()).map(|index| builder.catalog.at(index)))
            .try_for_each(|(name, object)| joined.plain(name, object))
    };
    let mut on_part = |name: &str, arguments: Id, builder: &mut Builder| {
        take_plain(taken, joined, builder)?;
        // An empty tensor holds the name, by which the tree refers to the joined one.
        builder.add_plain(name, &[0], DType::U8, document.input.extent(0, 0))?;
        taken = builder.catalog.len();
        let share = Share::read(document, arguments, &builder.limits);
        (share.map_err(|fault| fault.in_tensor(name))?).place(
            document,
            name,
            joined,
            &builder.limits,
        )
    };
    let tree = walk::add_rank(document, root, &mut on_part, builder)?;
    take_plain(taken, joined, builder).map(|()| tree)
}
