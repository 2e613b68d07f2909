//! Lists the written chunks of an array, from its keys and from the indexes of its shards.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::array::{Array, KeyEncoding};
use super::codecs::Sharding;
use super::store::{Store, join};
use crate::catalog::{Builder, Chunk, Ranges, Recipe};
use crate::fault::{Fault, Outcome};
use crate::limits::Limit;
use crate::source::Input;

const INDEX: &str = "the shard's index";
/// An offset and a length.
const ENTRY_LEN: u64 = 16;
const CHECKSUM_LEN: u64 = 4;
/// Its entries in the indexes, and the headers of its codecs.
const MAX_CHUNK_OVERHEAD: u64 = 256;

/// How many tiles cover a shape.
pub(super) fn count(shape: &[u64], tile: &[u64]) -> u64 {
    grid(shape, tile).fold(1, u64::saturating_mul)
}

fn grid(shape: &[u64], tile: &[u64]) -> impl DoubleEndedIterator<Item = u64> {
    shape.iter().zip(tile).map(|(all, one)| all.div_ceil(*one))
}

/// The chunks within the array's shape, in row-major order. The array must not be empty.
pub(super) fn list(
    array: &Array,
    path: &str,
    store: &mut Store,
    builder: &mut Builder,
) -> Outcome<Vec<Chunk>> {
    let counts = Vec::from_iter(grid(&array.shape, &array.file_shape));
    let is_chunk = |key: &&str| array.keys.position(key, &counts).is_some();
    let keys = store.below(path).into_iter().flatten();
    let keys = Vec::from_iter(keys.filter(is_chunk).map(str::to_owned));
    if !array.codecs.shards.is_empty() {
        store.prefetch(keys.iter().map(|key| join(path, key)), builder);
    }
    open(array, path, keys, store, builder)
}

/// As [`list`], for the files that `boxes` reach in a store that cannot be listed.
pub(super) fn look_up(
    array: &Array,
    path: &str,
    boxes: &[Ranges],
    store: &mut Store,
    builder: &mut Builder,
) -> Outcome<Vec<Chunk>> {
    for &separator in array.keys.separators {
        let keys = keys_in(array, boxes, separator);
        store.prefetch(keys.iter().map(|key| join(path, key)), builder);
        let written = open(array, path, keys, store, builder)?;
        if !written.is_empty() {
            return Ok(written);
        }
    }
    Ok(Vec::new())
}

/// The keys of the files that `boxes` reach.
pub(super) fn keys_in(array: &Array, boxes: &[Ranges], separator: char) -> Vec<String> {
    let mut all = BTreeSet::new();
    for ranges in boxes {
        let has_word = array.keys.has_prefix || ranges.is_empty();
        let mut keys = vec![
            if has_word {
                array.keys.first_word()
            } else {
                ""
            }
            .to_owned(),
        ];
        for (range, size) in ranges.iter().zip(&array.file_shape) {
            let longer = |key: String| {
                (range.start / size..range.end.div_ceil(*size)).map(move |at| match &*key {
                    "" => at.to_string(),
                    _ => format!("{key}{separator}{at}"),
                })
            };
            keys = keys.into_iter().flat_map(longer).collect();
        }
        all.extend(keys);
    }
    all.into_iter().collect()
}

fn open(
    array: &Array,
    path: &str,
    keys: Vec<String>,
    store: &mut Store,
    builder: &mut Builder,
) -> Outcome<Vec<Chunk>> {
    let counts = Vec::from_iter(grid(&array.shape, &array.file_shape));
    let mut found = Found {
        array,
        chunk_len: array.chunk_len()?,
        written: Vec::new(),
    };
    for key in keys {
        if let Some(position) = array.keys.position(&key, &counts)
            && let Some(file) = store.open(&join(path, &key), builder)?
        {
            let origin = position.iter().zip(&array.file_shape);
            let origin = Vec::from_iter(origin.map(|(at, size)| at * size));
            found
                .add(&file, &origin, &array.codecs.shards, store, builder)
                .map_err(|fault| fault.in_file(&file.name()))?;
        }
    }
    found.written.sort_unstable_by_key(|chunk| chunk.index);
    Ok(found.written)
}

impl KeyEncoding {
    /// `None` for a key that is no chunk of this grid, such as one left over from shrinking.
    fn position(&self, key: &str, counts: &[u64]) -> Option<Vec<u64>> {
        let mut words = key.split(self.separators);
        if self.has_prefix || counts.is_empty() {
            words.next().filter(|&word| word == self.first_word())?;
        }
        let index = |&count: &u64| {
            let word = words.next()?;
            let is_plain = word == "0" || !word.starts_with(['0', '+']);
            word.parse().ok().filter(|&at| at < count && is_plain)
        };
        let position = counts.iter().map(index).collect();
        words.next().map_or(position, |_| None)
    }

