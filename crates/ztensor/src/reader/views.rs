//! Borrows tensors straight from the mapped file.

use std::io::{self, Read, Seek};
use std::ops::Range;

use super::{OwnedTensor, Reader, Request};
use crate::engine::PartId;
use crate::model::{DATA_ROLE, cast_elements};
use crate::platform::Buffer;
use crate::source::LocalFile;
use crate::{Error, Result, TensorElement};

impl<R: Read + Seek> Reader<R> {
    /// A dense tensor's bytes, without a copy. Pages are read when they are first touched.
    ///
    /// # What views require
    ///
    /// Nobody may change or shorten the file while a view is in use: the bytes would change under
    /// you, or the process would die of SIGBUS. Replacing the file by a rename, as
    /// [`Writer`](crate::Writer) does, is safe. Views do not check checksums.
    pub fn view(&self, name: &str) -> Result<&[u8]> {
        self.view_component(name, DATA_ROLE)
    }

    /// One component's bytes, as [`view`](Self::view) gives them.
    pub fn view_component(&self, name: &str, role: &str) -> Result<&[u8]> {
        self.view_part(self.part(name, role)?)
    }

    /// A range of the outermost dimension, as [`view`](Self::view) gives it.
    pub fn view_rows(&self, name: &str, rows: Range<u64>) -> Result<&[u8]> {
        let slice = self.rows(name, rows)?;
        let bytes = slice.run().expect("rows are one run");
        Ok(&self.view_part(slice.part)?[bytes.start as usize..bytes.end as usize])
    }

    /// A writable view of a dense tensor, or of a slice that lies in one run, such as some rows.
    ///
    /// It outlives the reader. A page is copied when it is first written to, so neither the file nor
    /// any other view sees the change. The file must stay as [`view`](Self::view) requires.
    pub fn private_view(&self, request: impl Into<Request>) -> Result<OwnedTensor> {
        let request = request.into();
        let part = self.part(&request.name, DATA_ROLE)?;
        let slice = self.resolve(&request)?;
        let (file, offset) = self.viewable(part)?;
        let Some(bytes) = slice.run().filter(|_| !slice.all_components) else {
            return Err(self.not_viewable(part, "what is asked for is not one run of bytes".into()));
        };
        let buffer = match bytes.is_empty() {
            true => Ok(Buffer::default()),
            false => file.private_view(offset + bytes.start..offset + bytes.end),
        };
        let buffer = buffer.map_err(|error| self.unmapped(part, error))?;
        let name = self.engine().file_name(part).into();
        Ok(OwnedTensor::new(&self.catalog, &name, &slice, buffer))
    }

    /// A dense tensor's values, as [`view`](Self::view) gives them. This fails if the file holds
    /// them misaligned for `T`; [`read_as`](Self::read_as) works then.
    pub fn view_as<T: TensorElement>(&self, name: &str) -> Result<&[T]> {
        let part = self.typed_part::<T>(name, DATA_ROLE)?;
        let values = cast_elements(self.view_part(part)?)
            .map_err(|fault| self.engine().locate(part, fault))?;
        values.ok_or_else(|| self.not_viewable(part, format!("it is misaligned for {}", T::DTYPE)))
    }

    /// Reads all that can be viewed into the page cache, on several threads.
    ///
    /// Call it before using the views of a whole model: on a cold disk it is quicker than taking
    /// the faults one by one, and for a cached file it costs next to nothing.
    pub fn prefetch_views(&self) -> Result<()> {
        let components = self.catalog.iter().flat_map(|(_, it)| &it.components.0);
        let viewable = components.filter(|it| it.is_viewable());
        self.engine().prefetch_views(viewable.map(|it| it.extent))
    }

    /// The file that holds a component's values as they are in memory, and where.
    fn viewable(&self, part: PartId) -> Result<(&LocalFile, u64)> {
        let component = self.engine().component(part);
        if !component.is_viewable() {
            return Err(self.not_viewable(part, format!("it is stored as {}", component.storage())));
        }
        let Some(file) = self.files.local(component.extent.file) else {
            return Err(self.not_viewable(part, "it is not in a local file".to_owned()));
        };
        Ok((file, component.extent.offset))
    }

    fn view_part(&self, part: PartId) -> Result<&[u8]> {
        let (file, _) = self.viewable(part)?;
        let component = self.engine().component(part);
        if component.size == 0 {
            return Ok(&[]);
        }
        let mapping = file.mapping().map_err(|error| self.unmapped(part, error))?;
        Ok(&mapping.bytes()[component.extent.offset as usize..component.extent.end() as usize])
    }

    fn unmapped(&self, part: PartId, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::QuotaExceeded => self.not_viewable(part, error.to_string()),
            _ => self.engine().locate(part, error),
        }
    }

    fn not_viewable(&self, part: PartId, reason: String) -> Error {
        let engine = self.engine();
        Error::NotViewable {
            file: engine.file_name(part),
            name: engine.name(part).to_owned(),
            reason,
        }
    }
}
