//! `.zt` as the format of a save, whose tensors are all known.

use std::io::{BufWriter, Write};

use super::Writer;
use super::add::check_compression;
use crate::fault::Outcome;
use crate::framing::cbor::encode_attributes;
use crate::writer::layout::Layout;
use crate::writer::{Checkpoint, WriteOptions};
use crate::{Checksum, Compression, Limits};

pub(in crate::writer) struct Whole<'t, 'a> {
    model: &'t Checkpoint<'a>,
    compression: Compression,
    checksum: Checksum,
}

impl<'t, 'a> Whole<'t, 'a> {
    pub(in crate::writer) fn plan(
        model: &'t Checkpoint<'a>,
        compression: Compression,
        checksum: Checksum,
        limits: &Limits,
    ) -> Outcome<Self> {
        encode_attributes(&model.attributes, limits)?;
        for tensor in &model.tensors {
            check_compression(tensor.header.compression.unwrap_or(compression))
                .and_then(|()| encode_attributes(&tensor.header.attributes, limits))
                .map_err(|fault| fault.in_tensor(tensor.name()))?;
        }
        Ok(Self {
            model,
            compression,
            checksum,
        })
    }
}

impl Layout for Whole<'_, '_> {
    fn write(&self, out: &mut dyn Write, options: &WriteOptions) -> Outcome<u64> {
        // The save buffers, commits and names the destination.
        let out = BufWriter::with_capacity(0, out);
        let mut writer = Writer::start(String::new(), out, 0, options, |_| Ok(()))?;
        writer.manifest.attributes = self.model.attributes.clone();
        writer.manifest.gguf_types = self.model.gguf_types.clone();
        for tensor in &self.model.tensors {
            let compression = tensor.header.compression.unwrap_or(self.compression);
            let checksum = tensor.header.checksum.unwrap_or(self.checksum);
            writer
                .store(tensor, compression, checksum)
                .map_err(|fault| fault.in_tensor(tensor.name()))?;
        }
        writer.complete()
    }
}
