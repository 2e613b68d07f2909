//! CBOR maps, arrays and metadata values, over minicbor.

use std::borrow::Cow;

use minicbor::data::{Int, Tag, Type};
use minicbor::{Decoder, Encoder};

use crate::fault::{Fault, Outcome};
use crate::limits::{Limit, Limits};
use crate::{Attributes, Value};

const NULL: u8 = 0xF6;
const BREAK: u8 = 0xFF;
/// The first byte of a text, array or map of up to 23 items is one of these plus its length.
const TEXT: u8 = 0x60;
const ARRAY: u8 = 0x80;
const MAP: u8 = 0xA0;

impl From<minicbor::decode::Error> for Fault {
    fn from(error: minicbor::decode::Error) -> Self {
        Self::malformed(format_args!("the manifest is damaged: {error}"))
    }
}

impl From<minicbor::encode::Error<std::convert::Infallible>> for Fault {
    fn from(error: minicbor::encode::Error<std::convert::Infallible>) -> Self {
        Self::malformed(error)
    }
}

pub(crate) struct Cbor<'a> {
    pub(crate) decoder: Decoder<'a>,
    limits: Limits,
    /// Memory that metadata values take. One byte of CBOR can become a whole `Value`.
    value_bytes: u64,
}

/// The items left in a map or an array, or `None` if a break byte ends it.
pub(crate) struct Items(pub(crate) Option<u64>);

impl<'a> Cbor<'a> {
    pub(crate) fn new(bytes: &'a [u8], limits: Limits) -> Self {
        Self {
            decoder: Decoder::new(bytes),
            limits,
            value_bytes: 0,
        }
    }

    #[inline]
    pub(crate) fn map(&mut self) -> Outcome<Items> {
        if let Some(len) = self.short(MAP) {
            return Ok(Items(Some(len.into())));
        }
        Ok(Items(self.decoder.map()?))
    }

    #[inline]
    pub(crate) fn array(&mut self) -> Outcome<Items> {
        if let Some(len) = self.short(ARRAY) {
            return Ok(Items(Some(len.into())));
        }
        Ok(Items(self.decoder.array()?))
    }

    /// Whether another item follows.
    #[inline]
    pub(crate) fn more(&mut self, items: &mut Items) -> bool {
        match &mut items.0 {
            Some(0) => false,
            Some(left) => {
                *left -= 1;
                true
            }
            None => !self.eat(BREAK),
        }
    }

    /// The next key whose value is not null.
    #[inline(always)]
    pub(crate) fn key(&mut self, items: &mut Items) -> Outcome<Option<&'a [u8]>> {
        while self.more(items) {
            let key = self.word()?;
            if !self.eat(NULL) {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// A text that is mostly just compared, so a short one skips the check for UTF-8.
    #[inline(always)]
    pub(crate) fn word(&mut self) -> Outcome<&'a [u8]> {
        let (input, start) = (self.decoder.input(), self.decoder.position());
        if let Some(word) = self
            .short(TEXT)
            .and_then(|len| input[start + 1..].get(..len.into()))
        {
            self.decoder.set_position(start + 1 + word.len());
            return Ok(word);
        }
        self.decoder.set_position(start);
        Ok(self.decoder.str()?.as_bytes())
    }

    #[inline]
    pub(crate) fn text(&mut self) -> Outcome<Cow<'a, str>> {
        const CHUNKED_TEXT: u8 = 0x7F;
        if self
            .peek()
            .is_some_and(|first| first.wrapping_sub(TEXT) < 24)
        {
            return match self.word()? {
                // Every tensor repeats these, so they skip the check.
                b"data" => Ok("data".into()),
                b"dense" => Ok("dense".into()),
                other => str::from_utf8(other)
                    .map(Cow::from)
                    .map_err(|_| Fault::malformed("the manifest is damaged: a text is not UTF-8")),
            };
        }
        if self.peek() == Some(CHUNKED_TEXT) {
            return Ok(Cow::Owned(
                self.decoder.str_iter()?.collect::<Result<_, _>>()?,
            ));
        }
        Ok(Cow::Borrowed(self.decoder.str()?))
    }

    #[inline]
    pub(crate) fn u64(&mut self) -> Outcome<u64> {
        Ok(self.decoder.u64()?)
    }

