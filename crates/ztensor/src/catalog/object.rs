//! A catalog entry: one named tensor and its parts.

use smallvec::SmallVec;

use super::{Arrangement, Chunk, Extent, Recipe, UnlistedChunks};
use crate::codec::{Digest, Encoding};
use crate::model::{DATA_ROLE, element_count};
use crate::{Attributes, DType, ElementType, Format, LogicalType, Shape};

/// What a file says about one tensor.
#[derive(Clone, Debug)]
pub struct Object {
    /// Logical dimensions, outermost first.
    pub shape: Shape,
    /// How the components make the tensor.
    pub format: Format,
    /// The stored arrays. A dense tensor has one, `data`.
    pub components: Components,
    pub(crate) attributes: Option<Box<Attributes>>,
}

impl Object {
    /// The storage type of the tensor's values.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.main().dtype
    }

    /// The storage and logical type of the tensor's values.
    #[inline]
    pub fn element_type(&self) -> ElementType {
        self.main().element_type()
    }

    /// The most exact name of the values' type: `f32`, `complex64` or `gguf.q4_k`.
    pub fn type_name(&self) -> &str {
        match &self.format {
            Format::Ggml(blocks) => blocks.as_str(),
            _ => self.main().type_name(),
        }
    }

    /// The product of the dimensions, saturating.
    pub fn element_count(&self) -> u64 {
        element_count(&self.shape).unwrap_or(u64::MAX)
    }

    /// Bytes that all components take once read.
    pub fn byte_len(&self) -> u64 {
        self.components
            .0
            .iter()
            .fold(0, |sum, component| sum.saturating_add(component.size))
    }

    /// The tensor's own metadata.
    pub fn attributes(&self) -> &Attributes {
        static NONE: Attributes = Attributes::new();
        self.attributes.as_deref().unwrap_or(&NONE)
    }

    /// Whether the tensor is one run of bytes, in `data`.
    pub fn is_dense(&self) -> bool {
        matches!(self.format, Format::Dense | Format::Ggml(_))
    }

    /// The component with the values. The catalog keeps it first.
    #[inline]
    pub(crate) fn main(&self) -> &Component {
        &self.components.0[0]
    }
}

/// An object's components, by role.
#[derive(Clone, Debug, Default)]
pub struct Components(pub(crate) SmallVec<[Component; 1]>);

impl Components {
    /// The component with this role.
    pub fn get(&self, role: &str) -> Option<&Component> {
        self.0.iter().find(|component| component.role() == role)
    }

    /// Whether a component has this role.
    pub fn contains_key(&self, role: &str) -> bool {
        self.get(role).is_some()
    }

    /// Roles and their components.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Component)> {
        self.0.iter().map(|component| (component.role(), component))
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none, which is never so for an object of a catalog.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// One stored array of an object.
#[derive(Clone, Debug)]
pub struct Component {
    /// How the elements are stored.
    pub dtype: DType,
    pub(crate) logical: Option<LogicalType>,
    pub(crate) encoding: Encoding,
    pub(crate) extent: Extent,
    /// Bytes once read.
    pub(crate) size: u64,
    pub(crate) digest: Option<Digest>,
    pub(crate) rare: Option<Box<Rare>>,
}

/// What few components need, boxed so that the usual one allocates nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rare {
    pub(crate) role: Option<String>,
    /// A logical type that this library does not know, kept for conversion.
    pub(crate) foreign_type: Option<String>,
    pub(crate) recipe: Option<Recipe>,
    /// The digest is of the decoded bytes, as in `.zt` 2, not of the stored ones.
    pub(crate) digest_of_decoded: bool,
    /// The stored type, if reads convert it.
    pub(crate) cast_from: Option<DType>,
}

impl Component {
    /// The storage and logical type.
    #[inline]
    pub fn element_type(&self) -> ElementType {
        self.logical.map_or(self.dtype.into(), ElementType::from)
    }

