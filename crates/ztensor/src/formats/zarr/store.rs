//! The keys of a store and the files behind them, in a folder or in a zip archive.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::catalog::Builder;
use crate::fault::{Cause, Outcome};
use crate::formats::name::is_zarr_document;
use crate::framing::zip::Archive;
use crate::limits::{Limit, Limits};
use crate::source::{Input, SourceEntry, Window, path_below};

/// What a key counts for towards the header limit, beside its text.
pub(super) const KEY_COST: u64 = 128;

pub(super) struct Store<'a> {
    place: Place<'a>,
    /// With a file's size, or a member's position. `None` where folders cannot be listed.
    keys: Option<BTreeMap<String, u64>>,
    limits: Limits,
    spent: u64,
}

enum Place<'a> {
    Folder(PathBuf),
    Zip(Box<(&'a Input<'a>, Archive<'a>, Window<'a>)>),
}

impl<'a> Store<'a> {
    pub(super) fn in_folder(root: &Path, builder: &Builder) -> Outcome<Self> {
        let mut store = Self::new(Place::Folder(root.to_owned()), builder);
        let (mut keys, mut folders) = (BTreeMap::new(), vec![(String::new(), 0)]);
        while let Some((folder, depth)) = folders.pop() {
            store.limits.check(Limit::Nesting, depth)?;
            let entries = match builder.files.list(&path_below(root, &folder)?) {
                Err(fault) if cannot_list(fault.cause()) => return Ok(store),
                listed => listed?,
            };
            for SourceEntry { name, size } in entries {
                let key = join(&folder, &name);
                // Also ends a loop of links.
                store.spend(KEY_COST + key.len() as u64)?;
                match size {
                    Some(size) => drop(keys.insert(key, size)),
                    None => folders.push((key, depth + 1)),
                }
            }
        }
        store.keys = Some(keys);
        Ok(store)
    }

    pub(super) fn in_zip(input: &'a Input<'a>, builder: &Builder) -> Outcome<Self> {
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
        let keys = (names().zip(0..))
            .filter_map(|(name, position)| Some((name.strip_prefix(&prefix)?.to_owned(), position)))
            .collect();
        let place = Place::Zip(Box::new((input, archive, Window::new(input))));
        Ok(Self {
            keys: Some(keys),
            ..Self::new(place, builder)
        })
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
            builder.files.prefetch_files(root, keys);
        }
    }

    pub(super) fn open(&mut self, key: &str, builder: &mut Builder) -> Outcome<Option<Input<'a>>> {
        let listed = self.keys.as_ref().map(|keys| keys.get(key).copied());
        match (&mut self.place, listed) {
            (Place::Folder(root), None) => builder.files.open_if_present(&path_below(root, key)?),
            (Place::Folder(root), Some(Some(size))) => {
                let entry = SourceEntry::file(key, size);
                builder.files.open_listed(root, &entry).map(Some)
            }
            (Place::Zip(zip), Some(Some(position))) => {
                let (input, archive, window) = &mut **zip;
                let member = archive.locate(position as usize, window, builder)?;
                member.open(input, builder).map(Some)
            }
            _ => Ok(None),
        }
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
