//! An array in a store that cannot be listed. Each read looks up its own chunks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use once_cell::race::OnceBox;
use serde_json::Value as Json;

use super::array::Array;
use super::store::{Store, join};
use super::{Stored, chunks, hierarchy};
use crate::catalog::{Builder, Ranges, UnlistedChunks};
use crate::fault::{Fault, Outcome};
use crate::limits::Limits;

/// What the arrays of one store share.
#[derive(Debug)]
pub(super) struct UnlistedStore {
    root: PathBuf,
    limits: Limits,
    /// The first chunk that was read. Each read opens it too, and so sees if the store is rewritten.
    first_chunk: OnceBox<PathBuf>,
}

#[derive(Debug)]
pub(super) struct UnlistedArray {
    pub(super) store: Arc<UnlistedStore>,
    pub(super) path: String,
    /// As at the opening, when it may have come from consolidated metadata.
    pub(super) document: Json,
    pub(super) array: Array,
}

impl UnlistedStore {
    pub(super) fn new(root: &Path, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            root: root.to_owned(),
            limits,
            first_chunk: OnceBox::new(),
        })
    }
}

impl UnlistedChunks for UnlistedArray {
    fn limits(&self) -> Limits {
        self.store.limits
    }

    fn files(&self, boxes: &[Ranges]) -> (&Path, Vec<String>) {
        let mut keys = chunks::keys_in(&self.array, boxes, self.array.keys.separators[0]);
        keys.push(hierarchy::array_document(&self.document).to_owned());
        let keys = keys.iter().map(|key| join(&self.path, key));
        (&self.store.root, keys.collect())
    }

    fn look_up(&self, name: &str, boxes: &[Ranges], builder: &mut Builder) -> Outcome<()> {
        let store = &mut Store::unlisted(&self.store.root, builder);
        // Consolidated metadata is not kept up to date, so the array's own document counts.
        let key = join(&self.path, hierarchy::array_document(&self.document));
        let own = hierarchy::own(&key, store, builder)?;
        let document = own
            .as_ref()
            .map_or(&self.document, |(_, document)| document);
        let array = Array::read(document)?;
        let layout = |it: &Array| (it.shape.clone(), it.element, it.file_shape.clone());
        if layout(&array) != layout(&self.array) {
            return Err(Fault::malformed(format_args!(
                "{key:?} has another shape, type or grid than it had in the store's metadata; open \
                 the store again, after zarr.consolidate_metadata if it has consolidated metadata"
            )));
        }
        let written = chunks::look_up(&array, &self.path, boxes, store, builder)?;
        let extent = match (written.first(), &own) {
            (Some(chunk), _) => chunk.extent(),
            (None, Some((input, _))) => input.extent(0, 0),
            (None, None) => store.require(&key, builder)?.extent(0, 0),
        };
        if let Some(path) = builder
            .files
            .path(extent.file)
            .filter(|_| !written.is_empty())
        {
            let first = self
                .store
                .first_chunk
                .get_or_init(|| path.to_owned().into());
            builder.files.open(first)?;
        }
        let (extent, recipe) = super::recipe(&array, document, Stored::Listed(written), extent)?;
        builder.add_with_recipe(name, &array.shape, array.element, extent, recipe)?;
        match builder.skipped.pop() {
            Some(skipped) => Err(Fault::unsupported(skipped.reason)),
            None => Ok(()),
        }
    }
}
