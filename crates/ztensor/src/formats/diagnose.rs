//! Names what a file is when it is not a tensor file.

pub(super) const UNZIPPED_TORCH: &str = "this is an unzipped torch archive, and torch reads only \
    the zip itself; use the original file, or zip the folder that holds `data` again";

pub(super) fn looks_like(head: &[u8]) -> String {
    known_impostor(head).map(str::to_owned).unwrap_or_else(|| {
        let start = head[..head.len().min(8)].escape_ascii();
        if head.len() < 9 {
            format!("the file is truncated, or is not a tensor file: all it holds is \"{start}\"")
        } else {
            format!(
                "not a tensor file in any format that this build reads: it starts with \"{start}\""
            )
        }
    })
}

/// What people get in place of a model when a download goes wrong, and formats that are not read.
pub(super) fn known_impostor(head: &[u8]) -> Option<&'static str> {
    let text = crate::framing::json::without_mark(head)
        .trim_ascii_start()
        .to_ascii_lowercase();
    let starts = |prefixes: &[&[u8]]| prefixes.iter().any(|prefix| text.starts_with(prefix));
    Some(if head.is_empty() {
        "the file is empty"
    } else if starts(&[b"version https://git-lfs"]) {
        "this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`"
    } else if starts(&[b"<!doctype html", b"<html", b"<head", b"<body", b"<!--"]) {
        "this is an HTML page, not a tensor file; the download probably failed"
    } else if starts(&[b"<?xml"]) {
        "this is an XML document, not a tensor file; the download probably failed"
    } else if head.starts_with(b"\x1F\x8B\x08") {
        "this is a gzip archive; unpack it first"
    } else if head.get(257..262) == Some(b"ustar") {
        "this is a tar archive that is truncated or damaged, or that this build does not read"
    } else if is_matlab_5(head) {
        "this is a MATLAB 5 file, as `save` writes up to -v7; save it again in MATLAB with -v7.3, \
         or read it with scipy.io.loadmat and write it with numpy.savez"
    } else if head.starts_with(b"MATLAB 7.3 MAT-file") {
        "this is a MATLAB 7.3 file that is truncated or damaged: no HDF5 data follows its header"
    } else if let [b'C', b'D', b'F', 1 | 2 | 5, ..] = head {
        "this is a netCDF 3 file; convert it to netCDF-4 with `nccopy -k nc4 IN.nc OUT.nc`"
    } else {
        return None;
    })
}

/// The text at the start is free. The version and the mark of the byte order after it are not.
fn is_matlab_5(head: &[u8]) -> bool {
    head.starts_with(b"MATLAB 5.0 MAT-file")
        || matches!(head.get(124..128), Some(b"\0\x01IM" | b"\x01\0MI"))
}
