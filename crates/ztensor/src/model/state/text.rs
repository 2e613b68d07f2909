//! The stored form of a tree: one JSON array, with each container before what it holds.
//!
//! The array is flat so that the tree's depth meets no JSON parser's own limit.

use std::borrow::Cow;
use std::fmt::{self, Write};

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::{SkippedState, State, StateTensor};
use crate::fault::{Fault, Outcome};
use crate::limits::{Limit, Limits};

const VERSION: i64 = 1;

/// What JSON has no notation for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Tagged<'a> {
    Int(String),
    Float(String),
    Bytes(String),
    List(usize),
    Tuple(usize),
    Dict(usize),
    Class(Cow<'a, str>),
    Tensor(Cow<'a, StateTensor>),
    Skipped(Cow<'a, SkippedState>),
}

impl State {
    /// The text that is stored under [`KEY`](Self::KEY).
    pub fn to_text(&self) -> String {
        let mut text = format!("[{VERSION}");
        self.write(&mut text);
        text + "]"
    }

    fn write(&self, text: &mut String) {
        let tagged = match self {
            Self::None => return push(text, ()),
            Self::Bool(flag) => return push(text, flag),
            Self::Int(int) => return push(text, int),
            Self::Float(float) if float.is_finite() => return push(text, float),
            Self::Text(content) => return push(text, content),
            Self::Float(float) => Tagged::Float(hex(&float.to_le_bytes())),
            Self::BigInt(bytes) => Tagged::Int(hex(bytes)),
            Self::Bytes(bytes) => Tagged::Bytes(hex(bytes)),
            Self::List(items) => Tagged::List(items.len()),
            Self::Tuple(items) => Tagged::Tuple(items.len()),
            Self::Dict(entries) => Tagged::Dict(entries.len()),
            Self::Tensor(tensor) => Tagged::Tensor(Cow::Borrowed(tensor)),
            Self::Skipped(skipped) => Tagged::Skipped(Cow::Borrowed(skipped)),
            Self::Instance(instance) => {
                push(text, Tagged::Class(instance.class.as_str().into()));
                instance.value.write(text);
                return instance.extra.write(text);
            }
        };
        push(text, tagged);
        let (items, entries) = self.contents();
        let entries = entries.iter().flat_map(|(key, value)| [key, value]);
        items.iter().chain(entries).for_each(|it| it.write(text));
    }

    /// A later version of the text is unsupported, and not damaged.
    pub(crate) fn from_text(text: &str, limits: &Limits) -> Outcome<Self> {
        let mut fault = None;
        let tree = Tree {
            limits,
            fault: &mut fault,
        };
        let mut json = serde_json::Deserializer::from_str(text);
        let parsed = json.deserialize_seq(tree);
        let parsed = parsed.and_then(|state| json.end().map(|()| state));
        parsed.map_err(|error| fault.unwrap_or_else(|| damaged(error)))
    }
}

fn push(text: &mut String, item: impl Serialize) {
    text.push(',');
    text.push_str(&serde_json::to_string(&item).expect("no item has a map with other keys"));
}

fn damaged(problem: impl fmt::Display) -> Fault {
    Fault::malformed(format_args!(
        "the metadata {:?} is damaged: {problem}",
        State::KEY
    ))
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

fn from_hex(text: &str) -> Outcome<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first()?)? << 4 | digit(pair.get(1)?)?) as u8);
    let bytes: Option<_> = text.as_bytes().chunks(2).map(byte).collect();
    bytes.ok_or_else(|| damaged("bytes are not in hex"))
}

struct Tree<'a> {
    limits: &'a Limits,
    /// Carries our own error past serde's.
    fault: &'a mut Option<Fault>,
}

impl<'de> Visitor<'de> for Tree<'_> {
    type Value = State;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<State, A::Error> {
        let mut parser = Parser {
            items,
            limits: self.limits,
            memory: 0,
        };
        parser.tree().map_err(|fault| {
            *self.fault = Some(fault);
            de::Error::custom("refused")
        })
    }
}

