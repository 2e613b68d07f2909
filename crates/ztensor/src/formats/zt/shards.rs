//! The other files that a `.zt` 2 manifest keeps blobs in.

use std::collections::HashMap;

use super::container::{V2_FOOTER_LEN, has_key, read_v2_footer};
use crate::catalog::{Builder, Extent};
use crate::fault::{Fault, Outcome};
use crate::framing::cbor::Cbor;
use crate::source::Input;

/// For each shard, the part of its file that may hold blobs.
#[derive(Default)]
pub(super) struct Shards(HashMap<String, Extent>);

impl Shards {
    pub(super) fn open(manifest: &[u8], root: &Input, builder: &mut Builder) -> Outcome<Self> {
        let mut shards = Self::default();
        let mut cbor = Cbor::new(manifest, builder.limits);
        if !has_key(&mut cbor, "shards")? {
            return Ok(shards);
        }
        let stem = root
            .path()
            .and_then(|path| path.file_stem())
            .unwrap_or_default()
            .to_string_lossy();
        let mut items = cbor.map()?;
        while cbor.more(&mut items) {
            let name = cbor.text()?.into_owned();
            let mut fields = Cbor::new(cbor.skip()?, builder.limits);
            let size = if has_key(&mut fields, "size")? {
                Some(fields.u64()?)
            } else {
                None
            };
            let shard = builder.open_beside(root, &format!("{stem}-{name}.zt"))?;
            check(&shard, size).map_err(|fault| fault.in_file(&shard.name()))?;
            shards
                .0
                .insert(name, shard.extent(0, shard.len() - V2_FOOTER_LEN));
        }
        Ok(shards)
    }

    pub(super) fn get(&self, name: &str) -> Outcome<Extent> {
        self.0
            .get(name)
            .copied()
            .ok_or_else(|| Fault::malformed(format_args!("shard {name:?} is not listed")))
    }
}

fn check(shard: &Input, listed_size: Option<u64>) -> Outcome<()> {
    read_v2_footer(shard)?;
    match listed_size {
        Some(size) if size != shard.len() => Err(Fault::malformed(format_args!(
            "the shard has {} bytes, but the manifest lists {size}",
            shard.len()
        ))),
        _ => Ok(()),
    }
}
