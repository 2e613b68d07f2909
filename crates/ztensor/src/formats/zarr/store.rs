//! The keys of a store and the bytes behind them: files in a folder, members of a zip archive, and
//! the values of the OCDBT databases among those.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::{ocdbt, orbax};
use crate::Error;
use crate::catalog::Builder;
use crate::fault::{Cause, Outcome};
use crate::formats::name::{OCDBT_MANIFEST, is_zarr_document};
use crate::framing::zip::Archive;
use crate::limits::{Limit, Limits};
use crate::source::{Input, SourceEntry, Window, missing_file, path_below};

/// What a key counts for towards the header limit, beside its text.
pub(super) const KEY_COST: u64 = 128;
/// Bounds the listings that are in memory before their keys count towards the limit.
const LISTED_AT_ONCE: usize = 256;
/// Holds the index of a shard of a few dozen chunks.
const USUAL_INDEX_LEN: u64 = 1024;

pub(super) struct Store<'a> {
    place: Place<'a>,
    /// `None` where folders cannot be listed.
    keys: Option<BTreeMap<String, Value<'a>>>,
    limits: Limits,
    spent: u64,
}

enum Place<'a> {
    Folder(PathBuf),
    Zip(Box<(&'a Input<'a>, Archive<'a>, Window<'a>)>),
}

enum Value<'a> {
    /// A file's size, or a member's position.
    Listed(u64),
    Open(Input<'a>),
}

impl<'a> Store<'a> {
    /// `document` is the file in it that the user has named, if any.
    pub(super) fn in_folder(root: &Path, document: &str, builder: &mut Builder) -> Outcome<Self> {
        let mut store = Self::unlisted(root, builder);
        let (mut keys, mut folders) = (BTreeMap::new(), VecDeque::from([(String::new(), 0)]));
        while !folders.is_empty() {
            let batch = Vec::from_iter(folders.drain(..folders.len().min(LISTED_AT_ONCE)));
            let paths = batch.iter().map(|(folder, depth)| {
                store.limits.check(Limit::Nesting, *depth)?;
                path_below(root, folder)
            });
            let listings = match builder
                .files
                .list_each(&paths.collect::<Outcome<Vec<_>>>()?)
            {
                Err(fault) if cannot_list(fault.cause()) => {
                    if document == OCDBT_MANIFEST {
                        let metadata = store.open(orbax::METADATA, builder)?;
                        store.add_database("", builder)?;
                        let metadata = metadata.map(|it| (orbax::METADATA.into(), Value::Open(it)));
                        store.keys.get_or_insert_default().extend(metadata);
                    }
                    return Ok(store);
                }
                listed => listed?,
            };
            for ((folder, depth), entries) in batch.into_iter().zip(listings) {
                for SourceEntry { name, size } in entries {
                    let key = join(&folder, &name);
                    // Also ends a loop of links.
                    store.spend(KEY_COST + key.len() as u64)?;
                    match size {
                        Some(size) => drop(keys.insert(key, Value::Listed(size))),
                        None => folders.push_back((key, depth + 1)),
                    }
                }
            }
        }
        store.with_keys(keys, builder)
    }

    pub(super) fn unlisted(root: &Path, builder: &Builder) -> Self {
        Self::new(Place::Folder(root.to_owned()), builder)
    }

    pub(super) fn in_zip(input: &'a Input<'a>, builder: &mut Builder) -> Outcome<Self> {
        let archive = Archive::open(input, &builder.limits)?;
        archive.prefetch_headers();
        let names = || archive.names().map(String::from_utf8_lossy);
        // A folder that was zipped afterwards keeps its own name above the store.
        let documents = names().filter(|name| is_zarr_document(split(name).1));
        let root = documents
            .map(|name| split(&name).0.to_owned())
            .reduce(|a, b| common_folder(&a, &b).to_owned());
        let prefix = join(&root.unwrap_or_default(), "");
        // A key that was written again is in the archive twice, and the later one counts.
        let keys = (names().zip((0..).map(Value::Listed)))
            .filter_map(|(name, position)| Some((name.strip_prefix(&prefix)?.to_owned(), position)))
            .collect();
        let place = Place::Zip(Box::new((input, archive, Window::new(input))));
        Self::new(place, builder).with_keys(keys, builder)
    }

    /// Adds the keys of each database too, below its folder.
    fn with_keys(
        mut self,
        keys: BTreeMap<String, Value<'a>>,
        builder: &mut Builder,
    ) -> Outcome<Self> {
        let manifests = keys.keys().map(|key| split(key));
        let folders = manifests.filter(|it| it.1 == OCDBT_MANIFEST).map(|it| it.0);
        // The database of one process holds only its parts of the arrays. The one above has all.
        let folders = folders.map(|folder| match split(folder) {
            (above, name) if name.starts_with(orbax::PROCESS_PREFIX) => above.to_owned(),
            _ => folder.to_owned(),
        });
        let folders = BTreeSet::from_iter(folders);
        self.keys = Some(keys);
        for folder in folders {
            self.add_database(&folder, builder)?;
        }
        Ok(self)
    }

