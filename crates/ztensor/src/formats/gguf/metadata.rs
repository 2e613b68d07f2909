//! The key-value section.

use super::cursor::Cursor;
use crate::fault::{Fault, Outcome};
use crate::formats::name::{text_value, to_name};
use crate::limits::Limit;
use crate::{Attributes, Value};

pub(super) fn read(cursor: &mut Cursor, count: u64) -> Outcome<Attributes> {
    let mut metadata = Attributes::new();
    let mut values = Values {
        cursor,
        array_memory: 0,
    };
    for _ in 0..count {
        let key = to_name(values.cursor.string()?);
        let kind = values.cursor.u32()?;
        let value = values
            .read(kind, 0)
            .map_err(|fault| fault.within(format_args!("key {key:?}")))?;
        metadata.entry(key).or_insert(value);
    }
    Ok(metadata)
}

struct Values<'c, 'a> {
    cursor: &'c mut Cursor<'a>,
    /// An item of one byte takes many in memory, so this counts against the header limit too.
    array_memory: u64,
}

impl Values<'_, '_> {
    fn read(&mut self, kind: u32, depth: u64) -> Outcome<Value> {
        let cursor = &mut *self.cursor;
        Ok(match kind {
            0 => u8::from_le_bytes(cursor.number()?).into(),
            1 => i8::from_le_bytes(cursor.number()?).into(),
            2 => u16::from_le_bytes(cursor.number()?).into(),
            3 => i16::from_le_bytes(cursor.number()?).into(),
            4 => cursor.u32()?.into(),
            5 => i32::from_le_bytes(cursor.number()?).into(),
            6 => f32::from_le_bytes(cursor.number()?).into(),
            7 => (cursor.number()? != [0]).into(),
            8 => text_value(cursor.string()?),
            9 => self.array(depth + 1)?,
            10 => cursor.u64()?.into(),
            11 => i64::from_le_bytes(cursor.number()?).into(),
            12 => f64::from_le_bytes(cursor.number()?).into(),
            _ => {
                return Err(Fault::malformed(format_args!(
                    "{kind} is not a type of GGUF metadata"
                )));
            }
        })
    }

    fn array(&mut self, depth: u64) -> Outcome<Value> {
        self.cursor.limits.check(Limit::Nesting, depth)?;
        let (kind, count) = (self.cursor.u32()?, self.cursor.u64()?);
        self.cursor.require(count)?;
        let memory = count.saturating_mul(size_of::<Value>() as u64);
        self.array_memory = self.array_memory.saturating_add(memory);
        self.cursor
            .limits
            .check(Limit::HeaderBytes, self.array_memory)?;
        (0..count)
            .map(|_| self.read(kind, depth))
            .collect::<Outcome<_>>()
            .map(Value::Array)
    }
}
