//! How each format lays out a file whose tensors are all known. Whatever a format cannot hold is
//! found here, before anything is written.

#[cfg(feature = "gguf")]
pub(super) mod gguf;
#[cfg(feature = "npz")]
pub(super) mod npz;
#[cfg(feature = "safetensors")]
pub(super) mod safetensors;

use std::io::{self, Read, Write};

use super::tensor::Part;
use super::{NewTensor, WriteOptions};
use crate::fault::{Fault, Outcome};
use crate::{FileFormat, Format};

/// One file, ready to be written.
pub(super) trait Layout {
    /// Writes the whole file in order, and returns its size.
    fn write(&self, out: &mut dyn Write, options: &WriteOptions) -> Outcome<u64>;

    /// The size, if it is known before the file is written.
    fn size(&self) -> Option<u64> {
        None
    }
}

/// Several files, and an index that lists them.
pub(super) struct Shards<'t> {
    pub(super) files: Vec<Box<dyn Layout + 't>>,
    pub(super) index: Box<IndexText<'t>>,
}

/// Makes the text of an index from the names that its shards are given.
type IndexText<'t> = dyn Fn(&[String]) -> String + 't;

/// A header, and then each tensor's bytes.
pub(super) struct Flat<'t, 'a> {
    pub(super) header: Vec<u8>,
    pub(super) tensors: Vec<&'t NewTensor<'a>>,
    /// Zeros pad the header and each tensor to a multiple of this.
    pub(super) alignment: u64,
}

impl Layout for Flat<'_, '_> {
    fn write(&self, out: &mut dyn Write, options: &WriteOptions) -> Outcome<u64> {
        let pad = |out: &mut dyn Write, len: u64| {
            let padded = len.next_multiple_of(self.alignment);
            if padded > len {
                io::copy(&mut io::repeat(0).take(padded - len), out)?;
            }
            Ok::<_, io::Error>(padded)
        };
        out.write_all(&self.header)?;
        let mut size = pad(out, self.header.len() as u64)?;
        for tensor in &self.tensors {
            tensor
                .stream(0, options, &mut |bytes| out.write_all(bytes))
                .map_err(|fault| fault.in_tensor(tensor.name()))?;
            size += pad(out, tensor.byte_len())?;
        }
        Ok(size)
    }

    fn size(&self) -> Option<u64> {
        let mut lens = self.tensors.iter().map(|tensor| tensor.byte_len());
        let start = (self.header.len() as u64).next_multiple_of(self.alignment);
        lens.try_fold(start, |size, len| {
            size.checked_add(len.checked_next_multiple_of(self.alignment)?)
        })
    }
}

/// The one run of bytes that a tensor must be in any format but `.zt`.
fn only_part<'t, 'a>(tensor: &'t NewTensor<'a>, target: FileFormat) -> Outcome<&'t Part<'a>> {
    match (&tensor.header.format, &tensor.header.parts[..]) {
        (Format::Dense, [part]) => match &part.foreign_type {
            Some(name) => Err(lacks_type(target, name)),
            None => Ok(part),
        },
        (Format::Ggml(_), [part]) if target == FileFormat::Gguf => Ok(part),
        (Format::Ggml(blocks), [_]) => Err(lacks_type(target, blocks.as_str())),
        (Format::Dense | Format::Ggml(_), _) => Err(Fault::unsupported(format_args!(
            "{target} cannot hold a tensor of several components; .zt can"
        ))),
        (other, _) => Err(Fault::unsupported(format_args!(
            "{target} cannot hold a {other} tensor; .zt can"
        ))),
    }
}

fn lacks_type(target: FileFormat, name: &str) -> Fault {
    Fault::unsupported(format_args!("{target} has no type for {name}; .zt has"))
}

/// What a save has to tell its caller.
#[derive(Default)]
pub(super) struct Warnings(pub(super) Vec<String>);

impl Warnings {
    /// Adds `problem` with the first few of `names`, if there are any.
    pub(super) fn about<'n>(&mut self, problem: &str, names: impl IntoIterator<Item = &'n str>) {
        const LISTED: usize = 8;
        let mut names = names.into_iter();
        let listed = Vec::from_iter(names.by_ref().take(LISTED).map(|name| format!("{name:?}")));
        let (listed, more) = (listed.join(", "), names.count());
        if more > 0 {
            self.0.push(format!("{problem}: {listed} and {more} more"));
        } else if !listed.is_empty() {
            self.0.push(format!("{problem}: {listed}"));
        }
    }
}