struct Parser<'a, A> {
    items: A,
    limits: &'a Limits,
    /// Two bytes of text can become a whole node.
    memory: u64,
}

impl<'de, A: SeqAccess<'de>> Parser<'_, A> {
    fn tree(&mut self) -> Outcome<State> {
        match self.item()? {
            Item::Plain(State::Int(VERSION)) => self.node(1),
            Item::Plain(State::Int(later @ 2..)) => Err(Fault::unsupported(format_args!(
                "it is a state's tree of version {later}, which a later release reads"
            ))),
            _ => Err(damaged("it starts with no version")),
        }
    }

    fn item(&mut self) -> Outcome<Item> {
        self.memory += size_of::<State>() as u64;
        self.limits.check(Limit::HeaderBytes, self.memory)?;
        let item = self.items.next_element().map_err(damaged)?;
        item.ok_or_else(|| damaged("it ends early"))
    }

    fn node(&mut self, depth: u64) -> Outcome<State> {
        match self.item()? {
            Item::Tagged(Tagged::Class(class)) => {
                let value = self.item().and_then(|item| self.value(item, depth))?;
                // Only a container is held to the limit, and this may lie in the deepest one.
                self.limits.check(Limit::Nesting, depth - 1)?;
                Ok(State::instance(class, value, self.node(depth + 1)?))
            }
            item => self.value(item, depth),
        }
    }

    fn value(&mut self, item: Item, depth: u64) -> Outcome<State> {
        let tagged = match item {
            Item::Plain(state) => return Ok(state),
            Item::Tagged(tagged) => tagged,
        };
        if matches!(tagged, Tagged::List(_) | Tagged::Tuple(_) | Tagged::Dict(_)) {
            self.limits.check(Limit::Nesting, depth)?;
        }
        let mut child = || self.node(depth + 1);
        Ok(match tagged {
            Tagged::Int(bytes) => State::int(&from_hex(&bytes)?),
            Tagged::Float(bytes) => match from_hex(&bytes)?.try_into() {
                Ok(bytes) => State::Float(f64::from_le_bytes(bytes)),
                Err(_) => return Err(damaged("a float is not eight bytes")),
            },
            Tagged::Bytes(bytes) => State::Bytes(from_hex(&bytes)?),
            Tagged::List(len) => State::List((0..len).map(|_| child()).collect::<Outcome<_>>()?),
            Tagged::Tuple(len) => State::Tuple((0..len).map(|_| child()).collect::<Outcome<_>>()?),
            Tagged::Dict(len) => {
                let entries = (0..len).map(|_| Ok((child()?, child()?)));
                State::Dict(entries.collect::<Outcome<_>>()?)
            }
            Tagged::Tensor(tensor) => State::Tensor(Box::new(tensor.into_owned())),
            Tagged::Skipped(skipped) => State::Skipped(Box::new(skipped.into_owned())),
            Tagged::Class(_) => return Err(damaged("a class follows a class")),
        })
    }
}

/// One element of the array.
enum Item {
    Plain(State),
    Tagged(Tagged<'static>),
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ItemVisitor)
    }
}

struct ItemVisitor;

impl<'de> Visitor<'de> for ItemVisitor {
    type Value = Item;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a plain value or an object")
    }

    fn visit_unit<E>(self) -> Result<Item, E> {
        Ok(Item::Plain(State::None))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Item, E> {
        Ok(Item::Plain(State::Bool(flag)))
    }

    fn visit_i64<E>(self, int: i64) -> Result<Item, E> {
        Ok(Item::Plain(State::Int(int)))
    }

    fn visit_u64<E>(self, int: u64) -> Result<Item, E> {
        Ok(Item::Plain(State::int(&i128::from(int).to_le_bytes())))
    }

    fn visit_f64<E>(self, float: f64) -> Result<Item, E> {
        Ok(Item::Plain(State::Float(float)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Item, E> {
        Ok(Item::Plain(State::Text(text.to_owned())))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Item, A::Error> {
        Tagged::deserialize(MapAccessDeserializer::new(map)).map(Item::Tagged)
    }
}
