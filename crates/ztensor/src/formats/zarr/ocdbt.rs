//! tensorstore's OCDBT database, in which Orbax keeps the keys of a Zarr store.
//!
//! Its manifest names the root of a B+tree for each version. A leaf holds its short values itself,
//! and points into data files for the others. Tables are stored column by column.

use std::io::Read;

use super::store::{KEY_COST, Store, join};
use crate::catalog::Builder;
use crate::codec::{crc32c, zstd_fault, zstd_stream};
use crate::fault::{Fault, Outcome};
use crate::formats::diagnose;
use crate::formats::name::{OCDBT_MANIFEST, to_name};
use crate::framing::protobuf::take_varint;
use crate::limits::{Limit, Limits};
use crate::source::Input;

const MANIFEST_MAGIC: [u8; 4] = [0x0C, 0xDB, 0x3A, 0x2A];
const NODE_MAGIC: [u8; 4] = [0x0C, 0xDB, 0x20, 0xDE];
/// The magic number and the length.
const HEADER_LEN: usize = 12;
const UUID_LEN: u64 = 16;

/// A range of a data file.
struct Pointer {
    /// Its first `base_len` bytes also come before every path that a node in it names.
    path: Vec<u8>,
    base_len: usize,
    offset: u64,
    len: u64,
}

struct Node {
    at: Pointer,
    height: u8,
    /// What all the keys below it start with.
    prefix: Vec<u8>,
}

struct Database<'s, 'a> {
    folder: &'s str,
    store: &'s mut Store<'a>,
    builder: &'s mut Builder,
    inline: Vec<(String, Input<'a>)>,
    in_files: Vec<(String, Pointer)>,
}

/// The keys and values of the last version of the database in `folder`.
pub(super) fn read<'a>(
    folder: &str,
    store: &mut Store<'a>,
    builder: &mut Builder,
) -> Outcome<Vec<(String, Input<'a>)>> {
    let mut database = Database {
        folder,
        store,
        builder,
        inline: Vec::new(),
        in_files: Vec::new(),
    };
    let mut level = Vec::from_iter(database.root(OCDBT_MANIFEST)?);
    while !level.is_empty() {
        let stored = database.open_all(level.iter().map(|node| &node.at))?;
        stored.iter().for_each(|it| it.prefetch(0, it.len()));
        for (node, stored) in std::mem::take(&mut level).into_iter().zip(stored) {
            let children = database.read_node(&node, &stored);
            level.extend(children.map_err(|fault| fault.in_file(&stored.name()))?);
        }
    }
    let (keys, pointers): (Vec<_>, Vec<_>) = database.in_files.drain(..).unzip();
    let values = database.open_all(pointers.iter())?;
    database.inline.extend(keys.into_iter().zip(values));
    Ok(database.inline)
}