    fn add_database(&mut self, folder: &str, builder: &mut Builder) -> Outcome<()> {
        let values = ocdbt::read(folder, self, builder)?;
        // In Zarr 3, Orbax makes each chunk a shard. Their indexes are then fetched side by side.
        let has_shards = values.iter().any(|(key, _)| key.ends_with("/zarr.json"));
        for (key, value) in values {
            if has_shards {
                value.prefetch(value.len().saturating_sub(USUAL_INDEX_LEN), USUAL_INDEX_LEN);
            }
            let key = join(folder, &key);
            self.spend(key.len() as u64)?;
            (self.keys.get_or_insert_default()).insert(key, Value::Open(value));
        }
        self.keys.get_or_insert_default();
        Ok(())
    }

    /// Its folder, if that cannot be listed.
    pub(super) fn unlisted_root(&self) -> Option<&Path> {
        match &self.place {
            Place::Folder(root) if self.keys.is_none() => Some(root),
            _ => None,
        }
    }

    /// Whether it is the database that one of Orbax's processes wrote.
    pub(super) fn is_of_one_process(&self) -> bool {
        let Place::Folder(root) = &self.place else {
            return false;
        };
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(orbax::PROCESS_PREFIX)
    }

    fn new(place: Place<'a>, builder: &Builder) -> Self {
        Self {
            place,
            keys: None,
            limits: builder.limits,
            spent: 0,
        }
    }

    /// Accounts for memory that the store's keys and chunks take.
    pub(super) fn spend(&mut self, len: u64) -> Outcome<()> {
        self.spent = self.spent.saturating_add(len);
        self.limits.check(Limit::HeaderBytes, self.spent)
    }

    /// The keys in a folder and below, without its own path. `None` if they cannot be listed.
    pub(super) fn below(&self, folder: &str) -> Option<impl Iterator<Item = &str> + use<'_>> {
        let prefix = join(folder, "");
        let rest = (Bound::Included(prefix.as_str()), Bound::Unbounded);
        let keys = self.keys.as_ref()?.range::<str, _>(rest);
        Some(keys.map_while(move |(key, _)| key.strip_prefix(&prefix)))
    }

    /// Says which keys are about to be read, so that a slow source fetches them side by side.
    pub(super) fn prefetch(&self, keys: impl Iterator<Item: AsRef<str>>, builder: &mut Builder) {
        if let Place::Folder(root) = &self.place {
            let value = |key: &str| self.keys.as_ref()?.get(key);
            let files = keys.filter(|key| !matches!(value(key.as_ref()), Some(Value::Open(_))));
            builder.files.prefetch_files(root, files);
        }
    }

    pub(super) fn open(&mut self, key: &str, builder: &mut Builder) -> Outcome<Option<Input<'a>>> {
        let listed = self.keys.as_ref().map(|keys| keys.get(key));
        match (&mut self.place, listed) {
            (Place::Folder(root), None) => builder.files.open_if_present(&path_below(root, key)?),
            (_, Some(Some(Value::Open(value)))) => Ok(Some(value.clone())),
            (Place::Folder(root), Some(Some(&Value::Listed(size)))) => {
                let entry = SourceEntry::file(key, size);
                builder.files.open_listed(root, &entry).map(Some)
            }
            (Place::Zip(zip), Some(Some(&Value::Listed(position)))) => {
                let (input, archive, window) = &mut **zip;
                let member = archive.locate(position as usize, window, builder)?;
                member.open(input, builder).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn require(&mut self, key: &str, builder: &mut Builder) -> Outcome<Input<'a>> {
        self.open(key, builder)?.ok_or_else(|| missing_file(key))
    }
}

fn cannot_list(cause: &Cause) -> bool {
    matches!(cause, Cause::Located(Error::Io(error)) if error.kind() == io::ErrorKind::Unsupported)
}

pub(super) fn join(folder: &str, name: &str) -> String {
    match folder {
        "" => name.to_owned(),
        _ => format!("{folder}/{name}"),
    }
}

/// A key's folder and its last name.
pub(super) fn split(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

fn common_folder<'k>(a: &'k str, b: &str) -> &'k str {
    let shared = a.split('/').zip(b.split('/')).take_while(|(a, b)| a == b);
    let len: usize = shared.map(|(name, _)| name.len() + 1).sum();
    &a[..len.saturating_sub(1)]
}
