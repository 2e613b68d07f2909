//! A compressed stream or an archive around one tensor file, which becomes that file's source.

mod tar;

use std::io::{BufReader, Read};

pub(super) use self::tar::{is_tar, only_member as tar_member};
use super::shards::{self, may_hold_weights};
use super::{HEAD_LEN, diagnose};
use crate::catalog::Builder;
use crate::codec::{Stream, zstd_stream};
use crate::fault::{Fault, Outcome};
use crate::framing::zip::{self, Archive};
use crate::source::{Input, Window};

/// Names in one message.
const MAX_LISTED: usize = 8;
/// What Keras calls the weights in a model's archive. Its assets may look like tensor files too.
const KERAS_WEIGHTS: [&str; 2] = ["model.weights.h5", "model.weights.npz"];

/// The file inside, or `None` if this is no container.
pub(super) fn open<'a>(
    head: &[u8],
    input: &Input<'a>,
    builder: &mut Builder,
) -> Outcome<Option<Input<'a>>> {
    if zip::is_zip(head) {
        return only_member(input, builder);
    }
    let Some(trial) = decoder(head, input)? else {
        return Ok(None);
    };
    let mut start = Vec::new();
    let decodes = trial.take(HEAD_LEN).read_to_end(&mut start).is_ok();
    // Two bytes are all that mark zlib, and other data can start with them.
    if !decodes && start.is_empty() && head.starts_with(b"x") {
        return Ok(None);
    }
    // It can be large, so it is not unpacked just to be refused.
    if let (true, Some(impostor)) = (decodes && !is_tar(&start), diagnose::known_impostor(&start)) {
        return Err(Fault::unsupported(impostor).within("once decompressed"));
    }
    decoder(head, input)?
        .map(|decoder| builder.unpack(input, decoder))
        .transpose()
}

/// These are the compressors of joblib, and zstd.
fn decoder<'a>(head: &[u8], input: &'a Input) -> Outcome<Option<Box<dyn Read + 'a>>> {
    let whole = input.section(0, input.len(), "its compressed data")?;
    let stream = || BufReader::with_capacity(256 << 10, whole);
    Ok(Some(match *head {
        [0x1F, 0x8B, 8, ..] => Stream::Gzip.decoder(stream())?,
        [b'x', 0x01 | 0x5E | 0x9C | 0xDA, ..] => {
            Box::new(flate2::bufread::ZlibDecoder::new(stream()))
        }
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Stream::Bzip2.decoder(stream())?,
        [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Stream::Xz.decoder(stream())?,
        [0x5D, 0, 0, ..] => Stream::Lzma.decoder(stream())?,
        [0x04, 0x22, 0x4D, 0x18, ..] => Box::new(lz4_flex::frame::FrameDecoder::new(stream())),
        [0x28, 0xB5, 0x2F, 0xFD, ..] => Box::new(zstd_stream(stream())?),
        _ => return Ok(None),
    }))
}

/// The one member with the name of a tensor file. An archive of numpy's is left to its parser.
fn only_member<'a>(input: &Input<'a>, builder: &mut Builder) -> Outcome<Option<Input<'a>>> {
    let archive = Archive::open(input, &builder.limits)?;
    let has = |wanted: &str| archive.names().any(|name| name == wanted.as_bytes());
    let keras_weights = KERAS_WEIGHTS.into_iter().find(|name| has(name));
    if keras_weights.is_none() && archive.names().any(|name| name.ends_with(b".npy")) {
        return Ok(None);
    }
    let names = Vec::from_iter(archive.names().map(String::from_utf8_lossy));
    let names = Vec::from_iter(names.iter().map(|name| &**name));
    let found = match keras_weights {
        None => only_tensor_file(&names, "zip")?,
        weights => weights,
    };
    let Some(position) = names.iter().position(|&name| Some(name) == found) else {
        if has("config.json") && has("metadata.json") {
            return Err(Fault::malformed(
                "this Keras archive is incomplete: it holds no model.weights.h5",
            ));
        }
        return Ok(None);
    };
    // The rest of a `.keras` file is its settings, which no one takes for weights.
    if keras_weights.is_none() {
        let others = names.iter().copied().filter(|&name| Some(name) != found);
        skip_others(others, false, builder)?;
    }
    let member = archive.locate(position, &mut Window::new(input), builder)?;
    member.open(input, builder).map(Some)
}

/// macOS adds a hidden file for each one.
fn visible_name(path: &str) -> Option<&str> {
    path.rsplit('/').next().filter(|it| !it.starts_with('.'))
}

/// The member of an archive that is its model. An error if the model is, or may be, several.
fn only_tensor_file<'a>(paths: &[&'a str], kind: &str) -> Outcome<Option<&'a str>> {
    let named = |test: fn(&str) -> bool| {
        let passes = |path: &&str| visible_name(path).is_some_and(test);
        Vec::from_iter(paths.iter().copied().filter(passes))
    };
    if let Some(part) = named(shards::is_one_of_several).first() {
        return Err(Fault::unsupported(format_args!(
            "this {kind} archive holds a model in several files, such as {part:?}; unpack it, then \
             open their folder"
        )));
    }
    let mut found = named(shards::may_be_model);
    if found.is_empty() {
        found = named(shards::has_readable_extension);
    }
    if found.len() > 1 {
        return Err(Fault::unsupported(format_args!(
            "this {kind} archive holds {} checkpoints, such as {:?}; unpack it, then open one of \
             them or their folder",
            found.len(),
            &found[..found.len().min(MAX_LISTED)],
        )));
    }
    Ok(found.pop())
}

fn skip_others<'a>(
    paths: impl Iterator<Item = &'a str>,
    only_weights: bool,
    builder: &mut Builder,
) -> Outcome<()> {
    let is_listed = |name| !only_weights || may_hold_weights(name);
    paths
        .filter(|path| visible_name(path).is_some_and(is_listed))
        .try_for_each(|path| builder.skip(path, "this member of the archive is not its model"))
}