impl<'a> Database<'_, 'a> {
    /// `None` for an empty database.
    fn root(&mut self, manifest: &str) -> Outcome<Option<Node>> {
        let input = (self.store).require(&join(self.folder, manifest), self.builder)?;
        let located = |fault: Fault| fault.in_file(&input.name());
        let body = body(&input, MANIFEST_MAGIC, &self.builder.limits).map_err(located)?;
        let mut cursor = Cursor(&body);
        if !cursor.is_numbered().map_err(located)? {
            return Ok(cursor.last_version(self.store).map_err(located)?);
        }
        let is_numbered = |name: &&str| {
            let digits = name.strip_prefix("manifest.").unwrap_or_default();
            digits.len() == 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let names = self.store.below(self.folder).into_iter().flatten();
        match names.filter(is_numbered).max().map(str::to_owned) {
            Some(last) if manifest == OCDBT_MANIFEST => self.root(&last),
            _ => Err(Fault::malformed(
                "the database is incomplete, or cannot be listed: no numbered manifest was found",
            )),
        }
    }

    fn open_all<'p>(
        &mut self,
        pointers: impl Iterator<Item = &'p Pointer> + Clone,
    ) -> Outcome<Vec<Input<'a>>> {
        let key = |pointer: &Pointer| join(self.folder, &to_name(&pointer.path));
        if self.store.below("").is_none() {
            let keys = std::collections::BTreeSet::from_iter(pointers.clone().map(key));
            self.store.prefetch(keys.iter(), self.builder);
        }
        let open = |pointer: &Pointer| {
            let file = self.store.require(&key(pointer), self.builder)?;
            let value = file.slice(
                pointer.offset,
                pointer.len,
                "a value that the database lists",
            );
            Ok(value.map_err(|fault| fault.in_file(&file.name()))?)
        };
        pointers.map(open).collect()
    }

    /// Keeps the entries of a leaf, and gives the children of any other node.
    fn read_node(&mut self, node: &Node, stored: &Input<'a>) -> Outcome<Vec<Node>> {
        let body = body(stored, NODE_MAGIC, &self.builder.limits)?;
        // Many paths may lead to one node, and each counts.
        self.store.spend(body.len() as u64)?;
        let mut cursor = Cursor(&body);
        if cursor.bytes(1)? != [node.height] {
            return Err(damaged());
        }
        let files = cursor.files(&node.at.path[..node.at.base_len], self.store)?;
        let count = cursor.count(self.store)?;
        let lens = cursor.string_lens(count)?;
        let Some(height) = node.height.checked_sub(1) else {
            let keys = cursor.strings(&node.prefix, lens, self.store)?;
            return self
                .read_values(keys, &files, cursor, stored)
                .map(|()| Vec::new());
        };
        let common_lens = cursor.column(count)?;
        let keys = cursor.strings(&node.prefix, lens, self.store)?;
        let columns = [
            cursor.column(count)?,
            cursor.column(count)?,
            cursor.column(count)?,
        ];
        let children = keys.into_iter().enumerate().map(|(row, mut prefix)| {
            if common_lens[row] > (prefix.len() - node.prefix.len()) as u64 {
                return Err(damaged());
            }
            prefix.truncate(node.prefix.len() + common_lens[row] as usize);
            let at = files.pointer(columns.each_ref().map(|it| it[row]), self.store)?;
            Ok(Node { at, height, prefix })
        });
        children.collect()
    }

    fn read_values(
        &mut self,
        keys: Vec<Vec<u8>>,
        files: &FileTable,
        mut cursor: Cursor,
        stored: &Input<'a>,
    ) -> Outcome<()> {
        let (lens, kinds) = (cursor.column(keys.len())?, cursor.column(keys.len())?);
        let count = kinds.iter().filter(|&&kind| kind == 1).count();
        let mut places = cursor.column(count)?.into_iter().zip(cursor.column(count)?);
        let (inline, mut start) = (self.builder.unpack(stored, cursor.0)?, 0);
        for ((key, len), kind) in keys.iter().map(|it| to_name(it)).zip(lens).zip(kinds) {
            if kind == 0 {
                let value = inline.slice(start, len, "").or(Err(damaged()))?;
                self.inline.push((key, value));
                start += len;
            } else {
                let (file, offset) = places.next().filter(|_| kind == 1).ok_or_else(damaged)?;
                let pointer = files.pointer([file, offset, len], self.store)?;
                self.in_files.push((key, pointer));
            }
        }
        Ok(())
    }
}

/// What a manifest or a node holds between its header and its checksum, decoded.
fn body(input: &Input, magic: [u8; 4], limits: &Limits) -> Outcome<Vec<u8>> {
    const WHAT: &str = "the end of its OCDBT table";
    limits.check(Limit::HeaderBytes, input.len())?;
    let bytes = input.read(0, input.len(), WHAT)?;
    if !bytes.starts_with(&magic) {
        let impostor = diagnose::known_impostor(&bytes[..bytes.len().min(512)]);
        return Err(impostor.map_or_else(damaged, Fault::malformed));
    }
    let len = u64::from_le_bytes(input.read_array(magic.len() as u64, WHAT)?);
    input.require(0, len.max(HEADER_LEN as u64 + 4), WHAT)?;
    let (covered, crc) = bytes.split_last_chunk().ok_or_else(damaged)?;
    // Fuzzing has to get past it.
    if !cfg!(fuzzing) && u32::from_le_bytes(*crc) != crc32c(covered) {
        return Err(Fault::malformed(
            "its OCDBT table does not match its crc32c checksum",
        ));
    }
    let mut cursor = Cursor(&covered[HEADER_LEN..]);
    match [cursor.number()?, cursor.number()?] {
        [0, 0] => Ok(cursor.0.to_vec()),
        [0, 1] => {
            let mut decoded = Vec::new();
            let mut decoder = zstd_stream(cursor.0)?.take(limits.header_bytes.saturating_add(1));
            decoder.read_to_end(&mut decoded).map_err(zstd_fault)?;
            limits.check(Limit::HeaderBytes, decoded.len() as u64)?;
            Ok(decoded)
        }
        [version, compression] => Err(Fault::unsupported(format_args!(
            "OCDBT version {version} with compression {compression} is not supported"
        ))),
    }
}

