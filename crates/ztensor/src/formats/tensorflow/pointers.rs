//! The files that lead to a checkpoint's index.

use std::path::Path;

use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::formats::name::{SAVED_MODEL, TENSORFLOW_STATE, tensorflow_prefix};
use crate::framing::json::without_mark;
use crate::source::Input;

/// The state file names its last checkpoint in this field, which comes first.
const LAST: &[u8] = b"model_checkpoint_path:";
/// A path of 4 KiB, in which every byte is escaped.
const MAX_LINE: u64 = 17 << 10;

/// The index that a SavedModel, a data file or the state file of a folder stands for.
pub(crate) fn index_for(input: &Input, builder: &mut Builder) -> Outcome<Option<Input<'static>>> {
    let name = input.path().and_then(Path::file_name).unwrap_or_default();
    let prefix = match &*name.to_string_lossy() {
        name if SAVED_MODEL.contains(&name) => Some("variables/variables".into()),
        TENSORFLOW_STATE => last_checkpoint(input)?,
        name => tensorflow_prefix(name).map(str::to_owned),
    };
    let open = |prefix| builder.open_beside(input, &format!("{prefix}.index"));
    prefix.map(open).transpose()
}

/// `None` for another program's file of that name.
fn last_checkpoint(input: &Input) -> Outcome<Option<String>> {
    let text = input.read(0, input.len().min(MAX_LINE), "its text")?;
    let Some(rest) = without_mark(&text).trim_ascii_start().strip_prefix(LAST) else {
        return Ok(None);
    };
    let path = unquote(rest.trim_ascii_start());
    let path = path.ok_or_else(|| Fault::malformed("its `model_checkpoint_path` is not valid"))?;
    // It is often the path on the machine that saved it, and the folder has moved since.
    let name = path.rsplit(|byte| b"/\\".contains(byte)).next();
    Ok(name.map(|name| String::from_utf8_lossy(name).into_owned()))
}

/// A string of protobuf's text format, which writes bytes beyond ASCII in octal.
fn unquote(text: &[u8]) -> Option<Vec<u8>> {
    let (quote, mut rest) = text.split_first().filter(|it| b"\"'".contains(it.0))?;
    let mut bytes = Vec::new();
    loop {
        let (byte, len) = match *rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', byte @ (b'\\' | b'"' | b'\''), ..] => (byte, 2),
            [byte, ..] if byte != *quote => (byte, 1),
            _ => return rest.first().map(|_| bytes),
        };
        bytes.push(byte);
        rest = &rest[len..];
    }
}
