//! Checks the checksums that cannot be taken in parts, such as SHA-256.

use super::crcs::stored_crc;
use crate::catalog::Extent;
use crate::codec::{Digest, Encoding};
use crate::engine::{Engine, PartId, Target};
use crate::fault::{Cause, Fault, Outcome};
use crate::{Component, Error, Result};

/// Whether it has a checksum that takes a pass of its own.
pub(crate) fn needs_hashing(component: &Component) -> bool {
    component.digest.is_some() && stored_crc(component).is_none()
}

/// Whether the checksum is also that of the values in memory.
pub(crate) fn is_of_result(component: &Component) -> bool {
    (component.digest_of_decoded() && component.cast_from().is_none()) || component.is_viewable()
}

impl<'a> Engine<'a> {
    #[inline]
    pub(crate) fn hash_to_check(self, target: &Target) -> Option<&'a Digest> {
        let component = self.component(target.part);
        let is_whole = target.out.len() == component.size;
        let is_due = needs_hashing(component) && self.options.verify && is_whole;
        component.digest.as_ref().filter(|_| is_due)
    }

    /// Checks a target that is filled, and has had no fix-ups yet.
    pub(crate) fn check_hash(self, target: &Target) -> Result<()> {
        match self.hash_to_check(target) {
            Some(digest) if is_of_result(self.component(target.part)) => {
                let mut hasher = digest.hasher();
                hasher.update(target.out.host());
                self.compare(target.part, hasher.finish())
            }
            Some(_) => self.check_stored(target.part),
            None => Ok(()),
        }
    }

    /// Checks the hashes of those components that have one, unless an earlier call did.
    pub(crate) fn hash_once(self, parts: impl Iterator<Item = PartId>) -> Result<()> {
        let hashed = &self.memo.hashed;
        let is_due =
            |part: &PartId| needs_hashing(self.component(*part)) && !hashed.lock().contains(part);
        let mut parts = Vec::from_iter(parts.filter(is_due));
        parts.sort_unstable();
        parts.dedup();
        let lens = parts.iter().map(|&part| self.component(part).extent.len);
        let threads = self.threads_for(lens.fold(0, u64::saturating_add));
        self.for_each(parts, threads, |engine, (), part| {
            engine.check_stored(part)?;
            hashed.lock().insert(part);
            Ok(())
        })
    }

    /// Checks a component's checksum, if it has one, by a pass over the file.
    pub(crate) fn check_stored(self, part: PartId) -> Result<()> {
        let component = self.component(part);
        let Some(digest) = &component.digest else {
            return Ok(());
        };
        let found = match component.digest_of_decoded() && component.encoding != Encoding::Raw {
            true => self.hash_decoded(component, digest),
            false => self.hash_extent(component.extent, digest),
        };
        self.compare(part, found.map_err(|fault| self.locate(part, fault))?)
    }

    /// Locates a fault. Data that will not decode is reported as a checksum mismatch if it is one.
    pub(crate) fn explain(self, file: u32, part: impl Into<Option<PartId>>, fault: Fault) -> Error {
        let part = part.into();
        if self.options.verify
            && matches!(fault.cause(), Cause::Malformed(_))
            && let Some(Err(mismatch @ Error::ChecksumMismatch { .. })) =
                part.map(|part| self.check_stored(part))
        {
            return mismatch;
        }
        self.locate_in(file, part, fault)
    }

    pub(crate) fn compare(self, part: PartId, found: Digest) -> Result<()> {
        match &self.component(part).digest {
            Some(expected) if *expected != found => Err(Error::ChecksumMismatch {
                file: self.file_name(part),
                name: self.name(part).to_owned(),
                expected: expected.to_string(),
                found: found.to_string(),
            }),
            _ => Ok(()),
        }
    }

    fn hash_decoded(self, component: &Component, like: &Digest) -> Outcome<Digest> {
        let mut hasher = like.hasher();
        let stream = self.open_stream(component.extent, None, component.decoded_len())?;
        stream.finish(|bytes| hasher.update(bytes))?;
        Ok(hasher.finish())
    }

    fn hash_extent(self, extent: Extent, like: &Digest) -> Outcome<Digest> {
        let step = self
            .files
            .link()
            .map_or(512 << 10, |link| link.request_size);
        self.files.check_extent(extent)?;
        let mut hasher = like.hasher();
        let mut buffer = vec![0; extent.len.min(step) as usize];
        for offset in (extent.offset..extent.end()).step_by(step as usize) {
            let bytes = &mut buffer[..(extent.end() - offset).min(step) as usize];
            self.options.progress.advance(0)?;
            self.read(extent.file, offset, bytes)?;
            hasher.update(bytes);
        }
        Ok(hasher.finish())
    }
}
