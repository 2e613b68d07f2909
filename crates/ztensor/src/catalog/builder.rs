//! How formats fill the catalog. Every entry is validated here, once.

use super::{Arrangement, Catalog, Extent, PartSummary, Recipe, Skipped, StoredCrc, rules};
use crate::codec::Encoding;
use crate::fault::{Cause, Fault, Outcome};
use crate::limits::{Limit, Limits};
use crate::model::GgufTypes;
use crate::source::{Files, Input};
use crate::{Attributes, Component, Components, ElementType, Format, Object, Value};

/// Tied weights repeat data, so a model may load to many times its size on disk.
const FREE_EXPANSION: u64 = 64;

pub(crate) struct Builder {
    pub(crate) limits: Limits,
    pub(crate) admits_one_rank: bool,
    pub(crate) files: Files,
    pub(crate) catalog: Catalog,
    pub(crate) skipped: Vec<Skipped>,
    pub(crate) attributes: Attributes,
    pub(crate) gguf_types: GgufTypes,
    /// Whether a file has a table of metadata that it could have left out, empty or not.
    pub(crate) declares_attributes: bool,
    pub(crate) member_crcs: Vec<StoredCrc>,
    name_bytes: u64,
    /// Bytes of a full load that are copied, repeated or filled in.
    copied_bytes: u64,
    /// Bytes of a full load that come out of a decompressor.
    decoded_bytes: u64,
}

