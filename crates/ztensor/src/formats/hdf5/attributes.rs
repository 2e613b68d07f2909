//! Attributes, where they are text or numbers, single or in a list.

use std::borrow::Cow;

use super::btree2::{self, Records};
use super::conventions::Conventions;
use super::cursor::Cursor;
use super::dataspace::Dataspace;
use super::datatype::{Datatype, Number, Text};
use super::file::File;
use super::fractal_heap::FractalHeap;
use super::global_heap::GlobalHeaps;
use super::group::dense_storage;
use super::header::{Header, Kind, SHARED, kind};
use super::shared::Shared;
use crate::codec::numeric::{self, Scalar};
use crate::fault::{Cause, Fault, Outcome};
use crate::formats::name::{text_value, to_name};
use crate::{DType, Value};

/// A longer list is data rather than metadata.
const MAX_ITEMS: u64 = 1 << 16;

pub(super) struct Attributes<'r, 'a> {
    pub(super) file: &'r mut File<'a>,
    pub(super) shared: &'r mut Shared,
    pub(super) strings: &'r mut GlobalHeaps,
}

impl Attributes<'_, '_> {
    /// The attributes of an object whose names are `wanted`.
    pub(super) fn read(
        &mut self,
        header: &mut Header,
        wanted: fn(&[u8]) -> bool,
    ) -> Outcome<Vec<(String, Value)>> {
        self.shared.resolve(self.file, header, &[kind::ATTRIBUTE])?;
        let dense = self.dense_messages(header)?;
        let in_header = header.all(kind::ATTRIBUTE).map(|message| message.rest);
        let mut found = Vec::new();
        for message in in_header.chain(dense.iter().map(Vec::as_slice)) {
            match self.attribute(message, wanted) {
                Ok(attribute) => found.extend(attribute),
                Err(fault) if matches!(fault.cause(), Cause::Unsupported(_)) => {}
                Err(fault) => return Err(fault),
            }
        }
        Ok(found)
    }

    /// An object with many attributes keeps them in a heap of its own.
    fn dense_messages(&mut self, header: &Header) -> Outcome<Vec<Vec<u8>>> {
        let mut messages = Vec::new();
        if let Some(info) = header.get(kind::ATTRIBUTE_INFO)
            && let Some((heap, index)) = dense_storage(info, 2)?
        {
            let heap = FractalHeap::read(self.file, heap)?;
            for mut record in Records::read(self.file, index, btree2::ATTRIBUTE_NAMES)?.iter() {
                let id = record.part(8)?;
                messages.push(match record.u8()? & SHARED {
                    0 => heap.get(self.file, id.rest)?.into_owned(),
                    _ => self.shared.in_heap(self.file, kind::ATTRIBUTE, id)?,
                });
            }
        }
        Ok(messages)
    }

    fn attribute(
        &mut self,
        message: &[u8],
        wanted: fn(&[u8]) -> bool,
    ) -> Outcome<Option<(String, Value)>> {
        let widths = self.file.widths;
        let mut message = Cursor::new(message, widths, kind::ATTRIBUTE.1);
        let (version, flags) = (message.u8()?, message.u8()?);
        message.ensure(matches!(version, 1..=3))?;
        let (alignment, flags) = if version == 1 { (8, 0) } else { (1, flags) };
        let lens = [message.short()?, message.short()?, message.short()?];
        message.skip_if(version == 3, 1)?;
        let [name, datatype, space] = lens.map(|len| message.part(len.next_multiple_of(alignment)));
        let name = name?.c_string(1)?;
        if !wanted(name) {
            return Ok(None);
        }
        let datatype = self.part(kind::DATATYPE, datatype?, flags & 1 != 0)?;
        let datatype = Cursor::new(&datatype, widths, kind::DATATYPE.1);
        let space = self.part(kind::DATASPACE, space?, flags & 2 != 0)?;
        let value = match Dataspace::read(Cursor::new(&space, widths, kind::DATASPACE.1))?.shape[..]
        {
            [] => self.item(&datatype, &mut message)?,
            [count @ ..=MAX_ITEMS] => {
                let items = (0..count).map(|_| self.item(&datatype, &mut message));
                Value::Array(items.collect::<Outcome<_>>()?)
            }
            _ => return Err(not_simple()),
        };
        Ok(Some((to_name(name), value)))
    }

    fn part<'m>(
        &mut self,
        kind: Kind,
        part: Cursor<'m>,
        is_shared: bool,
    ) -> Outcome<Cow<'m, [u8]>> {
        Ok(if is_shared {
            self.shared.fetch(self.file, kind, part)?.into()
        } else {
            part.rest.into()
        })
    }

    fn item(&mut self, datatype: &Cursor, data: &mut Cursor) -> Outcome<Value> {
        match Text::read(datatype.clone())? {
            Some(Text::Variable) => Ok(text_value(
                self.strings
                    .string(self.file, data.part(8 + data.widths.address)?)?,
            )),
            Some(Text::Fixed { len, space_padded }) => {
                data.ensure(len > 0)?;
                let text = data.take_stated(len)?;
                let padding = text
                    .iter()
                    .rev()
                    .take_while(|&&byte| byte == 0 || space_padded && byte == b' ');
                Ok(text_value(&text[..text.len() - padding.count()]))
            }
            None => {
                let Datatype {
                    number,
                    item_shape,
                    size,
                } = Datatype::read(datatype.clone(), &Conventions::default())?;
                let is_simple = item_shape.is_empty() && number.element.logical().is_none();
                if is_simple {
                    Ok(number_value(number, data.take_stated(size)?))
                } else {
                    Err(not_simple())
                }
            }
        }
    }
}

fn not_simple() -> Fault {
    Fault::unsupported("it is not text, a number or a short list of them")
}

fn number_value(number: Number, bytes: &[u8]) -> Value {
    let dtype = number.element.dtype();
    let stored = numeric::Number {
        dtype,
        big_endian: number.big_endian,
    };
    match stored.load(bytes) {
        Scalar::Int(int) if dtype == DType::Bool => (int != 0).into(),
        Scalar::Int(int) => Value::Int(int),
        Scalar::Float(float) => float.into(),
    }
}
