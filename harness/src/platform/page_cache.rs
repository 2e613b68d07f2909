//! Putting files into the page cache, taking them out, and seeing which it is.

use std::fs::File;
use std::io;
use std::path::Path;

/// Asks the kernel to forget `file`. It keeps dirty and mapped pages, and all of tmpfs.
#[cfg(target_os = "linux")]
pub fn evict(file: &File) -> io::Result<()> {
    let forget = rustix::fs::Advice::DontNeed;
    Ok(rustix::fs::fadvise(file, 0, None, forget)?)
}

#[cfg(not(target_os = "linux"))]
pub fn evict(_: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Faults the first `length` bytes in, for file systems whose `read` goes around the page cache.
pub fn fault_in(file: &File, length: u64) -> io::Result<()> {
    for byte in map(file, length)?
        .iter()
        .step_by(rustix::param::page_size())
    {
        std::hint::black_box(*byte);
    }
    Ok(())
}

/// How many of the first `length` bytes are in the page cache. `None` if the kernel will not say.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn resident_bytes(file: &File, path: &Path, length: u64) -> io::Result<Option<u64>> {
    use std::os::unix::fs::MetadataExt;

    // `mincore` calls every page resident for a file that we neither own nor may write.
    let user = rustix::process::geteuid();
    let ours = user.is_root() || file.metadata()?.uid() == user.as_raw();
    if !ours && rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_err() {
        return Ok(None);
    }
    let Ok(mapping) = map(file, length) else {
        return Ok(None);
    };
    let page = rustix::param::page_size();
    let mut states = vec![0u8; mapping.len().div_ceil(page)];
    let start = mapping.as_ptr().cast_mut().cast();
    // SAFETY: the range is a live mapping from offset 0, and `states` has a byte for each page.
    if unsafe { libc::mincore(start, mapping.len(), states.as_mut_ptr()) } != 0 {
        return Ok(None);
    }
    let pages = states.iter().filter(|&&state| state & 1 == 1).count();
    Ok(Some((pages * page).min(mapping.len()) as u64))
}

#[cfg(not(target_os = "linux"))]
pub fn resident_bytes(_: &File, _: &Path, _: u64) -> io::Result<Option<u64>> {
    Ok(None)
}

#[allow(unsafe_code)]
fn map(file: &File, length: u64) -> io::Result<memmap2::Mmap> {
    let length = length.min(file.metadata()?.len()) as usize;
    // SAFETY: no byte's value is used. These are scratch files whose writer has exited, or a model
    // that must not be cut short while it is measured, and the mapping is short-lived.
    unsafe { memmap2::MmapOptions::new().len(length).map(file) }
}