/// The paths that a node names by number, each with the length of its base.
struct FileTable(Vec<(Vec<u8>, usize)>);

impl FileTable {
    fn pointer(&self, [file, offset, len]: [u64; 3], store: &mut Store) -> Outcome<Pointer> {
        let found = usize::try_from(file).ok().and_then(|it| self.0.get(it));
        let (path, base_len) = found.ok_or_else(damaged)?;
        store.spend(path.len() as u64)?;
        Ok(Pointer {
            path: path.clone(),
            base_len: *base_len,
            offset,
            len,
        })
    }
}

struct Cursor<'b>(&'b [u8]);

impl<'b> Cursor<'b> {
    fn number(&mut self) -> Outcome<u64> {
        take_varint(&mut self.0).ok().flatten().ok_or_else(damaged)
    }

    fn bytes(&mut self, len: u64) -> Outcome<&'b [u8]> {
        let len = usize::try_from(len).unwrap_or(usize::MAX);
        self.0.split_off(..len).ok_or_else(damaged)
    }

    /// The number of rows in a table.
    fn count(&mut self, store: &mut Store) -> Outcome<usize> {
        let count = self.number()?;
        if count > self.0.len() as u64 {
            return Err(damaged());
        }
        store.spend(count * KEY_COST).map(|()| count as usize)
    }

    fn column(&mut self, count: usize) -> Outcome<Vec<u64>> {
        (0..count).map(|_| self.number()).collect()
    }

    /// For each string, how much it shares with the one before, and how much it adds.
    fn string_lens(&mut self, count: usize) -> Outcome<Vec<(u64, u64)>> {
        let shared = [0].into_iter().chain(self.column(count.saturating_sub(1))?);
        Ok(shared.zip(self.column(count)?).collect())
    }

    /// The strings of those lengths, each after `prefix`.
    fn strings(
        &mut self,
        prefix: &[u8],
        lens: Vec<(u64, u64)>,
        store: &mut Store,
    ) -> Outcome<Vec<Vec<u8>>> {
        let mut last = prefix.to_vec();
        let next = |(shared, added): (u64, u64)| {
            if shared > (last.len() - prefix.len()) as u64 {
                return Err(damaged());
            }
            last.truncate(prefix.len() + shared as usize);
            last.extend(self.bytes(added)?);
            store.spend(last.len() as u64).map(|()| last.clone())
        };
        lens.into_iter().map(next).collect()
    }

    fn files(&mut self, base: &[u8], store: &mut Store) -> Outcome<FileTable> {
        let count = self.count(store)?;
        let (lens, base_lens) = (self.string_lens(count)?, self.column(count)?);
        let paths = self.strings(base, lens, store)?.into_iter().zip(base_lens);
        let files = paths.map(|(path, len)| {
            let fits = len <= (path.len() - base.len()) as u64;
            fits.then(|| (path, base.len() + len as usize))
        });
        (files.collect::<Option<_>>().map(FileTable)).ok_or_else(damaged)
    }

    /// Reads a manifest's settings. Tells whether its versions lie in numbered files instead.
    fn is_numbered(&mut self) -> Outcome<bool> {
        self.bytes(UUID_LEN)?;
        let kind = self.number()?;
        // The sizes of values, nodes and the tree of versions, which only bind a writer.
        self.column(2)?;
        self.bytes(1)?;
        match [kind, self.number()?] {
            [0 | 1, 0] => Ok(kind == 1),
            // zstd's level.
            [0 | 1, 1] => self.bytes(4).map(|_| kind == 1),
            _ => Err(Fault::unsupported("its OCDBT settings are not known")),
        }
    }

    /// A manifest holds its latest versions itself, in ascending order.
    fn last_version(&mut self, store: &mut Store) -> Outcome<Option<Node>> {
        let files = self.files(b"", store)?;
        let count = self.count(store)?;
        let last = |it: &mut Self| it.column(count)?.pop().ok_or_else(damaged);
        let _generation = last(self)?;
        let height = self.bytes(count as u64)?[count - 1];
        match [last(self)?, last(self)?, last(self)?] {
            [_, u64::MAX, u64::MAX] => Ok(None),
            place => Ok(Some(Node {
                at: files.pointer(place, store)?,
                height,
                prefix: Vec::new(),
            })),
        }
    }
}

fn damaged() -> Fault {
    Fault::malformed("its OCDBT table is damaged")
}
