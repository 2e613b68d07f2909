//! What differs when a contender reads the user's own model.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;

use anyhow::{Result, bail};

use super::contenders::Unsupported;
use super::{Goal, Task, sliced_shape};
use crate::model::{Digest, Dtype};

/// Our reader has opened this model, so a rival's error is a limit of its library, unless the
/// system refused something.
pub fn excuse(error: anyhow::Error) -> anyhow::Error {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    if error.is::<Unsupported>() || causes.any(|cause| cause.raw_os_error().is_some()) {
        return error;
    }
    Unsupported(format!("the library cannot read this model: {error:#}")).into()
}

/// Gives the manifest's type and shape to tensors that it lists only as the plain arrays that
/// store them, such as complex numbers, and refuses a read that lacks a tensor.
pub fn reconcile(task: &Task, digests: &mut [Digest]) -> Result<()> {
    let wanted = task.wanted()?;
    let delivered: HashSet<_> = digests.iter().map(|digest| &digest.name).collect();
    let lacking = wanted.iter().find(|it| !delivered.contains(&it.name));
    if let (Some(tensor), false) = (lacking, matches!(task.goal, Goal::Blocks(_))) {
        bail!("it finds no tensor {:?}", tensor.name);
    }
    let plain = wanted.iter().filter(|tensor| tensor.real.is_none());
    let plain: HashMap<_, _> = plain.map(|tensor| (&tensor.name, tensor)).collect();
    for digest in digests {
        if let (Some(tensor), Err(_)) = (plain.get(&digest.name), digest.dtype.parse::<Dtype>()) {
            digest.dtype = tensor.dtype.clone();
            digest.shape = match &task.goal {
                Goal::Slices(slices) => {
                    sliced_shape(&tensor.shape, &slices[&tensor.name])?.to_vec()
                }
                _ => tensor.shape.clone(),
            };
        }
    }
    Ok(())
}

/// Makes `code`, which reads the one file at `path`, read each of the `files` of the folder or
/// index at `model`.
pub fn for_each_file(code: String, model: &Path, files: &[&Path]) -> String {
    let (folder, join) = match model.is_dir() {
        true => (model, "join"),
        false => (model.parent().unwrap_or(model), "with_file_name"),
    };
    if files == [model] {
        return code;
    }
    let names = files
        .iter()
        .map(|file| file.strip_prefix(folder).unwrap_or(file));
    let names = Vec::from_iter(names);
    format!(
        "for file in {names:?} {{ let path = std::path::Path::new(&path).{join}(file); {code} \
         /* use this file's tensors here */ }}"
    )
}
