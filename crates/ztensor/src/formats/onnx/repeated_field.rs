//! Values in a repeated protobuf field, as in ONNX tensors without `raw_data`.

use crate::codec::Filter;
use crate::fault::{Fault, Outcome};
use crate::framing::protobuf::{Field, Wire, each_packed};

/// Gathers one field from a run of tagged fields. Its items may be packed, single, or both.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RepeatedField {
    pub(crate) number: u64,
    pub(crate) item: Item,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Fixed32,
    Fixed64,
    /// The low bits of each integer are kept: whole bytes, or fewer than 8 bits to be packed.
    Varint {
        bits: u32,
    },
}

impl Filter for RepeatedField {
    fn name(&self) -> &'static str {
        "protobuf"
    }

    fn max_expansion(&self) -> u64 {
        8
    }

    fn undo(&self, input: &[u8], max_len: usize) -> Outcome<Vec<u8>> {
        let mut output = Output {
            bytes: Vec::with_capacity(max_len),
            max_len,
            spare_bits: 0,
        };
        let mut position = 0;
        while position < input.len() {
            let field = Field::decode(&input[position..], position as u64)?
                .filter(|field| field.payload.end <= input.len() as u64)
                .ok_or_else(|| Fault::malformed("a protobuf field runs past its message"))?;
            position = field.payload.end as usize;
            let payload = &input[field.payload.start as usize..position];
            match (self.item, field.wire) {
                _ if field.number != self.number => {}
                (Item::Varint { bits }, Wire::Varint(_) | Wire::Delimited) => {
                    each_packed(payload, |value| output.push(value, bits))?;
                }
                (Item::Fixed32, Wire::Fixed32 | Wire::Delimited)
                | (Item::Fixed64, Wire::Fixed64 | Wire::Delimited) => output.extend(payload)?,
                _ => return Err(field.wrong_type()),
            }
        }
        Ok(output.bytes)
    }
}

struct Output {
    bytes: Vec<u8>,
    max_len: usize,
    /// Unused high bits of the last byte.
    spare_bits: u32,
}

impl Output {
    #[inline]
    fn extend(&mut self, bytes: &[u8]) -> Outcome<()> {
        if bytes.len() > self.max_len - self.bytes.len() {
            return Err(Fault::malformed("it holds more values than its shape"));
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn push(&mut self, value: u64, bits: u32) -> Outcome<()> {
        if bits >= 8 {
            return self.extend(&value.to_le_bytes()[..bits as usize / 8]);
        }
        let value = value as u8 & ((1 << bits) - 1);
        if let Some(last) = self.bytes.last_mut().filter(|_| self.spare_bits > 0) {
            *last |= value << (8 - self.spare_bits);
        }
        if bits > self.spare_bits {
            self.extend(&[value >> self.spare_bits])?;
            self.spare_bits += 8;
        }
        self.spare_bits -= bits;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INT16: RepeatedField = RepeatedField {
        number: 5,
        item: Item::Varint { bits: 16 },
    };

    #[test]
    fn joins_single_and_packed_items_around_other_fields() {
        let fields =
            b"\x28\x01\x42\x01w\x2A\x03\x02\x80\x02\x28\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01";
        assert_eq!(
            INT16.undo(fields, 8).unwrap(),
            [1, 0, 2, 0, 0, 1, 0xFF, 0xFF]
        );
    }

    #[test]
    fn refuses_extra_values_cut_integers_and_wrong_types() {
        assert!(INT16.undo(b"\x2A\x03\x01\x02\x03", 4).is_err());
        assert!(INT16.undo(b"\x2A\x02\x01\x80", 4).is_err());
        assert!(INT16.undo(b"\x2D\x01\x00\x00\x00", 4).is_err());
    }
}
