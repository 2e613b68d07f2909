//! Global heaps, which hold strings of variable length.

use std::collections::{HashMap, HashSet};

use super::cursor::{Cursor, damaged};
use super::file::File;
use crate::fault::Outcome;

const WHAT: &str = "a global heap";
/// Of a collection and of each object in it, whatever the width of a length.
const PREFIX_LEN: usize = 16;

#[derive(Default)]
pub(super) struct GlobalHeaps {
    loaded: HashSet<u64>,
    /// By the address of their collection and their number in it.
    objects: HashMap<(u64, u64), Vec<u8>>,
}

impl GlobalHeaps {
    /// The string that a variable-length element refers to.
    pub(super) fn string(&mut self, file: &mut File, mut element: Cursor) -> Outcome<&[u8]> {
        let len = element.uint(4)?;
        if len == 0 {
            return Ok(&[]);
        }
        let (address, number) = (element.address()?, element.uint(4)?);
        if self.loaded.insert(address) {
            self.load(file, address)?;
        }
        let string = self
            .objects
            .get(&(address, number))
            .and_then(|object| object.get(..len as usize));
        let string = string.ok_or_else(|| damaged(WHAT))?;
        file.spend(len)?;
        Ok(string)
    }

    fn load(&mut self, file: &mut File, address: u64) -> Outcome<()> {
        let mut prefix = file.peek(address, PREFIX_LEN, WHAT)?;
        prefix.part(8)?.expect(b"GCOL\x01")?;
        let len = prefix.length()?;
        let mut collection = file.read(address, len, WHAT)?;
        collection.skip(PREFIX_LEN)?;
        while collection.rest.len() >= PREFIX_LEN {
            let mut prefix = collection.part(PREFIX_LEN)?;
            // Number 0 is the free space at the end.
            let number @ 1.. = prefix.uint(2)? else { break };
            prefix.skip(6)?;
            let object = collection.take_stated(prefix.length()?)?;
            collection.skip((object.len().wrapping_neg() % 8).min(collection.rest.len()))?;
            self.objects.insert((address, number), object.to_vec());
        }
        Ok(())
    }
}
