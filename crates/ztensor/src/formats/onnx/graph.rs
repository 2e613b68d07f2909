//! Finds the initializers and constants of every graph.

use std::collections::VecDeque;
use std::ops::Range;

use super::Strings;
use super::constant::Constant;
use super::tensor::Tensor;
use crate::catalog::Builder;
use crate::fault::Outcome;
use crate::limits::Limit;
use crate::source::Input;

// Fields of `NodeProto`.
const OUTPUT: u64 = 2;
const OP_TYPE: u64 = 4;
const ATTRIBUTE: u64 = 5;
const DOMAIN: u64 = 7;

/// The messages through which an initializer can be reached.
#[derive(Clone, Copy)]
pub(super) enum Message {
    Graph,
    Attribute,
    Function,
    TrainingInfo,
    Sparse,
}

/// Subgraphs wait until the graphs around them are done, so an outer tensor keeps its name.
#[derive(Default)]
pub(super) struct Graphs {
    deferred: VecDeque<(Message, Range<u64>, u64)>,
    tensor: Tensor,
    has_initializers: bool,
    constants: Vec<Constant>,
}

impl Graphs {
    pub(super) fn defer(&mut self, message: Message, fields: Range<u64>, depth: u64) {
        if !fields.is_empty() {
            self.deferred.push_back((message, fields, depth));
        }
    }

    pub(super) fn add_main(
        &mut self,
        graph: Range<u64>,
        input: &Input,
        strings: &mut Strings,
        builder: &mut Builder,
    ) -> Outcome<()> {
        Visit {
            graphs: self,
            input,
            strings,
            builder,
            depth: 0,
        }
        .message(Message::Graph, graph)
    }

    pub(super) fn add_deferred(
        &mut self,
        input: &Input,
        strings: &mut Strings,
        builder: &mut Builder,
    ) -> Outcome<()> {
        while let Some((message, fields, depth)) = self.deferred.pop_front() {
            builder.limits.check(Limit::Nesting, depth)?;
            Visit {
                graphs: self,
                input,
                strings,
                builder,
                depth,
            }
            .message(message, fields)?;
        }
        Ok(())
    }

    /// Constants are the weights only of a model that has no initializers.
    pub(super) fn add_constants(
        mut self,
        input: &Input,
        strings: &mut Strings,
        builder: &mut Builder,
    ) -> Outcome<()> {
        self.constants.into_iter().try_for_each(|constant| {
            if self.has_initializers {
                constant.skip_if_large(&mut self.tensor, strings, builder)
            } else {
                constant.add_to(&mut self.tensor, input, strings, builder)
            }
        })
    }
}

struct Visit<'v, 'i, 's> {
    graphs: &'v mut Graphs,
    input: &'v Input<'i>,
    strings: &'v mut Strings<'s>,
    builder: &'v mut Builder,
    depth: u64,
}

impl Visit<'_, '_, '_> {
    /// Recurses at most from a graph to a node to an attribute.
    fn message(&mut self, message: Message, mut fields: Range<u64>) -> Outcome<()> {
        while let Some(field) = self.strings.messages.next(&mut fields)? {
            match (message, field.number) {
                // `node`
                (Message::Graph, 1) | (Message::Function, 7) => self.node(field.delimited()?)?,
                // `g` and `graphs`; `initialization` and `algorithm`
                (Message::Attribute, 6 | 11) | (Message::TrainingInfo, 1 | 2) => {
                    self.graphs
                        .defer(Message::Graph, field.delimited()?, self.depth + 1);
                }
                // `initializer`
                (Message::Graph, 5) => self.initializer(field.delimited()?)?,
                // `sparse_initializer`, which is named by its `values`
                (Message::Graph, 15) => self.message(Message::Sparse, field.delimited()?)?,
                (Message::Sparse, 1) => {
                    self.graphs.has_initializers = true;
                    self.graphs.tensor.read(field.delimited()?, self.strings)?;
                    self.builder.skip(
                        &self.graphs.tensor.name,
                        "sparse initializers are not supported",
                    )?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn node(&mut self, mut fields: Range<u64>) -> Outcome<()> {
        let (mut output, mut attribute) = (0..0, 0..0);
        let (mut is_constant, mut is_standard) = (false, true);
        while let Some(field) = self.strings.messages.next(&mut fields)? {
            match field.number {
                OUTPUT => output = field.delimited()?,
                OP_TYPE => is_constant = self.strings.equals(field.delimited()?, b"Constant")?,
                ATTRIBUTE => {
                    attribute = field.delimited()?;
                    self.message(Message::Attribute, attribute.clone())?;
                }
                DOMAIN => {
                    is_standard =
                        field.len() == 0 || self.strings.equals(field.delimited()?, b"ai.onnx")?;
                }
                _ => {}
            }
        }
        if is_constant && is_standard {
            self.graphs.constants.push(Constant { output, attribute });
        }
        Ok(())
    }

    fn initializer(&mut self, fields: Range<u64>) -> Outcome<()> {
        self.graphs.has_initializers = true;
        let tensor = &mut self.graphs.tensor;
        tensor.read(fields, self.strings)?;
        if self.depth > 0 && self.builder.contains(&tensor.name) {
            return self.builder.skip(
                &tensor.name,
                "an initializer of another graph has the same name",
            );
        }
        tensor.add_to(self.builder, self.input)
    }
}
