//! `.zt` as the format of a save, whose tensors are all known.

use std::io::{BufWriter, Write};

use super::Writer;
use super::add::{Coding, check_compression};
use crate::Limits;
use crate::fault::Outcome;
use crate::framing::cbor::encode_attributes;
use crate::writer::layout::Layout;
use crate::writer::{Checkpoint, WriteOptions};

pub(in crate::writer) struct Whole<'t, 'a> {
    model: &'t Checkpoint<'a>,
    coding: Coding,
}

impl<'t, 'a> Whole<'t, 'a> {
    pub(in crate::writer) fn plan(
        model: &'t Checkpoint<'a>,
        coding: Coding,
        limits: &Limits,
    ) -> Outcome<Self> {
        encode_attributes(&model.attributes, limits)?;
        for tensor in &model.tensors {
            check_compression(coding.of(tensor).0)
                .and_then(|()| encode_attributes(&tensor.header.attributes, limits))
                .map_err(|fault| fault.in_tensor(tensor.name()))?;
        }
        Ok(Self { model, coding })
    }
}

impl Layout for Whole<'_, '_> {
    fn write(&self, out: &mut dyn Write, options: &WriteOptions) -> Outcome<u64> {
        // The save buffers, commits and names the destination.
        let out = BufWriter::with_capacity(0, out);
        let mut writer = Writer::start(String::new(), out, 0, options, |_| Ok(()))?;
        writer.manifest.attributes = self.model.attributes.clone();
        writer.manifest.gguf_types = self.model.gguf_types.clone();
        let (tensors, ties) = (&self.model.tensors, self.model.ties());
        let mut blobs = Vec::with_capacity(tensors.len());
        for (at, tensor) in tensors.iter().enumerate() {
            let coding = self.coding.of(tensor);
            let tied = (ties.get(&at)).filter(|&&first| self.coding.of(&tensors[first]) == coding);
            let blob = writer.store(tensor, coding, tied.and_then(|&first| blobs[first]));
            blobs.push(blob.map_err(|fault| fault.in_tensor(tensor.name()))?);
        }
        writer.complete()
    }
}
