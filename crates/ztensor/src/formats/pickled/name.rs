//! Names tensors by the keys that lead to them, each written as Python's `str` would write it.

use std::fmt::Write;

use crate::formats::name::{push_name, to_name};
use crate::framing::pickle::{Encoding, Heap, Id, Node};
use crate::model::DATA_ROLE;

/// A tuple can hold itself many times over, so a key is cut off at this depth or length.
const MAX_KEY_DEPTH: usize = 8;
const MAX_KEY_LEN: usize = 4096;

#[derive(Clone, Copy)]
pub(super) enum Key {
    Object(Id),
    Index(u32),
    /// A row-major position in an array of this shape.
    Element {
        shape: Id,
        index: u32,
    },
    Label(&'static str),
    /// Adds nothing to the name.
    Transparent,
}

impl Key {
    pub(super) fn text(self, heap: &Heap) -> Option<&[u8]> {
        let Self::Object(id) = self else {
            return None;
        };
        heap.text(id)
    }
}

/// Joins a prefix and keys with dots. Stops early once the name is longer than `max_len`.
pub(super) fn write(
    name: &mut String,
    heap: &Heap,
    prefix: Option<&str>,
    keys: impl Iterator<Item = Key>,
    max_len: u64,
) {
    name.clear();
    name.extend(prefix.into_iter().flat_map(|prefix| [prefix, "."]));
    for key in keys {
        match key {
            Key::Object(id) => KeyWriter {
                heap,
                end: name.len() + MAX_KEY_LEN,
                name,
            }
            .write(id, 0),
            Key::Index(index) => drop(write!(name, "{index}")),
            Key::Element { shape, index } => write_position(name, heap, shape, index),
            Key::Label(label) => name.push_str(label),
            Key::Transparent => continue,
        }
        if name.len() as u64 > max_len {
            return;
        }
        name.push('.');
    }
    if name.pop().is_none() {
        name.push_str(DATA_ROLE);
    }
}

pub(super) fn of_key(heap: &Heap, key: Id) -> String {
    let (mut name, keys) = (String::new(), [Key::Object(key)]);
    write(&mut name, heap, None, keys.into_iter(), u64::MAX);
    name
}

/// One index for each axis, as nested lists would have.
fn write_position(name: &mut String, heap: &Heap, shape: Id, index: u32) {
    /// numpy's own bound.
    const MAX_RANK: usize = 64;
    let (mut rest, mut indices) = (u64::from(index), Vec::new());
    let sizes = heap.tuple(shape).unwrap_or_default();
    for &size in sizes.iter().take(MAX_RANK).rev() {
        let size = heap.count(size).unwrap_or(1).max(1);
        indices.insert(0, (rest % size).to_string());
        rest /= size;
    }
    name.push_str(&indices.join("."));
}

struct KeyWriter<'a> {
    heap: &'a Heap,
    name: &'a mut String,
    end: usize,
}

impl KeyWriter<'_> {
    /// Inside a tuple, which is at any depth but 0, strings have quotes.
    fn write(&mut self, id: Id, depth: usize) {
        let heap = self.heap;
        match heap.node(id) {
            _ if depth > MAX_KEY_DEPTH => self.name.push_str("..."),
            Node::Text(text) => {
                let bytes = heap.text(id).unwrap_or(b"...");
                match text.encoding {
                    Encoding::Bytes => self.bytes(bytes),
                    _ if depth == 0 => push_name(self.name, bytes),
                    _ => self.display(format_args!("'{}'", to_name(bytes))),
                }
            }
            Node::None => self.name.push_str("None"),
            Node::Bool(value) => self.name.push_str(if value { "True" } else { "False" }),
            Node::Int(value) => self.display(value),
            Node::Float(value) => self.float(value),
            Node::Tuple { .. } => self.tuple(heap.tuple(id).unwrap_or_default(), depth),
            _ => self.object(id),
        }
    }

    fn tuple(&mut self, items: &[Id], depth: usize) {
        self.name.push('(');
        for (index, &item) in items.iter().enumerate() {
            if self.name.len() > self.end {
                break;
            }
            self.name.push_str(if index > 0 { ", " } else { "" });
            self.write(item, depth + 1);
        }
        self.name
            .push_str(if items.len() == 1 { ",)" } else { ")" });
    }

    fn float(&mut self, value: f64) {
        let text = format!("{value:?}").to_lowercase();
        match text
            .split_once('e')
            .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
        {
            Some((digits, power)) => self.display(format_args!("{digits}e{power:+03}")),
            None => self.display(text),
        }
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.display(format_args!("b'{}'", bytes.escape_ascii()));
    }

    /// Only Python could print an object, so it is named by its class and number. Bytes and numpy
    /// integers, which are common as keys, are pickled as objects too.
    fn object(&mut self, id: Id) {
        let heap = self.heap;
        let call = heap.call(id);
        let (_, class) = call
            .and_then(|call| heap.global(call.callee))
            .unwrap_or((b"", b"object"));
        if let Some(bytes) = super::ndarray::short_bytes(heap, id) {
            self.bytes(&bytes);
        } else if let Some(value) = super::ndarray::integer_scalar(heap, id) {
            self.display(value);
        } else {
            self.display(format_args!(
                "<{} {}>",
                String::from_utf8_lossy(class),
                id.index()
            ));
        }
    }

    fn display(&mut self, value: impl std::fmt::Display) {
        // Writing to a string cannot fail.
        let _ = write!(self.name, "{value}");
    }
}
