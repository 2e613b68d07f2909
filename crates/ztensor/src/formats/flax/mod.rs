//! What `flax.serialization` writes: msgpack maps and lists, with arrays as an extension type.

mod array;

use std::ops::Range;

use super::name::{push_name, to_name};
use super::{FileFormat, Fit, Parser};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::framing::msgpack::{Token, Tokens};
use crate::limits::{Limit, Limits};
use crate::model::DATA_ROLE;
use crate::source::Input;
use crate::{State, StateTensor, TensorKind};

pub(super) const PARSER: Parser = Parser {
    format: FileFormat::Flax,
    extensions: &["msgpack", "flax"],
    sniff,
    parse,
};

// Flax's extension types.
const ARRAY: i8 = 1;
const COMPLEX: i8 = 2;
const NUMPY_SCALAR: i8 = 3;

/// What Flax and Orbax write in place of an array that they save in a Zarr store of its own.
const PLACEHOLDERS: [&[u8]; 2] = [b"//GDAPlaceholder:", b"PLACEHOLDER://"];

/// msgpack has no magic number, so this looks for the first array, or else for a map with names.
fn sniff(head: &[u8], input: &Input) -> Fit {
    let token_at =
        |start: u64| Token::decode(head.get(start as usize..).unwrap_or_default(), start);
    let (mut position, mut pending, mut fit) = (0, 1u64, Fit::No);
    while pending > 0 {
        let (token, len) = match token_at(position) {
            Ok(Some(found)) => found,
            Ok(None) => return fit,
            Err(_) => return Fit::No,
        };
        pending -= 1;
        match &token {
            // Its payload is a list of three, which starts with the shape.
            Token::Extension(ARRAY, payload) => {
                let rest = head.get(payload.start as usize..).unwrap_or_default();
                let is_array = matches!(rest, [0x93, 0x90..=0x9F | 0xDC, ..]);
                return if is_array { Fit::Certain } else { fit };
            }
            Token::Array(count) => pending += u64::from(*count),
            Token::Map(count) => {
                pending += 2 * u64::from(*count);
                let has_names = matches!(token_at(len), Ok(Some((Token::Text(_), _))));
                if position == 0 && (has_names || input.len() == 1) {
                    fit = Fit::Plausible;
                }
            }
            _ => {}
        }
        position = token
            .payload()
            .map_or(position + len, |payload| payload.end);
    }
    if position >= input.len() {
        fit
    } else {
        Fit::No
    }
}

/// A map or a list that still has items.
struct Container {
    /// What it holds so far.
    tree: State,
    /// In a map, the key of the value that is being read.
    key: State,
    items: Range<u32>,
    name_len: usize,
}

enum Item {
    Leaf(State),
    /// An empty map or list, and the number of its items, which follow.
    Container(State, u32),
}

impl Container {
    fn push(&mut self, value: State) {
        match &mut self.tree {
            State::Dict(entries) => entries.push((std::mem::take(&mut self.key), value)),
            State::List(items) => items.push(value),
            _ => {}
        }
    }
}

/// Goes depth first, without recursion. `name` has a dot before each key.
fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    let (limits, mut memory) = (builder.limits, 0);
    let mut tokens = Tokens::new(input, limits);
    let (mut name, mut open) = (String::new(), Vec::<Container>::new());
    let root = 'file: loop {
        // One byte of the file can be a value of the tree.
        memory += size_of::<(State, State)>() as u64;
        limits.check(Limit::HeaderBytes, memory)?;
        let leaf = name.get(1..).unwrap_or(DATA_ROLE);
        let mut finished = match add_value(leaf, &mut tokens, input, builder)? {
            Item::Leaf(value) => Some(value),
            Item::Container(tree, count) => {
                limits.check(Limit::Nesting, open.len() as u64 + 1)?;
                open.push(Container {
                    tree,
                    key: State::None,
                    items: 0..count,
                    name_len: name.len(),
                });
                None
            }
        };
        let (container, index) = loop {
            let Some(mut container) = open.pop() else {
                break 'file finished.unwrap_or_default();
            };
            finished.into_iter().for_each(|it| container.push(it));
            match container.items.next() {
                Some(index) => break (open.push_mut(container), index),
                None => finished = Some(container.tree),
            }
        };
        name.truncate(container.name_len);
        name.push('.');
        let key = match container.tree {
            State::Dict(_) => tokens.next()?,
            _ => Token::Int(index.into()),
        };
        push_key(&mut name, key.clone(), &mut tokens)?;
        container.key = match key {
            Token::Int(int) => State::int(&int.to_le_bytes()),
            _ => State::Text(name[container.name_len + 1..].to_owned()),
        };
    };
    if let extra @ 1.. = input.len() - tokens.position {
        return Err(Fault::malformed(format_args!(
            "{extra} bytes follow its msgpack data"
        )));
    }
    // Bare weights are as flat as a state dict, since their names say all.
    if !root.has_only_tensors() {
        builder.add_state(None, root.into());
    }
    Ok(())
}

