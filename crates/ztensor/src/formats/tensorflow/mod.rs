//! TensorFlow's checkpoints, which it calls tensor bundles. A SavedModel holds one too.
//!
//! `PREFIX.index` is a `table` with an `entry` for each tensor, which points into one of the files
//! `PREFIX.data-*`. A partitioned variable lists its slices, each of which has an entry of its own.

mod entry;
mod pointers;
mod table;

use std::collections::BTreeSet;
use std::path::Path;

use super::name::to_name;
use super::{FileFormat, Fit, Parser};
use crate::catalog::{Arrangement, Builder, CrcOwner, Extent, Recipe, StoredCrc, Tile};
use crate::codec::{Crc, Digest};
use crate::fault::{Fault, Outcome};
use crate::source::Input;
use crate::{Component, Format};
use entry::{Entry, Header, Slice};
pub(super) use pointers::index_for;
use table::Table;

/// It has no extension, since most files that end in `.index` are of other kinds.
pub(super) const PARSER: Parser = Parser {
    format: FileFormat::TensorFlow,
    extensions: &[],
    sniff,
    parse,
};

/// How the keys end of the strings in which TensorFlow describes the saved objects.
const DESCRIPTIONS: [&str; 2] = ["_CHECKPOINTABLE_OBJECT_GRAPH", "/OBJECT_CONFIG_JSON"];

struct Bundle<'a> {
    index: &'a Input<'a>,
    prefix: &'a str,
    header: Header,
    table: &'a Table,
}

/// The first key is empty, and is near the start even in a compressed block.
fn sniff(head: &[u8], input: &Input) -> Fit {
    let has_empty_key = head.windows(2).take(10).any(|pair| pair == [0, 0]);
    match head {
        _ if has_empty_key && table::footer(input).is_ok() => Fit::Certain,
        [0, 0, _, 8, ..] if prefix_of(input).is_some() => Fit::Plausible,
        _ => Fit::No,
    }
}

fn prefix_of<'a>(index: &'a Input) -> Option<&'a str> {
    index.path()?.file_name()?.to_str()?.strip_suffix(".index")
}

/// Before TensorFlow 0.12 the table held the values too, and its header starts with a message.
fn is_first_version(table: &Table) -> bool {
    (table.get(&b""[..])).is_some_and(|header| header.starts_with(b"\n"))
}

fn parse(index: &Input, builder: &mut Builder) -> Outcome<()> {
    let table = &table::read(index, &builder.limits, is_first_version)?;
    if is_first_version(table) {
        return Err(Fault::unsupported(
            "this is a V1 checkpoint, as TensorFlow wrote before 0.12; read it with \
             tf.train.load_checkpoint, and save it again",
        ));
    }
    let Some(prefix) = prefix_of(index) else {
        return Err(Fault::unsupported(
            "this is the index of a TensorFlow checkpoint, so it must be opened as PREFIX.index, \
             beside its files PREFIX.data-*",
        ));
    };
    let bundle = Bundle {
        index,
        prefix,
        header: Header::read(table.get(&b""[..]).ok_or_else(table::damaged)?)?,
        table,
    };
    bundle.open_files(builder)?;
    // The keys of slices start with a zero.
    for (key, message) in table.range(vec![1]..) {
        let name = to_name(key);
        let added = bundle.add(&name, key, message, builder);
        added.or_else(|fault| builder.skip_if_unsupported(&name, fault))?;
    }
    Ok(())
}

impl Bundle<'_> {
    fn file_name(&self, file: u64) -> String {
        let (prefix, count) = (self.prefix, self.header.file_count);
        format!("{prefix}.data-{file:05}-of-{count:05}")
    }

    /// Side by side, and in their order. One that holds only text is not needed, but is the model's.
    fn open_files(&self, builder: &mut Builder) -> Outcome<()> {
        let entries = self.table.values().skip(1);
        let entries = entries.filter_map(|it| Entry::read(it, &builder.limits).ok());
        let files = BTreeSet::from_iter(entries.filter(|it| it.len > 0).map(|it| it.file));
        let names = || files.iter().map(|&file| self.file_name(file));
        let folder = self.index.path().and_then(Path::parent);
        let folder = folder.unwrap_or(Path::new(""));
        builder.files.prefetch_files(folder, names());
        names().try_for_each(|name| builder.files.open_if_present(&folder.join(name)).map(drop))
    }

    fn extent(&self, entry: &Entry, builder: &mut Builder) -> Outcome<Extent> {
        let file = builder.open_beside(self.index, &self.file_name(entry.file))?;
        Ok(file.extent(entry.offset, entry.len))
    }

    fn add(&self, name: &str, key: &[u8], message: &[u8], builder: &mut Builder) -> Outcome<()> {
        let entry = Entry::read(message, &builder.limits)?;
        if entry.is_text() {
            return match DESCRIPTIONS.iter().any(|it| name.ends_with(it)) {
                true => Ok(()),
                false => Err(Fault::unsupported("it holds strings")),
            };
        }
        let element = entry.element_type()?;
        if entry.shape.contains(&0) {
            return builder.add_plain(name, &entry.shape, element, self.index.extent(0, 0));
        }
        if entry.slices.is_empty() && !self.header.big_endian {
            let data = Component {
                digest: (!cfg!(fuzzing)).then_some(Digest::Crc32c(entry.crc32c)),
                ..Component::plain(element, self.extent(&entry, builder)?)
            };
            return builder.add_single(name, &entry.shape, Format::Dense, data);
        }
        let mut tiles = Vec::new();
        if entry.slices.is_empty() {
            tiles.push(self.tile(name, vec![0; entry.shape.len()], &entry, builder)?);
        }
        for slice in &entry.slices {
            let slice = Slice::read(slice, &builder.limits)?;
            let shape = slice.shape(&entry.shape);
            if shape.contains(&0) {
                continue;
            }
            let part = self.table.get(&slice.key(key)).ok_or_else(table::damaged)?;
            let part = Entry::read(part, &builder.limits)?;
            if (part.dtype, &part.shape) != (entry.dtype, &shape) {
                return Err(table::damaged());
            }
            tiles.push(self.tile(name, slice.origin(), &part, builder)?);
        }
        let mut recipe = Recipe {
            arrangement: Arrangement::Tiled(tiles),
            ..Recipe::default()
        };
        recipe.fixups.big_endian = self.header.big_endian;
        builder.add_with_recipe(name, &entry.shape, element, self.index.extent(0, 0), recipe)
    }

    fn tile(
        &self,
        name: &str,
        origin: Vec<u64>,
        part: &Entry,
        builder: &mut Builder,
    ) -> Outcome<Tile> {
        // Many slices may name one entry, and each would keep a checksum under this name.
        builder.count(name)?;
        let extent = self.extent(part, builder)?;
        builder.files.check_extent(extent)?;
        if !cfg!(fuzzing) {
            let owner = CrcOwner::Member(name.into());
            let crc = StoredCrc::new(owner, extent, Crc::Castagnoli, part.crc32c);
            builder.member_crcs.push(crc);
        }
        Ok(Tile {
            origin,
            shape: part.shape.clone(),
            strides: None,
            extent,
        })
    }
}
