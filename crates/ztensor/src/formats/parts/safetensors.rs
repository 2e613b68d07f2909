//! The safetensors files of `torch.distributed.checkpoint`. A file's metadata says where each of its
//! tensors starts in the whole one. It does not give the whole one's shape.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Joined, Part, one_rank};
use crate::catalog::{Builder, Recipe};
use crate::fault::{Fault, Outcome};
use crate::formats::safetensors::add_tensors;
use crate::limits::Limit;
use crate::source::Input;

pub(crate) const SHARDING_KEY: &str = "DCP_SHARDING_INFO";
const VERSION_KEY: &str = "DCP_VERSION";

#[derive(Deserialize)]
struct Position {
    saved_offsets: Vec<u64>,
}

fn positions(sharding: &str) -> Outcome<BTreeMap<String, Position>> {
    serde_json::from_str(sharding)
        .map_err(|error| Fault::malformed(format_args!("its {SHARDING_KEY} is damaged: {error}")))
}

/// The first rank's parts all start at zero, as whole tensors do, so only its name tells.
pub(crate) fn refuse_one_rank(input: &Input, sharding: &str) -> Outcome<()> {
    let name = input.path().and_then(|path| path.file_name()?.to_str());
    let is_named = name.is_some_and(|it| it.starts_with("shard-") || it.ends_with(".distcp"));
    let mut offsets = (positions(sharding)?.into_values()).flat_map(|it| it.saved_offsets);
    match is_named || offsets.any(|offset| offset > 0) {
        true => Err(one_rank("a distributed checkpoint")),
        false => Ok(()),
    }
}

/// Adds the tensors that these files hold parts of. `joined` has the shapes that are known.
pub(crate) fn join<'a>(
    files: impl IntoIterator<Item = &'a Input<'a>>,
    mut joined: Joined,
    builder: &mut Builder,
) -> Outcome<()> {
    for file in files {
        let read = builder.apart(|builder| {
            place_parts(file, &mut joined, builder)?;
            Ok(std::mem::take(&mut builder.attributes))
        });
        let (attributes, _) = read.map_err(|fault| fault.in_file(&file.name()))?;
        for (key, value) in attributes {
            // These describe a file, and would be false of the model.
            if ![SHARDING_KEY, VERSION_KEY].contains(&key.as_str()) {
                builder.set_attribute(key, value);
            }
        }
    }
    joined.add_to(builder)
}

fn place_parts(file: &Input, joined: &mut Joined, builder: &mut Builder) -> Outcome<()> {
    let positions = match add_tensors(file, builder)? {
        Some(sharding) => positions(&sharding)?,
        None => BTreeMap::new(),
    };
    for (name, object) in builder.catalog.iter() {
        let origin = match positions.get(name) {
            Some(position) => &position.saved_offsets[..],
            // As for torch, a file without positions holds whole tensors.
            None if positions.is_empty() && !joined.contains(name) => &vec![0; object.shape.len()],
            None => {
                let problem = format_args!("{SHARDING_KEY} does not say where this part lies");
                return Err(Fault::malformed(problem).in_tensor(name));
            }
        };
        builder.limits.check(Limit::Rank, origin.len() as u64)?;
        let (element, extent) = (object.element_type(), object.main().extent);
        let whole = joined.parts(name, None, 1)?;
        Part::new(&object.shape, element, extent, Recipe::default())
            .and_then(|part| whole.place_at(&part, origin))
            .or_else(|fault| whole.tolerate(fault))
            .map_err(|fault| fault.in_tensor(name))?;
    }
    for entry in &builder.skipped {
        (joined.parts(&entry.name, None, 0)?).tolerate(Fault::unsupported(&entry.reason))?;
    }
    Ok(())
}
