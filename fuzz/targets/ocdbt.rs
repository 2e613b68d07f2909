#![no_main]

use std::{fs, io};

use libfuzzer_sys::{Corpus, fuzz_target};
use ztensor::{FileFormat, Source, SourceFile};

/// A tree of several levels, without compression.
const DEEP: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../crates/ztensor/tests/fixtures/ocdbt/deep"
);

/// The input is the manifest if it starts like one, and otherwise every data file.
struct Database(Vec<u8>);

impl Source for Database {
    fn open(&self, name: &str) -> io::Result<Box<dyn SourceFile>> {
        let is_input = match self.0.starts_with(b"\x0C\xDB\x3A\x2A") {
            true => name == "manifest.ocdbt",
            false => name.starts_with("d/"),
        };
        Ok(Box::new(match is_input {
            true => self.0.clone(),
            false => fs::read(format!("{DEEP}/{name}"))?,
        }))
    }
}

fuzz_target!(|data: &[u8]| -> Corpus {
    ztensor_fuzz::source(Database(data.into()), "manifest.ocdbt", &[FileFormat::Zarr])
});
