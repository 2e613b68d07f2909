//! ONNX: the initializers of a `ModelProto`, those of its subgraphs included, or else its constants.

mod checksum;
mod constant;
mod graph;
mod repeated_field;
mod tensor;
mod types;

use std::ops::Range;

use super::name::{text_value, to_name};
use super::{FileFormat, Fit, Parser};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::framing::protobuf::{Field, Messages, Wire};
use crate::limits::{Limit, Limits};
use crate::source::Input;
use graph::{Graphs, Message};

pub(super) const PARSER: Parser = Parser {
    format: FileFormat::Onnx,
    extensions: &["onnx"],
    sniff,
    parse,
};

// Fields of `ModelProto`.
const IR_VERSION: u64 = 1;
const MODEL_VERSION: u64 = 5;
const GRAPH: u64 = 7;
const OPSET_IMPORT: u64 = 8;
const METADATA_PROPS: u64 = 14;
const TRAINING_INFO: u64 = 20;
const FUNCTIONS: u64 = 25;

/// Protobuf has no magic number, so this looks for the fields that lead up to a model's graph.
fn sniff(head: &[u8], input: &Input) -> Fit {
    let field_at = |start: u64| match head.get(start as usize..) {
        Some(bytes) => Field::decode(bytes, start),
        None => Ok(None),
    };
    let (mut position, mut versioned) = (0, false);
    while position < head.len() as u64 {
        let Ok(field) = field_at(position) else {
            return Fit::No;
        };
        let Some(field) = field else { break };
        match (field.number, field.wire) {
            (IR_VERSION, Wire::Varint(0..=99)) if !versioned => versioned = true,
            (GRAPH, Wire::Delimited) if versioned => return Fit::Certain,
            (GRAPH, Wire::Delimited) => {
                let first = field_at(field.payload.start);
                let graph_like = matches!(
                    first,
                    Ok(Some(Field {
                        number: 1 | 2 | 5,
                        wire: Wire::Delimited,
                        ..
                    }))
                );
                return if graph_like && field.payload.end <= input.len() {
                    Fit::Plausible
                } else {
                    Fit::No
                };
            }
            (MODEL_VERSION, Wire::Varint(_))
            | (2..=4 | 6 | OPSET_IMPORT | METADATA_PROPS, Wire::Delimited) => {}
            _ => return Fit::No,
        }
        position = field.payload.end;
    }
    if versioned { Fit::Plausible } else { Fit::No }
}

fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    let mut strings = Strings {
        messages: Messages::new(input),
        limits: builder.limits,
        read: 0,
    };
    let mut graphs = Graphs::default();
    let mut has_graph = false;
    let mut model = 0..input.len();
    while let Some(field) = strings.messages.next(&mut model)? {
        match field.number {
            GRAPH => {
                has_graph = true;
                graphs.add_main(field.delimited()?, input, &mut strings, builder)?;
            }
            TRAINING_INFO => graphs.defer(Message::TrainingInfo, field.delimited()?, 0),
            FUNCTIONS => graphs.defer(Message::Function, field.delimited()?, 0),
            METADATA_PROPS => {
                let [key, value] = strings.key_and_value(field.delimited()?)?;
                builder.set_attribute(to_name(strings.get(key)?), text_value(strings.get(value)?));
            }
            _ => {}
        }
    }
    if !has_graph {
        return Err(Fault::truncated("the model's graph"));
    }
    graphs.add_deferred(input, &mut strings, builder)?;
    graphs.add_constants(input, &mut strings, builder)
}

/// The file's messages, with the strings that are taken from them held to the header limit.
struct Strings<'a> {
    messages: Messages<'a>,
    limits: Limits,
    read: u64,
}

impl Strings<'_> {
    fn get(&mut self, range: Range<u64>) -> Outcome<&[u8]> {
        if range.is_empty() {
            return Ok(&[]);
        }
        self.read += range.end - range.start;
        self.limits.check(Limit::HeaderBytes, self.read)?;
        self.messages.bytes(range)
    }

    fn equals(&mut self, range: Range<u64>, text: &[u8]) -> Outcome<bool> {
        Ok(range.end - range.start == text.len() as u64 && self.messages.bytes(range)? == text)
    }

    /// Where the two strings of a `StringStringEntryProto` lie.
    fn key_and_value(&mut self, mut entry: Range<u64>) -> Outcome<[Range<u64>; 2]> {
        let mut pair = [0..0, 0..0];
        while let Some(field) = self.messages.next(&mut entry)? {
            if let 1 | 2 = field.number {
                pair[field.number as usize - 1] = field.delimited()?;
            }
        }
        Ok(pair)
    }
}
