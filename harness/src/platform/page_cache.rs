//! Putting files into the page cache, taking them out, and seeing which it is.

use std::fs::File;
use std::io;

/// Asks the kernel to forget `file`. It keeps dirty and mapped pages, and all of tmpfs.
#[cfg(target_os = "linux")]
pub fn evict(file: &File) -> io::Result<()> {
    Ok(rustix::fs::fadvise(
        file,
        0,
        None,
        rustix::fs::Advice::DontNeed,
    )?)
}

#[cfg(not(target_os = "linux"))]
pub fn evict(_: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Faults every page in, for file systems whose `read` goes around the page cache.
pub fn fault_in(file: &File) -> io::Result<()> {
    for byte in map(file)?.iter().step_by(4096) {
        std::hint::black_box(*byte);
    }
    Ok(())
}

/// The bytes of `file` that are in the page cache, or `None` if the kernel will not say.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn resident_bytes(file: &File, path: &std::path::Path) -> io::Result<Option<u64>> {
    use std::os::unix::fs::MetadataExt;

    // `mincore` calls every page resident for a file that we neither own nor may write.
    let ours = file.metadata()?.uid() == rustix::process::geteuid().as_raw();
    if !ours && rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_err() {
        return Ok(None);
    }
    let Ok(mapping) = map(file) else {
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
pub fn resident_bytes(_: &File, _: &std::path::Path) -> io::Result<Option<u64>> {
    Ok(None)
}

#[allow(unsafe_code)]
fn map(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: these are the runner's scratch files. Their writer has exited, and nothing changes
    // them while this short-lived mapping exists.
    unsafe { memmap2::Mmap::map(file) }
}
