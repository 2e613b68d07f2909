//! Writes a state dict in the layout of `torch.save`, since no Rust library does.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::model::Dtype;
use crate::worker::Source;

pub(super) fn save(tensors: &[Source], path: &Path) -> Result<()> {
    let mut archive = ZipWriter::new(BufWriter::new(File::create(path)?));
    let mut add = |name: &str, bytes: &[u8]| {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .with_alignment(64)
            .large_file(bytes.len() > i32::MAX as usize);
        archive.start_file(format!("archive/{name}"), options)?;
        anyhow::Ok(archive.write_all(bytes)?)
    };
    add("data.pkl", &Pickler::state_dict(tensors))?;
    add("byteorder", b"little")?;
    for (key, tensor) in tensors.iter().enumerate() {
        add(&format!("data/{key}"), tensor.bytes())?;
    }
    add("version", b"3\n")?;
    archive.finish()?.flush()?;
    clear_checksums(path)
}

/// Sets every CRC-32 to 0, as `torch.save` does with its checksums off. Readers then check none.
fn clear_checksums(path: &Path) -> Result<()> {
    const IN_LOCAL_HEADER: u64 = 14;
    const IN_CENTRAL_HEADER: u64 = 16;
    let mut archive = ZipArchive::new(BufReader::new(File::open(path)?))?;
    let file = File::options().write(true).open(path)?;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        file.write_all_at(&[0; 4], entry.header_start() + IN_LOCAL_HEADER)?;
        file.write_all_at(&[0; 4], entry.central_header_start() + IN_CENTRAL_HEADER)?;
    }
    Ok(())
}

/// A storage class, or for the types that have none, the name of the dtype.
fn storage_class(dtype: Dtype) -> Result<&'static str, &'static str> {
    match dtype {
        Dtype::F64 => Ok("torch\nDoubleStorage\n"),
        Dtype::F32 => Ok("torch\nFloatStorage\n"),
        Dtype::F16 => Ok("torch\nHalfStorage\n"),
        Dtype::Bf16 => Ok("torch\nBFloat16Storage\n"),
        Dtype::I64 => Ok("torch\nLongStorage\n"),
        Dtype::I32 => Ok("torch\nIntStorage\n"),
        Dtype::I16 => Ok("torch\nShortStorage\n"),
        Dtype::I8 => Ok("torch\nCharStorage\n"),
        Dtype::U8 => Ok("torch\nByteStorage\n"),
        Dtype::Bool => Ok("torch\nBoolStorage\n"),
        Dtype::U64 => Err("torch\nuint64\n"),
        Dtype::U32 => Err("torch\nuint32\n"),
        Dtype::U16 => Err("torch\nuint16\n"),
    }
}

const MARK: u8 = b'(';
const TUPLE: u8 = b't';
const EMPTY_TUPLE: u8 = b')';
const EMPTY_DICT: u8 = b'}';
const SET_ITEMS: u8 = b'u';
const REDUCE: u8 = b'R';
const PERSISTENT_ID: u8 = b'Q';
const FALSE: u8 = 0x89;

/// Protocol 2. It memoizes every object as Python's pickler does, so that readers have the same
/// work to do as with a real checkpoint.
#[derive(Default)]
struct Pickler {
    out: Vec<u8>,
    next_slot: u32,
    shared: HashMap<&'static str, u32>,
}

impl Pickler {
    fn state_dict(tensors: &[Source]) -> Vec<u8> {
        const ITEMS_AT_ONCE: usize = 1000;
        let mut pickler = Self::default();
        pickler.out.extend(b"\x80\x02");
        pickler.make(EMPTY_DICT);
        for (batch, tensors) in tensors.chunks(ITEMS_AT_ONCE).enumerate() {
            pickler.out.push(MARK);
            for (key, tensor) in (batch * ITEMS_AT_ONCE..).zip(tensors) {
                pickler.text(&tensor.name);
                pickler.tensor(key, tensor);
            }
            pickler.out.push(SET_ITEMS);
        }
        pickler.out.push(b'.');
        pickler.out
    }

