//! A tar archive around one tensor file, such as a `.nemo` file.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};

use super::{only_tensor_file, skip_others};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::name::to_name;
use crate::limits::{Limit, Limits};
use crate::source::{Input, Window};

const BLOCK: usize = 512;
const WHAT: &str = "the end of its tar archive";
/// What NeMo calls the weights. A tokenizer or another artifact may look like a tensor file too.
const NEMO_WEIGHTS: &str = "model_weights.ckpt";

/// The oldest archives have no magic number, but all have a checksum in each header.
pub(crate) fn is_tar(head: &[u8]) -> bool {
    head.first_chunk::<BLOCK>().is_some_and(|block| {
        let mut header = tar::Header::from_byte_slice(block).clone();
        let Ok(listed) = header.cksum() else {
            return false;
        };
        header.set_cksum();
        header.cksum().is_ok_and(|sum| sum == listed)
    })
}

/// Where a member's bytes lie, unless it is a link or has holes.
type Place = Option<(u64, u64)>;

pub(crate) fn only_member<'a>(input: &Input<'a>, builder: &mut Builder) -> Outcome<Input<'a>> {
    let members = list(input, &builder.limits)?;
    if members.contains_key("sys_info") && members.contains_key("storages") {
        return Err(Fault::unsupported(
            "this is the tar archive of torch's first releases; load and save it with torch",
        ));
    }
    let stored = members.iter().filter(|(_, place)| place.is_some());
    let stored = Vec::from_iter(stored.map(|(name, _)| name.as_str()));
    let is_nemo = stored.contains(&NEMO_WEIGHTS);
    let found = match (is_nemo, &stored[..]) {
        (true, _) => Some(NEMO_WEIGHTS),
        (_, &[only]) => only_tensor_file(&stored, "tar")?.or(Some(only)),
        _ => only_tensor_file(&stored, "tar")?,
    };
    let Some((name, (offset, len))) = found.and_then(|it| Some((it, members[it]?))) else {
        return Err(Fault::unsupported(
            "this tar archive holds no tensor file, or only as a link or a sparse file; unpack it",
        ));
    };
    // The rest of a `.nemo` file is its settings and its vocabulary.
    let others = members.keys().map(String::as_str).filter(|it| *it != name);
    skip_others(others, is_nemo, builder)?;
    input.slice(offset, len, WHAT)
}

/// A later member replaces an earlier one of its name, as when the archive is unpacked.
fn list(input: &Input, limits: &Limits) -> Outcome<BTreeMap<String, Place>> {
    let mut archive = tar::Archive::new(Headers {
        window: Window::new(input),
        position: 0,
        bytes_read: 0,
        limits,
    });
    let damaged = |error| {
        Fault::carried_by(error).unwrap_or_else(|error| {
            Fault::malformed(format_args!("its tar archive is damaged: {error}"))
        })
    };
    let mut members = BTreeMap::new();
    for entry in archive.entries_with_seek().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let kind = entry.header().entry_type();
        let name = to_name(&entry.path_bytes());
        if kind.is_dir() || kind.is_pax_global_extensions() || name.ends_with('/') {
            continue;
        }
        let mut extensions = entry
            .pax_extensions()
            .map_err(damaged)?
            .into_iter()
            .flatten();
        let has_holes =
            extensions.any(|it| it.is_ok_and(|it| it.key_bytes().starts_with(b"GNU.sparse.")));
        let is_stored = (kind.is_file() || kind.is_contiguous()) && !has_holes;
        let place = is_stored.then(|| (entry.raw_file_position(), entry.size()));
        if let Some((offset, len)) = place {
            input.require(offset, len, WHAT)?;
        }
        members.insert(name.trim_start_matches("./").to_owned(), place);
        limits.check(Limit::TensorCount, members.len() as u64)?;
    }
    Ok(members)
}

/// The archive as a stream. Only its headers are read, and they count towards their limit.
struct Headers<'a> {
    window: Window<'a>,
    position: u64,
    bytes_read: u64,
    limits: &'a Limits,
}

impl Read for Headers<'_> {
    /// An archive ends with a block of zeros, so the end of the file is never reached by rights.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(BLOCK);
        self.bytes_read += len as u64;
        self.limits.check(Limit::HeaderBytes, self.bytes_read)?;
        buffer[..len].copy_from_slice(self.window.get(self.position, len, WHAT)?);
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Headers<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(_) => return Err(io::ErrorKind::Unsupported.into()),
        };
        self.position = position.ok_or_else(|| Fault::truncated(WHAT))?;
        Ok(self.position)
    }
}
