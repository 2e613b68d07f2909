//! What `flax.serialization` writes: msgpack maps and lists, with arrays as an extension type.

mod array;

use super::name::push_name;
use super::{FileFormat, Fit, Parser};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::framing::msgpack::{Token, Tokens};
use crate::limits::Limit;
use crate::model::DATA_ROLE;
use crate::source::Input;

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
    is_map: bool,
    items: std::ops::Range<u32>,
    name_len: usize,
}

/// Goes depth first, without recursion. `name` has a dot before each key.
fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    let mut tokens = Tokens::new(input, builder.limits);
    let (mut name, mut open) = (String::new(), Vec::<Container>::new());
    loop {
        let leaf = name.get(1..).unwrap_or(DATA_ROLE);
        if let Some((is_map, count)) = add_value(leaf, &mut tokens, input, builder)? {
            builder
                .limits
                .check(Limit::Nesting, open.len() as u64 + 1)?;
            open.push(Container {
                is_map,
                items: 0..count,
                name_len: name.len(),
            });
        }
        while open.pop_if(|last| last.items.is_empty()).is_some() {}
        let Some(container) = open.last_mut() else {
            break;
        };
        name.truncate(container.name_len);
        name.push('.');
        let index = container.items.next().unwrap_or_default();
        let key = match container.is_map {
            true => tokens.next()?,
            false => Token::Int(index.into()),
        };
        push_key(&mut name, key, &mut tokens)?;
    }
    match input.len() - tokens.position {
        0 => Ok(()),
        extra => Err(Fault::malformed(format_args!(
            "{extra} bytes follow its msgpack data"
        ))),
    }
}

/// Reads the next value. For a container, gives whether it is a map, and its number of items.
fn add_value(
    name: &str,
    tokens: &mut Tokens,
    input: &Input,
    builder: &mut Builder,
) -> Outcome<Option<(bool, u32)>> {
    let array = match tokens.next()? {
        Token::Array(count) => return Ok(Some((false, count))),
        Token::Map(count) if !array::is_chunked(count, tokens)? => return Ok(Some((true, count))),
        Token::Map(_) => array::read_chunked(tokens, &builder.limits),
        Token::Extension(ARRAY, payload) => array::read(payload, tokens, &builder.limits),
        Token::Extension(COMPLEX | NUMPY_SCALAR, _) => return Ok(None),
        Token::Extension(other, _) => Err(Fault::unsupported(format_args!(
            "msgpack extension type {other} is not one of Flax's"
        ))),
        Token::Text(text) => {
            let start = tokens.bytes(text.start..text.end.min(text.start + 32))?;
            if !PLACEHOLDERS.iter().any(|marker| start.starts_with(marker)) {
                return Ok(None);
            }
            Err(Fault::unsupported(
                "its values are in a Zarr store beside this file; open that store's folder",
            ))
        }
        _ => return Ok(None),
    };
    let added = array.and_then(|array| match builder.contains(name) {
        true => Err(Fault::unsupported("an earlier tensor has the same name")),
        false => Ok((array.element()?, array)),
    });
    match added {
        Ok((element, array)) => array.add_to(name, element, input, builder)?,
        Err(fault) => builder.skip_if_unsupported(name, fault)?,
    }
    Ok(None)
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
