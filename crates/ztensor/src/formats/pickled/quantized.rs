//! Quantized torch tensors: integers, with a scale and a zero point for the whole or each channel.

use super::children::sequence;
use super::{Described, Document, misshapen, tensor};
use crate::catalog::{Arrangement, Builder, Recipe};
use crate::fault::{Fault, Outcome};
use crate::framing::pickle::{Heap, Id, Made, Node};
use crate::limits::Limits;
use crate::{Attributes, DType, Format, Shape, Value};

/// The arguments are those of a tensor, with `(scheme, scale, zero_point)` after the strides. A
/// scheme for each channel adds the axis of the channels.
pub(super) fn add(
    document: &Document,
    name: &str,
    arguments: Id,
    builder: &mut Builder,
) -> Outcome<()> {
    let (heap, limits) = (document.heap, builder.limits);
    let parameters = heap
        .tuple(arguments)
        .and_then(|all| heap.tuple(*all.get(4)?));
    let Some(&[_, scale, zero_point, ref axis @ ..]) = parameters else {
        return Err(Fault::unsupported(
            "it is quantized in a way that this library does not know",
        ));
    };
    let integers = tensor::describe(document, 1, arguments, &limits)?;
    let scale = parameter(document, scale, DType::F64, &limits)?;
    let zero_point = parameter(document, zero_point, DType::I64, &limits)?;
    let axis = axis.first().and_then(|&axis| heap.count(axis));
    let attributes =
        Attributes::from_iter(axis.map(|axis| ("q_axis".to_owned(), Value::Int(axis.into()))));
    let shape = integers.shape.clone();
    let parts = [(crate::model::DATA_ROLE, integers)];
    super::add_object(name, shape, Format::Dense, parts, attributes, builder)?;
    scale.add_to(&format!("{name}.q_scale"), builder)?;
    zero_point.add_to(&format!("{name}.q_zero_point"), builder)
}

/// The attributes of a quantized layer that are numbers, and tensors in its state dict.
pub(super) fn output_parameters(heap: &Heap, layer: Id) -> impl Iterator<Item = Id> {
    let state = heap.call(layer).and_then(|call| {
        let (module, _) = heap.global(call.callee)?;
        let mut words = module.strip_prefix(b"torch.")?.split(|&byte| byte == b'.');
        words.any(|word| word == b"quantized").then_some(call.state)
    });
    let attributes = heap.entries(state.unwrap_or(Id::NONE));
    attributes.filter_map(|(key, value)| match (heap.text(key)?, heap.node(value)) {
        (b"scale" | b"zero_point", Node::Float(_) | Node::Int(_)) => Some(key),
        _ => None,
    })
}

/// A number, a tensor, or in early files a list of numbers.
fn parameter(document: &Document, id: Id, dtype: DType, limits: &Limits) -> Outcome<Described> {
    let heap = document.heap;
    let number = |id| match (heap.node(id), dtype) {
        (Node::Float(value), DType::F64) => Ok(value.to_le_bytes()),
        (Node::Int(value), DType::I64) => Ok(value.to_le_bytes()),
        _ => Err(misshapen("scale or zero point")),
    };
    let (shape, numbers): (Shape, Vec<_>) = match heap.call(id) {
        None => (Shape::default(), vec![number(id)?]),
        Some(call) if call.made == Made::List => {
            let numbers: Vec<_> = sequence(heap, id).map(number).collect::<Outcome<_>>()?;
            ([numbers.len() as u64].into_iter().collect(), numbers)
        }
        Some(_) => return document.dense(id, limits),
    };
    Ok(Described {
        shape,
        element: dtype.into(),
        extent: document.input.extent(0, 0),
        recipe: Recipe {
            arrangement: Arrangement::Literal(numbers.into_flattened()),
            ..Recipe::default()
        },
    })
}
