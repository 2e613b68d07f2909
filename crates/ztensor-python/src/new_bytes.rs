//! A `bytes` object that is filled without the GIL, before any Python code can see it.

#![allow(unsafe_code)]

use std::io;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

pub(crate) struct NewBytes {
    object: Py<PyBytes>,
    /// The address of the first byte that is still to be written, and how many are.
    rest: (usize, usize),
}

impl NewBytes {
    pub(crate) fn new(py: Python, len: u64) -> PyResult<Self> {
        // `bytes(len)` takes zeroed pages from the system, and touches none of them.
        let object = py.get_type::<PyBytes>().call1((len,))?;
        let object = object.cast_into::<PyBytes>()?;
        // SAFETY: it is a `bytes` object.
        let start = unsafe { ffi::PyBytes_AsString(object.as_ptr()) };
        let rest = (start.expose_provenance(), len as usize);
        #[cfg(target_os = "linux")]
        prefer_huge_pages(rest);
        let object = object.unbind();
        Ok(Self { object, rest })
    }

    pub(crate) fn finish(self) -> Py<PyBytes> {
        self.object
    }
}

impl io::Write for NewBytes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (address, left) = self.rest;
        let len = bytes.len().min(left);
        let to = std::ptr::with_exposed_provenance_mut::<u8>(address);
        // SAFETY: these bytes lie in the object, which nobody else has. Only empty ones are shared.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), len) };
        self.rest = (address + len, left - len);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Faults on small pages would take several times as long as the copy.
#[cfg(target_os = "linux")]
fn prefer_huge_pages((address, len): (usize, usize)) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = address.next_multiple_of(HUGE_PAGE);
    let len = (address + len).saturating_sub(start) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        let start = std::ptr::with_exposed_provenance_mut(start);
        // SAFETY: the range lies in the object, and this advice changes no content.
        unsafe { libc::madvise(start, len, libc::MADV_HUGEPAGE) };
    }
}
