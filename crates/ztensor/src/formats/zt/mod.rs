//! `.zt`, in all four layouts. `docs/library/zt-format.md` describes the one that we write.

pub(crate) mod container;
mod entry;
pub(crate) mod manifest_crc;
mod part;
mod shards;
mod usual;

use container::{Manifest, Version};
use entry::Entry;
use shards::Shards;

use super::{FileFormat, Fit, Parser};
use crate::Value;
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::framing::cbor::Cbor;
use crate::source::Input;

pub(super) const PARSER: Parser = Parser {
    format: FileFormat::Zt,
    extensions: &["zt"],
    sniff,
    parse,
};

/// A root key of our own, which other readers pass over.
pub(crate) const GGUF_TYPES_KEY: &str = "gguf_types";

fn sniff(head: &[u8], _: &Input) -> Fit {
    if container::MAGICS
        .iter()
        .any(|magic| head.starts_with(magic))
    {
        Fit::Certain
    } else {
        Fit::No
    }
}

/// What the entries of one manifest share.
struct Context<'a> {
    input: &'a Input<'a>,
    version: Version,
    /// Blobs end before this.
    data_end: u64,
    shards: Shards,
    /// Stored bytes that may still be decoded to learn their size. Only shared blobs use them up.
    unmeasured: std::cell::Cell<u64>,
}

pub(crate) fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    let Manifest {
        version,
        bytes,
        data_end,
    } = container::read_manifest(input, &builder.limits)?;
    if version == Version::V2 && bytes.is_empty() {
        return Err(Fault::unsupported(
            "this is a data-only shard; open the .zt file that lists it",
        ));
    }
    let shards = if version == Version::V2 {
        Shards::open(&bytes, input, builder)?
    } else {
        Shards::default()
    };
    let context = Context {
        input,
        version,
        data_end,
        shards,
        unmeasured: data_end.into(),
    };
    let mut cbor = Cbor::new(&bytes, builder.limits);
    if version == Version::V0_1 {
        return read_entries(&mut cbor, &context, builder);
    }

    let mut found = false;
    let mut keys = cbor.map()?;
    while let Some(key) = cbor.key(&mut keys)? {
        match key {
            key if key == version.entries_key().as_bytes() => {
                read_entries(&mut cbor, &context, builder)?;
                found = true;
            }
            b"attributes" => cbor
                .attributes()?
                .into_iter()
                .for_each(|(key, value)| builder.set_attribute(key, value)),
            key if key == GGUF_TYPES_KEY.as_bytes() => read_gguf_types(&mut cbor, builder)?,
            _ => drop(cbor.skip()?),
        }
    }
    if !found {
        return Err(Fault::malformed(format_args!(
            "the manifest has no {:?}",
            version.entries_key()
        )));
    }
    Ok(())
}

fn read_gguf_types(cbor: &mut Cbor, builder: &mut Builder) -> Outcome<()> {
    for (key, types) in cbor.entries()? {
        if let Value::Bytes(types) = types {
            builder.gguf_types.push((key, types));
        }
    }
    Ok(())
}

fn read_entries(cbor: &mut Cbor, context: &Context, builder: &mut Builder) -> Outcome<()> {
    let listed = context.version == Version::V0_1;
    let mut items = if listed { cbor.array()? } else { cbor.map()? };
    builder.reserve(items.0.unwrap_or(0), cbor.decoder.input().len() as u64)?;
    let mut entry = Entry::default();
    while cbor.more(&mut items) {
        let name = if listed {
            Default::default()
        } else {
            cbor.text()?
        };
        if context.version == Version::V1_2
            && let Some((shape, dtype, extent)) = usual::read(cbor, context)
        {
            builder.add_plain(&name, &shape, dtype, extent)?;
            continue;
        }
        entry
            .read(name, cbor, context.version, &builder.limits)
            .map_err(|fault| fault.in_tensor(&entry.name))?;
        match entry.take_object(context, &builder.limits) {
            Ok(object) => builder.add(&entry.name, object)?,
            Err(fault) => builder.skip_if_unsupported(&entry.name, fault)?,
        }
    }
    Ok(())
}
