//! The sorted table of LevelDB, in which TensorFlow keeps a checkpoint's index.

use std::collections::BTreeMap;

use crate::codec::crc32c;
use crate::fault::{Fault, Outcome};
use crate::framing::protobuf::take_varint;
use crate::limits::{Limit, Limits};
use crate::source::Input;

const MAGIC: [u8; 8] = 0xDB47_7524_8B80_FB57_u64.to_le_bytes();
const FOOTER_LEN: usize = 48;
/// The compression and the checksum that follow each block.
const TRAILER_LEN: u64 = 5;
/// What an entry counts for towards the header limit, beside its bytes.
const ENTRY_COST: u64 = 96;
const WHAT: &str = "the end of its index";

pub(super) type Table = BTreeMap<Vec<u8>, Vec<u8>>;

struct Blocks<'a> {
    input: &'a Input<'a>,
    limits: &'a Limits,
    spent: u64,
}

pub(super) fn footer(input: &Input) -> Outcome<[u8; FOOTER_LEN]> {
    let footer = input.read_array(input.len().saturating_sub(FOOTER_LEN as u64), WHAT)?;
    match footer.ends_with(&MAGIC) {
        true => Ok(footer),
        false => Err(Fault::truncated(WHAT)),
    }
}

/// Its entries, up to the end of the block that holds one for which `is_last` is true.
pub(super) fn read(input: &Input, limits: &Limits, is_last: fn(&Table) -> bool) -> Outcome<Table> {
    let (footer, mut table) = (footer(input)?, Table::new());
    let mut handles = &footer[..];
    // The first is that of filters, which TensorFlow does not write.
    numbers::<2>(&mut handles)?;
    let mut blocks = Blocks {
        input,
        limits,
        spent: 0,
    };
    let mut index = Table::new();
    blocks.read(handles, &mut index)?;
    for handle in index.values() {
        blocks.read(handle, &mut table)?;
        if is_last(&table) {
            break;
        }
    }
    Ok(table)
}

impl Blocks<'_> {
    fn read(&mut self, mut handle: &[u8], table: &mut Table) -> Outcome<()> {
        let [offset, len] = numbers(&mut handle)?;
        let block = self.contents(offset, len)?;
        // The entries are followed by places to start a search from, and by the count of those.
        let (rest, count) = block.split_last_chunk().ok_or_else(damaged)?;
        let len = (rest.len() as u64).checked_sub(4 * u64::from(u32::from_le_bytes(*count)));
        let (mut rest, mut key) = (&rest[..len.ok_or_else(damaged)? as usize], Vec::new());
        while !rest.is_empty() {
            let [shared, added, value_len] = numbers(&mut rest)?;
            if shared > key.len() as u64 || added.saturating_add(value_len) > rest.len() as u64 {
                return Err(damaged());
            }
            let (added, after) = rest.split_at(added as usize);
            let value;
            (value, rest) = after.split_at(value_len as usize);
            key.truncate(shared as usize);
            key.extend(added);
            self.spend(ENTRY_COST + shared)?;
            if table.insert(key.clone(), value.to_vec()).is_some() {
                return Err(damaged());
            }
        }
        Ok(())
    }

    fn contents(&mut self, offset: u64, len: u64) -> Outcome<Vec<u8>> {
        let stored_len = len.saturating_add(TRAILER_LEN);
        self.input.require(offset, stored_len, WHAT)?;
        self.spend(len)?;
        let stored = self.input.read(offset, stored_len, WHAT)?;
        let (covered, crc) = stored.split_last_chunk().ok_or_else(damaged)?;
        // Fuzzing has to get past it.
        if !cfg!(fuzzing) && unmask(u32::from_le_bytes(*crc)) != crc32c(covered) {
            return Err(Fault::malformed(
                "its index does not match its crc32c checksum",
            ));
        }
        match covered {
            [plain @ .., 0] => Ok(plain.to_vec()),
            [packed @ .., 1] => {
                self.spend(snap::raw::decompress_len(packed).or(Err(damaged()))? as u64)?;
                (snap::raw::Decoder::new().decompress_vec(packed)).or(Err(damaged()))
            }
            _ => Err(damaged()),
        }
    }

    fn spend(&mut self, len: u64) -> Outcome<()> {
        self.spent = self.spent.saturating_add(len);
        self.limits.check(Limit::HeaderBytes, self.spent)
    }
}

/// A CRC is stored rotated and shifted, so that data which holds CRCs can have one too.
pub(super) fn unmask(stored: u32) -> u32 {
    stored.wrapping_sub(0xA282_EAD8).rotate_left(15)
}

fn numbers<const N: usize>(bytes: &mut &[u8]) -> Outcome<[u64; N]> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = take_varint(bytes).ok().flatten().ok_or_else(damaged)?;
    }
    Ok(numbers)
}

pub(super) fn damaged() -> Fault {
    Fault::malformed("its index is damaged")
}