    /// Steps over one item, and returns its bytes.
    pub(crate) fn skip(&mut self) -> Outcome<&'a [u8]> {
        let start = self.decoder.position();
        self.decoder.skip()?;
        Ok(&self.decoder.input()[start..self.decoder.position()])
    }

    pub(crate) fn attributes(&mut self) -> Outcome<Attributes> {
        self.entries().map(Attributes::from_iter)
    }

    /// A map with text keys, in stored order.
    pub(crate) fn entries(&mut self) -> Outcome<Vec<(String, Value)>> {
        let (mut items, mut entries) = (self.map()?, Vec::new());
        while self.more(&mut items) {
            entries.push((self.text()?.into_owned(), self.value(1)?));
        }
        Ok(entries)
    }

    pub(crate) fn value(&mut self, depth: u64) -> Outcome<Value> {
        self.limits.check(Limit::Nesting, depth)?;
        self.value_bytes += size_of::<Value>() as u64;
        self.limits.check(Limit::HeaderBytes, self.value_bytes)?;
        Ok(match self.decoder.datatype()? {
            Type::Null | Type::Undefined => self.skip().map(|_| Value::Null)?,
            Type::Bool => Value::Bool(self.decoder.bool()?),
            Type::Simple => self.decoder.simple()?.into(),
            Type::F16 | Type::F32 | Type::F64 => Value::Float(self.decoder.f64()?),
            Type::String | Type::StringIndef => Value::Text(self.text()?.into_owned()),
            Type::Bytes | Type::BytesIndef => Value::Bytes(
                self.decoder
                    .bytes_iter()?
                    .collect::<Result<Vec<_>, _>>()?
                    .concat(),
            ),
            Type::Tag => Value::Tagged(
                self.decoder.tag()?.as_u64(),
                Box::new(self.value(depth + 1)?),
            ),
            Type::Array | Type::ArrayIndef => {
                let (mut items, mut values) = (self.array()?, Vec::new());
                while self.more(&mut items) {
                    values.push(self.value(depth + 1)?);
                }
                Value::Array(values)
            }
            Type::Map | Type::MapIndef => {
                let (mut items, mut pairs) = (self.map()?, Vec::new());
                while self.more(&mut items) {
                    pairs.push((self.value(depth + 1)?, self.value(depth + 1)?));
                }
                Value::Map(pairs)
            }
            _ => Value::Int(self.decoder.int()?.into()),
        })
    }

    /// Takes the first byte of an item of this kind, if that holds its length. Manifests are
    /// mostly such items, and this is several times as fast as the general decoder.
    #[inline(always)]
    fn short(&mut self, kind: u8) -> Option<u8> {
        let len = self.peek()?.wrapping_sub(kind);
        (len < 24).then(|| {
            self.decoder.set_position(self.decoder.position() + 1);
            len
        })
    }

    /// Takes these exact bytes, if they come next.
    #[inline(always)]
    pub(crate) fn literal<const N: usize>(&mut self, bytes: &[u8; N]) -> Option<()> {
        let at = self.decoder.position();
        (self.decoder.input()[at..].first_chunk() == Some(bytes))
            .then(|| self.decoder.set_position(at + N))
    }

    #[inline]
    fn peek(&self) -> Option<u8> {
        self.decoder.input().get(self.decoder.position()).copied()
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.decoder
            .set_position(self.decoder.position() + usize::from(found));
        found
    }
}

/// Encodes metadata, and refuses what a reader with these limits could not open.
pub(crate) fn encode_attributes(attributes: &Attributes, limits: &Limits) -> Outcome<Vec<u8>> {
    let mut encoder = Encoder::new(Vec::new());
    encoder.map(attributes.len() as u64)?;
    for (key, value) in attributes {
        encoder.str(key)?;
        encode_value(&mut encoder, value, 1, limits)
            .map_err(|fault| fault.within(format_args!("attribute {key:?}")))?;
    }
    Ok(encoder.into_writer())
}

fn encode_value(
    encoder: &mut Encoder<Vec<u8>>,
    value: &Value,
    depth: u64,
    limits: &Limits,
) -> Outcome<()> {
    limits.check(Limit::Nesting, depth)?;
    match value {
        Value::Null => encoder.null()?,
        Value::Bool(flag) => encoder.bool(*flag)?,
        Value::Int(int) => {
            let int = Int::try_from(*int)
                .map_err(|_| Fault::malformed(format_args!("{int} does not fit in 64 bits")))?;
            encoder.int(int)?
        }
        Value::Float(float) => encoder.f64(*float)?,
        Value::Text(text) => encoder.str(text)?,
        Value::Bytes(bytes) => encoder.bytes(bytes)?,
        Value::Tagged(tag, value) => {
            return encode_value(encoder.tag(Tag::new(*tag))?, value, depth + 1, limits);
        }
        Value::Array(values) => {
            encoder.array(values.len() as u64)?;
            return values
                .iter()
                .try_for_each(|value| encode_value(encoder, value, depth + 1, limits));
        }
        Value::Map(pairs) => {
            encoder.map(pairs.len() as u64)?;
            let mut items = pairs.iter().flat_map(|(key, value)| [key, value]);
            return items.try_for_each(|item| encode_value(encoder, item, depth + 1, limits));
        }
    };
    Ok(())
}
