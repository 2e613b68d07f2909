//! The optional SHA-1 of a file of external data. It covers the whole file, so it is checked at open.

use std::io::{BufRead, BufReader};

use hashbrown::HashMap;
use sha1::{Digest, Sha1};

use crate::Error;
use crate::fault::Outcome;
use crate::source::Input;

const DIGITS: usize = 40;

/// The digests of the files that were read for one, by their numbers.
#[derive(Default)]
pub(super) struct Checksums(HashMap<u32, String>);

impl Checksums {
    /// Any text but a SHA-1 in hexadecimal is its writer's own, and its meaning is unknown.
    pub(super) fn check(&mut self, file: &Input, tensor: &str, expected: &str) -> Outcome<()> {
        if expected.len() != DIGITS || !expected.bytes().all(|it| it.is_ascii_hexdigit()) {
            return Ok(());
        }
        let found = self.0.entry(file.extent(0, 0).file).or_default();
        if found.is_empty() {
            *found = digest(file)?;
        }
        if found.eq_ignore_ascii_case(expected) {
            return Ok(());
        }
        Err(Error::ChecksumMismatch {
            file: file.name(),
            name: tensor.to_owned(),
            expected: format!("sha1:{expected}"),
            found: format!("sha1:{found}"),
        }
        .into())
    }
}

fn digest(file: &Input) -> Outcome<String> {
    let whole = file.section(0, file.len(), "its external data")?;
    let (mut stream, mut hash) = (BufReader::with_capacity(8 << 20, whole), Sha1::new());
    while let piece @ [_, ..] = stream.fill_buf()? {
        hash.update(piece);
        let len = piece.len();
        stream.consume(len);
    }
    Ok(hash
        .finalize()
        .iter()
        .map(|it| format!("{it:02x}"))
        .collect())
}