/// Reads the next value. An array goes into the catalog.
fn add_value(
    name: &str,
    tokens: &mut Tokens,
    input: &Input,
    builder: &mut Builder,
) -> Outcome<Item> {
    let limits = builder.limits;
    let array = match tokens.next()? {
        Token::Array(count) => return Ok(Item::Container(State::List(Vec::new()), count)),
        Token::Map(count) if !array::is_chunked(count, tokens)? => {
            return Ok(Item::Container(State::Dict(Vec::new()), count));
        }
        Token::Map(_) => array::read_chunked(tokens, &limits),
        Token::Extension(ARRAY, payload) => array::read(payload, tokens, &limits),
        token => match plain_value(token, tokens, &limits) {
            Ok(value) => return Ok(Item::Leaf(value)),
            Err(fault) => Err(fault),
        },
    };
    let added = array.and_then(|array| match builder.contains(name) {
        true => Err(Fault::unsupported("an earlier tensor has the same name")),
        false => Ok((array.element()?, array)),
    });
    Ok(Item::Leaf(match added {
        Ok((element, array)) => {
            array.add_to(name, element, input, builder)?;
            State::Tensor(Box::new(StateTensor {
                name: name.to_owned(),
                kind: TensorKind::Numpy,
                ..StateTensor::default()
            }))
        }
        Err(fault) => {
            let skipped = State::skipped(&fault, Vec::new());
            builder.skip_if_unsupported(name, fault).map(|()| skipped)?
        }
    }))
}

fn plain_value(token: Token, tokens: &mut Tokens, limits: &Limits) -> Outcome<State> {
    Ok(match token {
        Token::Bool(flag) => State::Bool(flag),
        Token::Int(int) => State::int(&int.to_le_bytes()),
        Token::Float(float) => State::Float(float),
        Token::Bytes(bytes) => State::Bytes(tokens.bytes(bytes)?.to_vec()),
        Token::Text(text) => match tokens.bytes(text)? {
            text if PLACEHOLDERS.iter().any(|marker| text.starts_with(marker)) => {
                return Err(Fault::unsupported(
                    "its values are in a Zarr store beside this file; open that store's folder",
                ));
            }
            text => State::Text(to_name(text)),
        },
        Token::Extension(NUMPY_SCALAR, payload) => {
            array::read(payload, tokens, limits)?.to_scalar(tokens)?
        }
        Token::Extension(COMPLEX, payload) => {
            tokens.position = payload.start;
            match [tokens.next()?, tokens.next()?, tokens.next()?] {
                [Token::Array(2), Token::Float(real), Token::Float(imaginary)]
                    if tokens.position == payload.end =>
                {
                    let parts = State::Tuple([real, imaginary].map(State::Float).into());
                    State::instance("complex", parts, State::None)
                }
                _ => return Err(Fault::malformed("a complex number is not two floats")),
            }
        }
        Token::Extension(other, _) => {
            return Err(Fault::unsupported(format_args!(
                "msgpack extension type {other} is not one of Flax's"
            )));
        }
        Token::Nil | Token::Array(_) | Token::Map(_) => State::None,
    })
}

/// Writes a key as Python's `str` would.
fn push_key(name: &mut String, key: Token, tokens: &mut Tokens) -> Outcome<()> {
    let mut push = |text: std::fmt::Arguments| name.push_str(&text.to_string());
    match key {
        Token::Text(text) => push_name(name, tokens.bytes(text)?),
        Token::Bytes(bytes) => push(format_args!("b'{}'", tokens.bytes(bytes)?.escape_ascii())),
        Token::Int(int) => push(format_args!("{int}")),
        Token::Float(float) => push(format_args!("{float:?}")),
        Token::Bool(value) => name.push_str(if value { "True" } else { "False" }),
        Token::Nil => name.push_str("None"),
        _ => {
            return Err(Fault::malformed(
                "a key of a map is neither text nor a number",
            ));
        }
    }
    Ok(())
}
