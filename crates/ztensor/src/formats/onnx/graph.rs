//! Finds the initializers of every graph.

use std::collections::VecDeque;
use std::ops::Range;

use super::Strings;
use super::tensor::Tensor;
use crate::catalog::Builder;
use crate::fault::Outcome;
use crate::limits::Limit;
use crate::source::Input;

/// The messages through which an initializer can be reached.
#[derive(Clone, Copy)]
pub(super) enum Message {
    Graph,
    Node,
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
                (Message::Graph, 1) | (Message::Function, 7) => {
                    self.message(Message::Node, field.delimited()?)?
                }
                // `attribute`
                (Message::Node, 5) => self.message(Message::Attribute, field.delimited()?)?,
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

    fn initializer(&mut self, fields: Range<u64>) -> Outcome<()> {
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
