//! The flat list of tensors that formats fill and the engine reads from.

mod builder;
mod cast;
mod contents;
mod object;
mod recipe;
mod rules;
mod select;
mod state;
mod stored_crc;
mod tiles;
mod unlisted;

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};

pub(crate) use builder::Builder;
pub(crate) use contents::Contents;
pub(crate) use recipe::{Arrangement, Chunk, Chunks, Filters, Fixups, Recipe};
pub(crate) use rules::{PartSummary, check_part_count, check_parts, component_from, dense_len};
pub(crate) use state::{Tree, stored_state};
pub(crate) use stored_crc::{CrcOwner, StoredCrc};
pub(crate) use tiles::Tile;
pub(crate) use unlisted::{Ranges, UnlistedChunks};

pub(crate) use crate::source::Extent;
pub use object::{Component, Components, Object};

/// The tensors of a model, by name, in stored order.
#[derive(Default)]
pub struct Catalog {
    names: Names,
    objects: Vec<Object>,
    /// The containers and plain values around them, where a file has such.
    tree: Option<Tree>,
}

impl Catalog {
    /// How many tensors there are.
    pub fn len(&self) -> usize {
        self.objects.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Whether a tensor has this name.
    pub fn contains_key(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// The tensor with this name.
    pub fn get(&self, name: &str) -> Option<&Object> {
        self.position(name).map(|index| &self.objects[index])
    }

    /// Names and objects, in stored order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Object)> {
        (0..self.len()).map(|index| self.at(index))
    }

    /// Names, in stored order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.iter().map(|(name, _)| name)
    }

    pub(crate) fn sorted_keys(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.keys().collect();
        names.sort_unstable();
        names
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.names.position(name)
    }

    pub(crate) fn at(&self, index: usize) -> (&str, &Object) {
        (self.names.at(index), &self.objects[index])
    }

    pub(crate) fn object(&self, index: usize) -> &Object {
        &self.objects[index]
    }
}

impl<'a> IntoIterator for &'a Catalog {
    type Item = (&'a str, &'a Object);
    type IntoIter = Box<dyn ExactSizeIterator<Item = Self::Item> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}

impl std::fmt::Debug for Catalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// An entry of the file that cannot be read as a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// The name that it would have had.
    pub name: String,
    /// Why it cannot be read.
    pub reason: String,
}

/// A set of names in one allocation, numbered in the order added.
#[derive(Default)]
pub(crate) struct Names {
    text: String,
    ends: Vec<usize>,
    /// Part of each name's hash and its number. Growing the table then reads no name.
    table: HashTable<(u32, u32)>,
    hasher: DefaultHashBuilder,
}

impl Names {
    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        let hash = self.hasher.hash_one(name) as u32;
        let same = |&(other, index): &(u32, u32)| other == hash && self.at(index as usize) == name;
        self.table
            .find(spread(hash), same)
            .map(|&(_, index)| index as usize)
    }

    pub(crate) fn at(&self, index: usize) -> &str {
        name_at(&self.text, &self.ends, index)
    }

    /// Adds a name. Returns false, and changes nothing, if it is there already.
    pub(crate) fn insert(&mut self, name: &str) -> bool {
        let Self {
            text,
            ends,
            table,
            hasher,
        } = self;
        let hash = hasher.hash_one(name) as u32;
        let same = |&(other, index): &(u32, u32)| {
            other == hash && name_at(text, ends, index as usize) == name
        };
        let Entry::Vacant(place) = table.entry(spread(hash), same, |entry| spread(entry.0)) else {
            return false;
        };
        place.insert((hash, ends.len() as u32));
        text.push_str(name);
        ends.push(text.len());
        true
    }

    fn reserve(&mut self, more: usize) {
        self.ends.reserve(more);
        self.table.reserve(more, |entry| spread(entry.0));
    }
}

/// The table takes its buckets from the low bits and its tags from the high ones.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

fn name_at<'a>(text: &'a str, ends: &[usize], index: usize) -> &'a str {
    &text[index.checked_sub(1).map_or(0, |before| ends[before])..ends[index]]
}
