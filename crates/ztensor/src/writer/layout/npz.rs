//! npz: a zip archive of uncompressed `.npy` files.

use std::io::{self, Write};

use hashbrown::HashSet;
use rawzip::extra_fields::ExtraFieldId;
use rawzip::path::{EntryPath, ZipFilePath};
use rawzip::{DataDescriptorOutput, Header, ZipArchiveWriter};

use super::{Layout, Warnings, lacks_type, only_part};
use crate::FileFormat;
use crate::fault::{Fault, Outcome};
use crate::framing::dtype_code;
use crate::writer::{Checkpoint, NewTensor, WriteOptions};

const SUFFIX: &str = ".npy";
/// numpy aligns an array to this within its `.npy` file. We align that file within the archive too,
/// so that the array can be viewed in place.
const ALIGNMENT: usize = 64;
const CODES: [&str; 14] = [
    "f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "b1", "c8", "c16",
];

pub(in crate::writer) struct Npz<'t, 'a>(Vec<Member<'t, 'a>>);

struct Member<'t, 'a> {
    name: String,
    npy_header: Vec<u8>,
    tensor: &'t NewTensor<'a>,
}

pub(in crate::writer) fn plan<'t, 'a>(
    model: &'t Checkpoint<'a>,
    warnings: &mut Warnings,
) -> Outcome<Npz<'t, 'a>> {
    warnings.about(
        "npz holds no metadata, so these keys are dropped",
        model.attributes.keys().map(String::as_str),
    );
    let names = HashSet::from_iter(model.tensors.iter().map(NewTensor::name));
    let members = model
        .tensors
        .iter()
        .map(|tensor| Member::plan(tensor, &names).map_err(|fault| fault.in_tensor(tensor.name())));
    members.collect::<Outcome<_>>().map(Npz)
}

impl<'t, 'a> Member<'t, 'a> {
    fn plan(tensor: &'t NewTensor<'a>, names: &HashSet<&str>) -> Outcome<Self> {
        let name = format!("{}{SUFFIX}", tensor.name());
        // rawzip marks a name as UTF-8 only if it may also tidy it as a path.
        let survives = name.is_ascii() || ZipFilePath::from_str(&name).as_str() == name;
        if !survives || name.contains('\0') || name.len() > u16::MAX.into() {
            return Err(Fault::unsupported("a zip archive cannot hold this name"));
        }
        let stem = tensor.name().strip_suffix(SUFFIX);
        if let Some(other) = stem.filter(|stem| names.contains(stem)) {
            return Err(Fault::unsupported(format_args!(
                "numpy would give the tensor {other:?} for this name"
            )));
        }
        Ok(Self {
            name,
            npy_header: npy_header(tensor)?,
            tensor,
        })
    }

    fn write(&self, zip: &mut ZipArchiveWriter<impl Write>, options: &WriteOptions) -> Outcome<()> {
        /// A local header, and the id and length of the field that pads it.
        const FIXED_LEN: usize = 30 + 4;
        let unpadded = zip.stream_offset() + (FIXED_LEN + self.name.len()) as u64;
        let padding = (unpadded.next_multiple_of(ALIGNMENT as u64) - unpadded) as usize;
        let path = if self.name.is_ascii() {
            EntryPath::verbatim(self.name.as_bytes())
        } else {
            EntryPath::conformant(&self.name)
        };
        let (mut entry, _) = zip
            .new_file(path)
            .extra_field(PADDING_FIELD, &[0; ALIGNMENT][..padding], Header::LOCAL)
            .and_then(|file| file.start())
            .map_err(zip_fault)?;
        let mut crc = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32IsoHdlc);
        let mut feed = |bytes: &[u8]| {
            // In steps that are copied from the cache that hashing them filled.
            bytes.chunks(128 << 10).try_for_each(|step| {
                crc.update(step);
                entry.write_all(step)
            })
        };
        feed(&self.npy_header)?;
        self.tensor.stream(0, options, &mut feed)?;
        let len = self.npy_header.len() as u64 + self.tensor.byte_len();
        let descriptor = DataDescriptorOutput::new(crc.finalize() as u32, len);
        entry.finish(descriptor).map(drop).map_err(zip_fault)
    }
}

/// The field that torch pads its archives with, which zip readers pass over.
const PADDING_FIELD: ExtraFieldId = ExtraFieldId::new(u16::from_le_bytes(*b"FB"));

impl Layout for Npz<'_, '_> {
    fn write(&self, out: &mut dyn Write, options: &WriteOptions) -> Outcome<u64> {
        let mut zip = ZipArchiveWriter::new(Counted(out, 0));
        for member in &self.0 {
            member
                .write(&mut zip, options)
                .map_err(|fault| fault.in_tensor(member.tensor.name()))?;
        }
        Ok(zip.finish().map_err(zip_fault)?.1)
    }
}

fn npy_header(tensor: &NewTensor) -> Outcome<Vec<u8>> {
    const MAGIC_AND_VERSION: &[u8] = b"\x93NUMPY\x01\x00";
    const PREAMBLE_LEN: usize = MAGIC_AND_VERSION.len() + 2;
    const NUMPY_MAX_RANK: usize = 64;
    let element = only_part(tensor, FileFormat::Npz)?.element;
    let code = CODES
        .iter()
        .find(|code| dtype_code::element_type(code.as_bytes()).ok() == Some(element))
        .ok_or_else(|| lacks_type(FileFormat::Npz, element.as_str()))?;
    let shape = &tensor.header.shape;
    if shape.len() > NUMPY_MAX_RANK {
        return Err(Fault::unsupported(format_args!(
            "numpy has at most {NUMPY_MAX_RANK} dimensions"
        )));
    }
    let order = if element.bits() == 8 { '|' } else { '<' };
    let dimensions = Vec::from_iter(shape.iter().map(u64::to_string)).join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    let text = format!(
        "{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({dimensions}{comma}), }}"
    );
    let len = (PREAMBLE_LEN + text.len() + 1).next_multiple_of(ALIGNMENT);
    let text_len = ((len - PREAMBLE_LEN) as u16).to_le_bytes();
    let mut header = [MAGIC_AND_VERSION, &text_len, text.as_bytes()].concat();
    header.resize(len - 1, b' ');
    header.push(b'\n');
    Ok(header)
}

fn zip_fault(error: rawzip::Error) -> Fault {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) => error.into(),
        other => Fault::unsupported(other),
    }
}

/// Counts what is written, since rawzip does not say where its directory ends.
struct Counted<'o>(&'o mut dyn Write, u64);

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|len| self.1 += *len as u64)
    }

    /// Whoever owns the destination flushes it.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