impl Builder {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            admits_one_rank: false,
            files: Files::default(),
            catalog: Catalog::default(),
            skipped: Vec::new(),
            attributes: Attributes::new(),
            gguf_types: GgufTypes::new(),
            declares_attributes: false,
            member_crcs: Vec::new(),
            name_bytes: 0,
            copied_bytes: 0,
            decoded_bytes: 0,
        }
    }

    /// Makes room for `count` more tensors, and refuses a count past the limit.
    pub(crate) fn reserve(&mut self, count: u64, header_len: u64) -> Outcome<()> {
        self.limits.check(Limit::TensorCount, count)?;
        self.reserve_about(count, header_len);
        Ok(())
    }

    /// Makes room for a guess at the tensors, as far as `header_len` bytes can describe that many.
    pub(crate) fn reserve_about(&mut self, count: u64, header_len: u64) {
        let count = count.min(self.limits.tensor_count).min(header_len / 24) as usize;
        self.catalog.objects.reserve(count);
        self.catalog.names.reserve(count);
        crate::platform::prefer_huge_pages(self.catalog.objects.spare_capacity_mut());
    }

    /// Adds a tensor whose extent holds exactly its values: row-major and little-endian.
    #[inline]
    pub(crate) fn add_plain(
        &mut self,
        name: &str,
        shape: &[u64],
        element: impl Into<ElementType>,
        extent: Extent,
    ) -> Outcome<()> {
        self.add_single(
            name,
            shape,
            Format::Dense,
            Component::plain(element.into(), extent),
        )
    }

    /// Adds a tensor that lies somewhere in `extent`, as the recipe says. It is listed as skipped
    /// if the engine has no such steps for its type.
    pub(crate) fn add_with_recipe(
        &mut self,
        name: &str,
        shape: &[u64],
        element: impl Into<ElementType>,
        extent: Extent,
        recipe: Recipe,
    ) -> Outcome<()> {
        match rules::component_from(shape, element.into(), extent, recipe) {
            Ok(data) => self.add_single(name, shape, Format::Dense, data),
            Err(fault) => self.skip_if_unsupported(name, fault),
        }
    }

    /// Adds an object with one component.
    #[inline]
    pub(crate) fn add_single(
        &mut self,
        name: &str,
        shape: &[u64],
        format: Format,
        data: Component,
    ) -> Outcome<()> {
        let components = Components([data].into());
        self.add(
            name,
            Object {
                shape: shape.into(),
                format,
                components,
                attributes: None,
            },
        )
    }

    pub(crate) fn add(&mut self, name: &str, mut object: Object) -> Outcome<()> {
        self.count(name)?;
        if let Err(fault) = self.check_object(&mut object) {
            // The values of a type that we do not know may have another size than their storage type.
            return match (
                object.components.0.iter().find_map(Component::foreign_type),
                fault.cause(),
            ) {
                (Some(unknown), Cause::Malformed(_)) => self.skip(
                    name,
                    format_args!("type {unknown:?} is unknown, and {fault}"),
                ),
                _ => Err(fault.in_tensor(name)),
            };
        }
        self.insert(name, object)
    }

    #[inline]
    pub(super) fn insert(&mut self, name: &str, object: Object) -> Outcome<()> {
        if !self.catalog.names.insert(name) {
            return Err(Fault::malformed(format_args!(
                "two tensors are named {name:?}"
            )));
        }
        self.catalog.objects.push(object);
        Ok(())
    }

    /// Gives a tensor its own metadata, unless it was skipped.
    pub(crate) fn annotate(&mut self, name: &str, attributes: Attributes) {
        if !attributes.is_empty()
            && let Some(position) = self.catalog.position(name)
        {
            self.catalog.objects[position].attributes = Some(Box::new(attributes));
        }
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.catalog.contains_key(name)
    }

    /// Lists an entry that cannot be read as a tensor.
    pub(crate) fn skip(&mut self, name: &str, reason: impl std::fmt::Display) -> Outcome<()> {
        self.count(name)?;
        self.skipped.push(Skipped {
            name: name.to_owned(),
            reason: reason.to_string(),
        });
        Ok(())
    }

    /// Skips the entry if the fault is only a missing feature. Damage fails the whole file.
    pub(crate) fn skip_if_unsupported(&mut self, name: &str, fault: Fault) -> Outcome<()> {
        match fault.cause() {
            Cause::Unsupported(reason) => self.skip(name, reason),
            _ => Err(fault.in_tensor(name)),
        }
    }

    /// Sets file metadata. Where shards disagree, the first one stands.
    pub(crate) fn set_attribute(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        self.attributes.entry(key.into()).or_insert(value.into());
    }

    /// Opens a file that `from` names. See [`Files::open_beside`].
    pub(crate) fn open_beside(&mut self, from: &Input, relative: &str) -> Outcome<Input<'static>> {
        self.files.open_beside(from, relative)
    }

    /// Decodes what the container `from` holds, and gives it as a file of its own.
    pub(crate) fn unpack(
        &mut self,
        from: &Input,
        decoder: impl std::io::Read,
    ) -> Outcome<Input<'static>> {
        let limits = self.limits;
        let before = self.files.unpacked_len();
        let free = (self.files.total_len() - before).saturating_mul(FREE_EXPANSION);
        self.files.unpack(from, decoder, |len| {
            limits.check(Limit::DecompressedBytes, len)?;
            limits.check(Limit::ExpansionBytes, (before + len).saturating_sub(free))
        })
    }

    /// The checks that need the whole model.
    pub(crate) fn finish(&self) -> Outcome<()> {
        let beyond = |bytes: u64, ratio: u64| {
            bytes.saturating_sub(self.files.total_len().saturating_mul(ratio))
        };
        let excess = beyond(self.copied_bytes, FREE_EXPANSION)
            .saturating_add(beyond(self.decoded_bytes, Encoding::MAX_EXPANSION));
        self.limits.check(Limit::ExpansionBytes, excess)
    }

    pub(crate) fn count(&mut self, name: &str) -> Outcome<()> {
        self.name_bytes += name.len() as u64;
        self.limits.check(Limit::HeaderBytes, self.name_bytes)?;
        self.limits.check(
            Limit::TensorCount,
            (self.catalog.len() + self.skipped.len()) as u64 + 1,
        )
    }

    fn check_object(&mut self, object: &mut Object) -> Outcome<()> {
        self.limits.check(Limit::Rank, object.shape.len() as u64)?;
        let components = &mut object.components.0[..];
        for component in &mut *components {
            // Nothing says yet how much of it is stored.
            if component.unlisted_chunks().is_some() {
                (self.limits).check(Limit::DecompressedBytes, component.size)?;
                continue;
            }
            let decoded = self.check_storage(component)?.min(component.size);
            if component.extent.is_unpacked() && component.encoding == Encoding::Raw {
                component.rare().recipe.get_or_insert_default().unpacked = true;
            }
            self.decoded_bytes = self.decoded_bytes.saturating_add(decoded);
            self.copied_bytes = self.copied_bytes.saturating_add(component.size - decoded);
        }
        let parts = components.iter().map(|component| PartSummary {
            role: component.role(),
            element: component.element_type(),

            size: component.size,
        });
        rules::check_parts(&object.format, &object.shape, parts)?;
        if components.len() > 1 {
            let main = object.format.roles().first().copied();
            components.sort_by_key(|component| Some(component.role()) != main);
        }
        Ok(())
    }

    /// Checks that the bytes are in the file and can decode to the size claimed.
    /// Returns how many bytes come out of a decompressor or a filter.
    fn check_storage(&self, component: &Component) -> Outcome<u64> {
        let Component {
            extent,
            size,
            encoding,
            ..
        } = *component;
        self.files.check_extent(extent)?;
        let Some(recipe) = component.recipe() else {
            if encoding == Encoding::Raw {
                return Ok(0);
            }
            self.check_decoded(extent.len, size, Encoding::MAX_EXPANSION)?;
            return Ok(size);
        };
        for tile in recipe.tiles() {
            self.files.check_extent(tile.extent)?;
        }
        let ratio = recipe
            .filters
            .iter()
            .fold(1u64, |all, one| all.saturating_mul(one.max_expansion()));
        let (stored, decoded) = match &recipe.arrangement {
            Arrangement::Chunked(chunks) => {
                let chunk_len =
                    rules::dense_len(&Format::Dense, &chunks.shape, component.element_type())?;
                for chunk in &chunks.written {
                    self.files.check_extent(chunk.extent())?;
                    self.check_decoded(chunk.len, chunk_len, ratio)?;
                }
                (
                    component.stored_len(),
                    chunk_len.saturating_mul(chunks.written.len() as u64),
                )
            }
            _ => (extent.len, recipe.decoded_len),
        };
        if recipe.filters.is_empty() {
            return Ok(0);
        }
        self.check_decoded(stored, decoded, ratio)?;
        Ok(decoded)
    }

    fn check_decoded(&self, stored: u64, decoded: u64, max_expansion: u64) -> Outcome<()> {
        self.limits.check(Limit::DecompressedBytes, decoded)?;
        if decoded > stored.saturating_mul(max_expansion) {
            return Err(Fault::malformed(format_args!(
                "{stored} stored bytes cannot decode to {decoded}"
            )));
        }
        let beyond_zstd = decoded.saturating_sub(stored.saturating_mul(Encoding::MAX_EXPANSION));
        self.limits.check(Limit::ExpansionBytes, beyond_zstd)
    }
}