    /// The prefix, or else the whole key of a 0-dim array.
    fn first_word(&self) -> &'static str {
        if self.has_prefix { "c" } else { "0" }
    }
}

struct Found<'a> {
    array: &'a Array,
    chunk_len: u64,
    written: Vec<Chunk>,
}

impl Found<'_> {
    /// Adds a chunk, or a shard with these levels in it, that starts at the element `origin`.
    fn add(
        &mut self,
        stored: &Input,
        origin: &[u64],
        shards: &[Sharding],
        store: &mut Store,
        builder: &mut Builder,
    ) -> Outcome<()> {
        let Some((sharding, inner)) = shards.split_first() else {
            return self.add_chunk(stored, origin);
        };
        let stored = &self.unpack(stored, sharding, builder)?;
        let mut part_origin = origin.to_vec();
        for (mut number, [offset, len]) in (0..).zip(read_index(stored, sharding, store)?) {
            for &axis in sharding.order.iter().rev() {
                let within = number % sharding.counts[axis] * sharding.part_shape[axis];
                part_origin[axis] = origin[axis].saturating_add(within);
                number /= sharding.counts[axis];
            }
            let mut axes = part_origin.iter().zip(&self.array.shape);
            if [offset, len] != [u64::MAX; 2] && axes.all(|(at, size)| at < size) {
                let part = stored.slice(offset, len, "a chunk that its index lists")?;
                self.add(&part, &part_origin, inner, store, builder)?;
            }
        }
        Ok(())
    }

    /// A shard that was compressed whole hides its index, so it is decoded like a container.
    fn unpack<'a>(
        &self,
        shard: &Input<'a>,
        sharding: &Sharding,
        builder: &mut Builder,
    ) -> Outcome<Input<'a>> {
        if sharding.filters.is_empty() {
            return Ok(shard.clone());
        }
        // Nothing states its size. No codec doubles a chunk, beside adding a header.
        let Array {
            file_shape, codecs, ..
        } = self.array;
        let most = count(file_shape, &codecs.chunk_shape).saturating_mul(
            self.chunk_len
                .saturating_mul(2)
                .saturating_add(MAX_CHUNK_OVERHEAD),
        );
        builder.limits.check(Limit::DecompressedBytes, most)?;
        let max_len = usize::try_from(most).unwrap_or(usize::MAX);
        let stored = shard.read(0, shard.len(), "the end of the shard")?;
        let mut bytes = Cow::Borrowed(&stored[..]);
        for filter in &sharding.filters {
            bytes = filter.undo(&bytes, max_len)?.into();
        }
        builder.unpack(shard, &bytes[..])
    }

    fn add_chunk(&mut self, stored: &Input, origin: &[u64]) -> Outcome<()> {
        let Array { shape, codecs, .. } = self.array;
        let (len, needed) = (stored.len(), self.chunk_len);
        if len == 0 || codecs.filters.is_empty() && len < needed {
            return Err(Fault::truncated("the end of its chunk"));
        }
        if codecs.filters.is_empty() && len > needed {
            return Err(Fault::malformed(format_args!(
                "a chunk has {len} bytes, but its shape needs {needed}"
            )));
        }
        let axes = origin.iter().zip(&codecs.chunk_shape);
        let index = (axes.zip(grid(shape, &codecs.chunk_shape)))
            .fold(0, |index, ((at, size), count)| index * count + at / size);
        let extent = stored.extent(0, len);
        self.written.push(Chunk {
            index,
            file: extent.file,
            offset: extent.offset,
            len,
            skipped_filters: 0,
        });
        Ok(())
    }
}

/// The offset and the length of each part.
fn read_index(shard: &Input, sharding: &Sharding, store: &mut Store) -> Outcome<Vec<[u64; 2]>> {
    let len = (sharding.counts.iter()).fold(ENTRY_LEN, |len, &count| len.saturating_mul(count));
    let stored_len = len.saturating_add(CHECKSUM_LEN * sharding.index.filters.len() as u64);
    let start = match sharding.index_is_first {
        true => 0,
        false => shard.len().saturating_sub(stored_len),
    };
    shard.require(start, stored_len, INDEX)?;
    // A listed chunk takes twice the memory of its entry.
    store.spend(2 * len)?;
    let stored = shard.read(start, stored_len, INDEX)?;
    let recipe = Recipe {
        filters: sharding.index.filters.clone(),
        ..Recipe::default()
    };
    let index = recipe
        .undo_filters(&stored, 0, len)
        .map_err(|fault| fault.within("the shard is truncated, or its index is damaged"))?;
    let number = match sharding.index.big_endian {
        true => u64::from_be_bytes,
        false => u64::from_le_bytes,
    };
    let entries = index.as_chunks().0.as_chunks::<2>().0;
    Ok(entries.iter().map(|entry| entry.map(number)).collect())
}
