//! Decides everything about a save before its first byte is written.

use hashbrown::HashSet;

use super::{Checkpoint, SaveOptions};
use crate::fault::{Fault, Outcome};
use crate::writer::layout::{self, Layout, Shards, Warnings};
use crate::writer::{NewTensor, zt};
use crate::{Error, FileFormat};

pub(super) struct Plan<'t> {
    pub(super) format: FileFormat,
    pub(super) files: Files<'t>,
    pub(super) warnings: Vec<String>,
}

pub(super) enum Files<'t> {
    One(Box<dyn Layout + 't>),
    Shards(Shards<'t>),
}

impl<'t> Plan<'t> {
    /// `name` is what errors call the destination.
    pub(super) fn new(
        model: &'t Checkpoint,
        format: FileFormat,
        options: &SaveOptions,
        name: &str,
    ) -> crate::Result<Self> {
        if let Some(problem) = misfit(model, format, options) {
            return Err(Error::InvalidArgument(format!("{name}: {problem}")));
        }
        let mut warnings = Warnings::default();
        let files = check_tensors(model, options)
            .and_then(|()| super::state::check(model, format, &options.write.limits))
            .and_then(|()| lay_out(model, format, options, &mut warnings))
            .map_err(|fault| fault.in_file(name))?;
        Ok(Self {
            format,
            files,
            warnings: warnings.0,
        })
    }
}

/// What is wrong with the options, if they ask for something that cannot be done.
fn misfit(model: &Checkpoint, format: FileFormat, options: &SaveOptions) -> Option<String> {
    let sharded = options.max_shard_size.is_some();
    let zt_only = options.needs_zt();
    if sharded && format != FileFormat::SafeTensors {
        Some(format!(
            "only safetensors is written as shards, not {format}"
        ))
    } else if sharded && model.tensors.is_empty() {
        Some("a model without tensors cannot be written as shards".to_owned())
    } else if zt_only && format != FileFormat::Zt {
        Some(format!(
            "only .zt has a choice of compression and checksum, not {format}"
        ))
    } else {
        None
    }
}

fn check_tensors(model: &Checkpoint, options: &SaveOptions) -> Outcome<()> {
    let mut names = HashSet::with_capacity(model.tensors.len());
    for tensor in &model.tensors {
        let name = tensor.name();
        if !names.insert(name) {
            return Err(Fault::malformed(format_args!(
                "two tensors are named {name:?}"
            )));
        }
        tensor
            .check(&options.write.limits)
            .map_err(|fault| fault.in_tensor(name))?;
    }
    Ok(())
}

fn lay_out<'t>(
    model: &'t Checkpoint,
    format: FileFormat,
    options: &SaveOptions,
    warnings: &mut Warnings,
) -> Outcome<Files<'t>> {
    let limits = &options.write.limits;
    if format != FileFormat::Zt {
        let tensors = model.tensors.iter();
        let annotated = tensors.filter(|tensor| !tensor.header.attributes.is_empty());
        warnings.about(
            &format!("{format} holds no metadata for a tensor, so it is dropped from"),
            annotated.map(NewTensor::name),
        );
        let mut tied = Vec::from_iter(model.ties().into_keys());
        tied.sort_unstable();
        warnings.about(
            &format!("{format} cannot tie weights, so each of these takes a copy of its own"),
            tied.into_iter().map(|at| model.tensors[at].name()),
        );
    }
    Ok(Files::One(match format {
        FileFormat::Zt => Box::new(zt::Whole::plan(model, options.coding, limits)?),
        #[cfg(feature = "safetensors")]
        FileFormat::SafeTensors => match options.max_shard_size {
            None => Box::new(layout::safetensors::single(model, limits, warnings)?),
            Some(max_len) => {
                let shards = layout::safetensors::sharded(model, max_len, limits, warnings);
                return shards.map(Files::Shards);
            }
        },
        #[cfg(feature = "gguf")]
        FileFormat::Gguf => Box::new(layout::gguf::plan(model, limits, warnings)?),
        #[cfg(feature = "npz")]
        FileFormat::Npz => Box::new(layout::npz::plan(model, warnings)?),
        other => {
            return Err(Fault::unsupported(format_args!(
                "this build cannot write {other} files"
            )));
        }
    }))
}