    fn tensor(&mut self, key: usize, tensor: &Source) {
        let class = storage_class(tensor.dtype.stored());
        let (rebuild, unit) = match class {
            Ok(_) => (
                "torch._utils\n_rebuild_tensor_v2\n",
                tensor.dtype.stored().size(),
            ),
            Err(_) => ("torch._utils\n_rebuild_tensor_v3\n", 1),
        };
        self.shared(rebuild, Self::global);
        self.out.extend([MARK, MARK]);
        self.shared("storage", Self::text);
        self.shared(
            class.unwrap_or("torch.storage\nUntypedStorage\n"),
            Self::global,
        );
        self.text(&key.to_string());
        self.shared("cpu", Self::text);
        self.integer(tensor.bytes().len() as u64 / unit);
        self.make(TUPLE);
        self.out.push(PERSISTENT_ID);

        let shape = &tensor.shape;
        let stride = |axis: usize| shape[axis + 1..].iter().map(|&n| n.max(1)).product();
        self.integer(0);
        self.integers(shape);
        self.integers(&Vec::from_iter((0..shape.len()).map(stride)));
        self.out.push(FALSE);
        self.shared("collections\nOrderedDict\n", Self::global);
        self.out.push(EMPTY_TUPLE);
        self.make(REDUCE);
        if let Err(dtype) = class {
            self.shared(dtype, Self::global);
        }
        self.make(TUPLE);
        self.make(REDUCE);
    }

    fn integers(&mut self, values: &[u64]) {
        const SHORT_TUPLES: [u8; 3] = [0x85, 0x86, 0x87];
        let Some(last) = values.len().checked_sub(1) else {
            return self.out.push(EMPTY_TUPLE);
        };
        let short = SHORT_TUPLES.get(last).copied();
        self.out.extend(short.is_none().then_some(MARK));
        values.iter().for_each(|&value| self.integer(value));
        self.make(short.unwrap_or(TUPLE));
    }

    fn integer(&mut self, value: u64) {
        let (opcode, width): (&[u8], _) = match value {
            ..0x100 => (b"K", 1),
            0x100..0x1_0000 => (b"M", 2),
            0x1_0000..0x8000_0000 => (b"J", 4),
            _ => (b"\x8a\x08", 8),
        };
        self.out.extend(opcode);
        self.out.extend(&value.to_le_bytes()[..width]);
    }

    fn text(&mut self, text: &str) {
        self.out.push(b'X');
        self.out.extend((text.len() as u32).to_le_bytes());
        self.out.extend(text.as_bytes());
        self.memoize();
    }

    fn global(&mut self, lines: &str) {
        self.out.push(b'c');
        self.out.extend(lines.as_bytes());
        self.memoize();
    }

    /// Writes `value` the first time, and after that fetches it from the memo.
    fn shared(&mut self, value: &'static str, write: fn(&mut Self, &str)) {
        if let Some(&slot) = self.shared.get(value) {
            return self.slot(b'h', b'j', slot);
        }
        self.shared.insert(value, self.next_slot);
        write(self, value);
    }

    fn make(&mut self, opcode: u8) {
        self.out.push(opcode);
        self.memoize();
    }

    fn memoize(&mut self) {
        self.slot(b'q', b'r', self.next_slot);
        self.next_slot += 1;
    }

    fn slot(&mut self, short: u8, long: u8, slot: u32) {
        match u8::try_from(slot) {
            Ok(slot) => self.out.extend([short, slot]),
            Err(_) => self
                .out
                .extend([long].into_iter().chain(slot.to_le_bytes())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_member_has_a_checksum() {
        let file = tempfile::NamedTempFile::new().unwrap();
        save(&[], file.path()).unwrap();
        let mut archive = ZipArchive::new(file).unwrap();
        let crc = |index| archive.by_index_raw(index).unwrap().crc32();
        assert_eq!(Vec::from_iter((0..3).map(crc)), [0; 3]);
    }
}
