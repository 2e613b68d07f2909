//! Checks stored checksums, with as little extra reading as each kind allows.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use super::execute::Report;
use super::piece::Piece;
use super::{Engine, PartId, Settings, Target};
use crate::catalog::{Extent, MemberCrc};
use crate::codec::{self, Digest};
use crate::fault::{Cause, Fault, Outcome};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Check {
    None,
    /// CRC-32C, which each thread takes of its own pieces.
    WhileReading,
    /// A hash of the target's memory.
    OfResult,
    /// A hash of stored bytes that the target does not keep.
    OfFile,
}

impl Check {
    pub(super) fn runs_afterwards(self) -> bool {
        matches!(self, Self::OfResult | Self::OfFile)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartialCrc {
    part: PartId,
    offset: u64,
    len: u64,
    crc: u32,
}

impl Engine<'_> {
    #[inline]
    pub(super) fn check_for(self, target: &Target) -> Check {
        let component = self.component(target.part);
        let Some(digest) = &component.digest else {
            return Check::None;
        };
        if !self.options.verify || target.out.len() as u64 != component.size {
            Check::None
        } else if component.digest_of_decoded() {
            Check::OfResult
        } else if component.size == 0 || component.recipe().is_some() {
            Check::OfFile
        } else if matches!(digest, Digest::Crc32c(_)) {
            Check::WhileReading
        } else if component.is_viewable() {
            Check::OfResult
        } else {
            Check::OfFile
        }
    }

    /// Checks a piece that is a whole component, and keeps the CRC of any other.
    pub(super) fn note_crc(self, piece: &Piece, crc: u32, report: &Report) -> Result<()> {
        let Piece {
            part, offset, len, ..
        } = *piece;
        if len == self.component(part).extent.len {
            return self.compare(part, Digest::Crc32c(crc));
        }
        let mut partial = report.partial_crcs.lock().expect("pushing does not panic");
        partial.push(PartialCrc {
            part,
            offset,
            len,
            crc,
        });
        Ok(())
    }

    pub(super) fn check_partial_crcs(self, partial: Mutex<Vec<PartialCrc>>) -> Result<()> {
        let mut partial = partial.into_inner().expect("pushing does not panic");
        partial.sort_unstable();
        // A tensor can be asked for twice.
        partial.dedup();
        partial
            .chunk_by(|a, b| a.part == b.part)
            .try_for_each(|pieces| {
                let crc = pieces.iter().fold(0, |crc, piece| {
                    codec::crc32c_join(crc, piece.crc, piece.len)
                });
                self.compare(pieces[0].part, Digest::Crc32c(crc))
            })
    }

    pub(super) fn check_afterwards(self, target: &Target) -> Result<()> {
        match (self.check_for(target), &self.component(target.part).digest) {
            (Check::OfResult, Some(digest)) => {
                let mut hasher = digest.hasher();
                hasher.update(target.out);
                self.compare(target.part, hasher.finish())
            }
            (Check::OfFile, _) => self.check_stored(target.part),
            _ => Ok(()),
        }
    }

    /// Checks the checksums of those components that have one, unless an earlier call did.
    pub(crate) fn verify_once(self, parts: impl Iterator<Item = PartId>) -> Result<()> {
        let verified = &self.memo.verified;
        let verified = || verified.lock().unwrap_or_else(PoisonError::into_inner);
        let is_due =
            |part: &PartId| self.component(*part).digest.is_some() && !verified().contains(part);
        let mut parts = Vec::from_iter(parts.filter(is_due));
        parts.sort_unstable();
        parts.dedup();
        let lens = parts.iter().map(|&part| self.component(part).extent.len);
        let threads = self.threads_for(lens.fold(0, u64::saturating_add));
        let options = &Settings {
            verify: true,
            ..self.options.clone()
        };
        Engine { options, ..self }.for_each(parts, threads, |engine, (), part| {
            match engine.component(part).digest_of_decoded() {
                true => engine.for_each_piece(part, |_| Ok::<_, Error>(()))?,
                false => engine.check_stored(part)?,
            }
            verified().insert(part);
            Ok(())
        })
    }

    /// Checks a checksum of the stored bytes, if the component has one.
    pub(super) fn check_stored(self, part: PartId) -> Result<()> {
        let component = self.component(part);
        let Some(digest) = component
            .digest
            .as_ref()
            .filter(|_| !component.digest_of_decoded())
        else {
            return Ok(());
        };
        let found = self
            .hash_extent(component.extent, digest)
            .map_err(|fault| self.locate(part, fault))?;
        self.compare(part, found)
    }

    pub(crate) fn check_members(self, members: &[MemberCrc]) -> Result<()> {
        let members: Vec<_> = members
            .iter()
            .filter(|member| !member.checked.load(Relaxed))
            .collect();
        let threads = self.threads_for(
            members
                .iter()
                .map(|member| member.extent.len)
                .fold(0, u64::saturating_add),
        );
        self.for_each(members, threads, |engine, (), member| {
            let file = || engine.files.name(member.extent.file);
            let expected = Digest::Crc32(member.crc32);
            let found = engine
                .hash_extent(member.extent, &expected)
                .map_err(|fault| fault.in_file(&file()))?;
            if found == expected {
                member.checked.store(true, Relaxed);
                Ok(())
            } else {
                Err(mismatch(file(), &member.name, &expected, &found))
            }
        })
    }

    /// Locates a fault. Data that will not decode is reported as a checksum mismatch if it is one.
    pub(super) fn explain(self, file: u32, part: PartId, fault: Fault) -> Error {
        if self.options.verify
            && matches!(fault.cause(), Cause::Malformed(_))
            && let Err(mismatch @ Error::ChecksumMismatch { .. }) = self.check_stored(part)
        {
            return mismatch;
        }
        self.locate_in(file, part, fault)
    }

    pub(super) fn compare(self, part: PartId, found: Digest) -> Result<()> {
        match &self.component(part).digest {
            Some(expected) if *expected != found => Err(mismatch(
                self.file_name(part),
                self.name(part),
                expected,
                &found,
            )),
            _ => Ok(()),
        }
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

fn mismatch(file: String, name: &str, expected: &Digest, found: &Digest) -> Error {
    Error::ChecksumMismatch {
        file,
        name: name.to_owned(),
        expected: expected.to_string(),
        found: found.to_string(),
    }
}