    /// The name of the logical type, known to this library or not, or else of the storage type.
    pub fn type_name(&self) -> &str {
        self.foreign_type().unwrap_or(self.element_type().as_str())
    }

    /// Bytes once read.
    pub fn byte_len(&self) -> u64 {
        self.size
    }

    /// Bytes in the file. 0 where only a read finds that out, as for Zarr on a web server.
    pub fn stored_len(&self) -> u64 {
        self.recipe()
            .and_then(Recipe::scattered_len)
            .unwrap_or(self.extent.len)
    }

    /// Tells which of a model's files holds the stored bytes. Shards count up in their order.
    pub fn file(&self) -> usize {
        self.extent.file as usize
    }

    /// Where the stored bytes start in that file. Chunks and tiles lie elsewhere.
    pub fn offset(&self) -> u64 {
        self.extent.offset
    }

    /// How the bytes are stored, in words: `raw`, `zstd`, `strided`, `chunked+deflate`.
    pub fn storage(&self) -> String {
        let stored =
            (self.recipe()).map_or_else(|| self.encoding.as_str().to_owned(), Recipe::describe);
        match self.cast_from() {
            Some(dtype) => format!("{stored} {dtype}"),
            None => stored,
        }
    }

    /// The stored checksum, such as `crc32c:0x1234ABCD`.
    pub fn checksum(&self) -> Option<String> {
        self.digest.as_ref().map(Digest::to_string)
    }

    /// Whether the file holds the values as they are in memory, so that they can be viewed.
    pub fn is_viewable(&self) -> bool {
        self.encoding == Encoding::Raw && self.recipe().is_none() && self.cast_from().is_none()
    }

    pub(crate) fn role(&self) -> &str {
        self.rare
            .as_ref()
            .and_then(|rare| rare.role.as_deref())
            .unwrap_or(DATA_ROLE)
    }

    pub(crate) fn foreign_type(&self) -> Option<&str> {
        self.rare.as_ref()?.foreign_type.as_deref()
    }

    pub(crate) fn recipe(&self) -> Option<&Recipe> {
        self.rare.as_ref()?.recipe.as_ref()
    }

    pub(crate) fn unlisted_chunks(&self) -> Option<&dyn UnlistedChunks> {
        match &self.recipe()?.arrangement {
            Arrangement::Chunked(chunks) => chunks.unlisted.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn cast_from(&self) -> Option<DType> {
        self.rare.as_ref()?.cast_from
    }

    /// Bytes once decoded, and before any cast.
    pub(crate) fn decoded_len(&self) -> u64 {
        let in_type =
            |stored: DType| self.size / self.dtype.byte_size() as u64 * stored.byte_size() as u64;
        self.cast_from().map_or(self.size, in_type)
    }

    /// Its own extent, and those of its tiles or chunks.
    pub(crate) fn extents(&self) -> impl Iterator<Item = Extent> {
        let tiles = self.recipe().into_iter().flat_map(Recipe::tiles);
        let chunks = self.recipe().into_iter().flat_map(Recipe::chunks);
        let parts = tiles.map(|it| it.extent).chain(chunks.map(Chunk::extent));
        [self.extent].into_iter().chain(parts)
    }

    pub(crate) fn digest_of_decoded(&self) -> bool {
        self.rare
            .as_ref()
            .is_some_and(|rare| rare.digest_of_decoded)
    }

    /// Bytes that lie in the file as they do in memory.
    pub(crate) fn plain(element: ElementType, extent: Extent) -> Self {
        Self {
            dtype: element.dtype(),
            logical: element.logical(),
            encoding: Encoding::Raw,
            extent,
            size: extent.len,
            digest: None,
            rare: None,
        }
    }

    pub(crate) fn with_role(mut self, role: &str) -> Self {
        if role != DATA_ROLE {
            self.rare().role = Some(role.to_owned());
        }
        self
    }

    pub(crate) fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }
}
