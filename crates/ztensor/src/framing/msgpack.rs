//! MessagePack, read by position, so that large payloads are stepped over.

use std::ops::Range;

use rmp::{Marker, decode};

use crate::fault::{Fault, Outcome};
use crate::limits::{Limit, Limits};
use crate::source::{Input, Window};

/// A marker and a number of 64 bits.
const MAX_HEAD_LEN: usize = 9;
const WHAT: &str = "the end of its msgpack data";

/// One value. Those of an array or a map follow it, and a range says where a payload lies.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token {
    Nil,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(Range<u64>),
    Bytes(Range<u64>),
    Extension(i8, Range<u64>),
    Array(u32),
    Map(u32),
}

pub(crate) struct Tokens<'a> {
    pub(crate) position: u64,
    window: Window<'a>,
    file_len: u64,
    limits: Limits,
    /// Bytes that were read, which leaves out the payloads that were stepped over.
    spent: u64,
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(input: &Input<'a>, limits: Limits) -> Self {
        Self {
            position: 0,
            window: Window::new(input),
            file_len: input.len(),
            limits,
            spent: 0,
        }
    }

    pub(crate) fn next(&mut self) -> Outcome<Token> {
        let start = self.position;
        let head = self.window.up_to(start, MAX_HEAD_LEN, WHAT)?;
        let (token, len) = Token::decode(head, start)?.ok_or_else(|| Fault::truncated(WHAT))?;
        self.position = token.payload().map_or(start + len, |payload| payload.end);
        if self.position > self.file_len {
            return Err(Fault::truncated(WHAT));
        }
        self.spend(len)?;
        Ok(token)
    }

    pub(crate) fn bytes(&mut self, range: Range<u64>) -> Outcome<&[u8]> {
        let len = range.end - range.start;
        self.spend(len)?;
        self.window.get(range.start, len as usize, WHAT)
    }

    fn spend(&mut self, len: u64) -> Outcome<()> {
        self.spent += len;
        self.limits.check(Limit::HeaderBytes, self.spent)
    }
}

impl Token {
    /// The token at `start` and its length without the payload, or `None` if `head` ends first.
    pub(crate) fn decode(head: &[u8], start: u64) -> Outcome<Option<(Self, u64)>> {
        use Marker::*;
        let Some(&first) = head.first() else {
            return Ok(None);
        };
        let rest = &mut &*head;
        let payload = |len: u32, rest: &[u8]| {
            let at = start + (head.len() - rest.len()) as u64;
            at..at + u64::from(len)
        };
        let token = match Marker::from_u8(first) {
            Null => decode::read_nil(rest).ok().map(|()| Self::Nil),
            True | False => decode::read_bool(rest).ok().map(Self::Bool),
            FixPos(_) | FixNeg(_) | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => {
                decode::read_int(rest).ok().map(Self::Int)
            }
            F32 => decode::read_f32(rest).ok().map(|it| Self::Float(it.into())),
            F64 => decode::read_f64(rest).ok().map(Self::Float),
            FixStr(_) | Str8 | Str16 | Str32 => {
                (decode::read_str_len(rest).ok()).map(|len| Self::Text(payload(len, rest)))
            }
            Bin8 | Bin16 | Bin32 => {
                (decode::read_bin_len(rest).ok()).map(|len| Self::Bytes(payload(len, rest)))
            }
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
                let meta = decode::read_ext_meta(rest).ok();
                meta.map(|meta| Self::Extension(meta.typeid, payload(meta.size, rest)))
            }
            FixArray(_) | Array16 | Array32 => decode::read_array_len(rest).ok().map(Self::Array),
            FixMap(_) | Map16 | Map32 => decode::read_map_len(rest).ok().map(Self::Map),
            Reserved => {
                return Err(Fault::malformed(format_args!(
                    "byte {start} starts no msgpack value"
                )));
            }
        };
        Ok(token.map(|token| (token, (head.len() - rest.len()) as u64)))
    }

    pub(crate) fn payload(&self) -> Option<&Range<u64>> {
        match self {
            Self::Text(range) | Self::Bytes(range) | Self::Extension(_, range) => Some(range),
            _ => None,
        }
    }
}
