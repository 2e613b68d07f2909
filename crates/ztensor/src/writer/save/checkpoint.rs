//! A whole model that is to be saved.

use std::borrow::Cow;
use std::io::{Read, Seek};
use std::path::Path;

use super::{SaveOptions, Saved};
use crate::model::GgufTypes;
use crate::writer::NewTensor;
use crate::writer::tensor::{Data, Origin};
use crate::{Attributes, FileFormat, Reader, Result, Skipped, TensorElement, Value};

/// The tensors and metadata of a model, to be saved in one call. It borrows the data.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.zt");
/// let mut model = ztensor::Checkpoint::new();
/// model.add("bias", &[2], &[0.5f32, 1.5]);
/// model.set_attribute("format", "pt");
/// model.save(&path)?;
/// # Ok::<(), ztensor::Error>(())
/// ```
#[derive(Default)]
pub struct Checkpoint<'a> {
    pub(in crate::writer) tensors: Vec<NewTensor<'a>>,
    pub(in crate::writer) attributes: Attributes,
    pub(in crate::writer) gguf_types: GgufTypes,
    pub(in crate::writer) declares_attributes: bool,
    /// The open models that anything was taken from, each once.
    pub(super) origins: Vec<&'a dyn Origin>,
    /// Whether one of those was saved by torch. A snapshot keeps this, and not the models.
    pub(in crate::writer) is_from_torch: bool,
}

impl<'a> Checkpoint<'a> {
    /// A model with no tensors and no metadata.
    pub fn new() -> Self {
        Self::default()
    }

    /// Every tensor and all metadata of an open model. The data is streamed during the save, which
    /// fails if one of the model's files has changed since it was opened.
    pub fn from_reader<R: Read + Seek>(reader: &'a Reader<R>) -> Self {
        let positions = 0..reader.tensors().len();
        Self {
            tensors: positions.map(|at| NewTensor::copy_of(reader, at)).collect(),
            attributes: super::state::attributes_of(reader),
            gguf_types: reader.gguf_types().clone(),
            declares_attributes: reader.has_attributes() && reader.attributes().is_empty(),
            origins: vec![reader],
            is_from_torch: reader.file_format() == FileFormat::Torch,
        }
    }

    /// Adds a dense tensor.
    pub fn add<T: TensorElement>(
        &mut self,
        name: impl Into<Cow<'a, str>>,
        shape: &[u64],
        values: &'a [T],
    ) {
        self.push(NewTensor::new(name, shape, values));
    }

    /// Adds any tensor.
    pub fn push(&mut self, tensor: NewTensor<'a>) {
        if let Some(&Data::Stored(origin, _)) = tensor.data.first() {
            let is_same = |known: &&dyn Origin| std::ptr::addr_eq(*known, origin);
            if !self.origins.iter().rev().any(is_same) {
                self.origins.push(origin);
                self.is_from_torch |= origin.file_format() == FileFormat::Torch;
            }
        }
        self.tensors.push(tensor);
    }

    /// Keeps only the tensors whose names `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.tensors.retain(|tensor| keep(tensor.name()));
    }

    /// Sets one item of the model's metadata.
    pub fn set_attribute(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        self.attributes.insert(key.into(), value.into());
    }

    /// The model's metadata.
    pub fn attributes_mut(&mut self) -> &mut Attributes {
        &mut self.attributes
    }

    /// Gives a safetensors file its table of metadata even if that is empty.
    pub fn declare_attributes(&mut self) {
        self.declares_attributes = true;
    }

    /// Names the type that GGUF is to store a key's value in, if that holds it exactly. `types` are
    /// GGUF's numbers: that of the value, and then that of the items of each array.
    pub fn set_gguf_type(&mut self, key: &str, types: &[u8]) {
        self.gguf_types.retain(|(other, _)| other != key);
        self.gguf_types.push((key.to_owned(), types.to_owned()));
    }

    /// How many tensors it has.
    pub fn len(&self) -> usize {
        self.tensors.len()
    }

    /// Whether it has no tensors.
    pub fn is_empty(&self) -> bool {
        self.tensors.is_empty()
    }

    /// Bytes in all tensors, which is what the progress of a save counts.
    pub fn byte_len(&self) -> u64 {
        let sizes = self.tensors.iter().map(NewTensor::byte_len);
        sizes.fold(0, u64::saturating_add)
    }

    /// Saves in the format that the extension names, as [`SaveOptions::save`] does by default.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<Saved> {
        SaveOptions::new().save(self, path)
    }

    /// Why it has no tensors, if it is copied from a model that holds something else instead.
    pub(super) fn why_empty(&self) -> Option<String> {
        use FileFormat::{Gguf, Npz, SafeTensors, Zt};
        let origin = self.origins.first().filter(|_| self.tensors.is_empty())?;
        match (origin.skipped().first(), origin.file_format()) {
            (Some(Skipped { name, reason, .. }), _) => Some(format!(
                "every entry of the source was skipped, such as {name:?}: {reason}"
            )),
            (None, Zt | SafeTensors | Gguf | Npz) => None,
            (None, format) => Some(format!("the {format} source holds only other things")),
        }
    }

    /// Fails if a model that is copied from has changed, since what was read may then be a mix.
    pub(super) fn check_origins(&self) -> Result<()> {
        self.origins
            .iter()
            .try_for_each(|origin| origin.check_unchanged())
    }
}

impl<'a> Extend<NewTensor<'a>> for Checkpoint<'a> {
    fn extend<I: IntoIterator<Item = NewTensor<'a>>>(&mut self, tensors: I) {
        tensors.into_iter().for_each(|tensor| self.push(tensor));
    }
}

impl<'a> FromIterator<NewTensor<'a>> for Checkpoint<'a> {
    fn from_iter<I: IntoIterator<Item = NewTensor<'a>>>(tensors: I) -> Self {
        let mut model = Self::new();
        model.extend(tensors);
        model
    }
}

impl std::fmt::Debug for Checkpoint<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Checkpoint")
            .field("tensors", &self.tensors.len())
            .finish_non_exhaustive()
    }
}
