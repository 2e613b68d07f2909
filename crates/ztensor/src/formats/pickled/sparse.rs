//! Sparse torch tensors, whose indices and values are dense tensors.

use super::{Document, dimensions, misshapen};
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::framing::pickle::{Heap, Id};
use crate::{Attributes, Format, Value};

/// The arguments are `(layout, (tensors.., shape))`, and for coordinates perhaps a flag.
/// TorchScript passes `(layout, shape, requires_grad, tensors.., hooks)`.
pub(super) fn add(
    document: &Document,
    name: &str,
    arguments: Id,
    builder: &mut Builder,
) -> Outcome<()> {
    let (heap, limits) = (document.heap, builder.limits);
    let Some(&[layout, data, ref rest @ ..]) = heap.tuple(arguments) else {
        return Err(misshapen("list of arguments"));
    };
    let layout = layout_name(heap, layout).ok_or_else(|| misshapen("layout"))?;
    let roles: &[&str] = match layout {
        "sparse_coo" => &["coords", "values"],
        "sparse_csr" | "sparse_csc" | "sparse_bsr" | "sparse_bsc" => {
            &["indptr", "indices", "values"]
        }
        _ => {
            return Err(Fault::unsupported(format_args!(
                "its layout is torch.{layout}"
            )));
        }
    };
    let split = match rest {
        [] => heap
            .tuple(data)
            .and_then(|data| Some((data.get(..roles.len())?, *data.get(roles.len())?))),
        [_, tensors @ ..] => tensors.get(..roles.len()).zip(Some(data)),
    };
    let (tensors, shape) = split.ok_or_else(|| misshapen("list of arguments"))?;
    let shape = dimensions(heap, shape, &limits)?;
    let mut parts = Vec::new();
    for (&role, &tensor) in roles.iter().zip(tensors) {
        parts.push((role, document.dense(tensor, &limits)?));
    }
    let has_flat_values = parts[roles.len() - 1].1.shape.len() == 1;
    let mut attributes = Attributes::new();
    let format = match layout {
        "sparse_coo" if has_flat_values => Format::SparseCoo,
        "sparse_csr" if has_flat_values => Format::SparseCsr,
        // `.zt` has no format for columns, blocks, batches or dense axes, so nothing is implied.
        _ => {
            for (role, part) in &parts {
                let sizes = part.shape.iter().map(|&size| Value::Int(size.into()));
                attributes.insert(format!("{role}_shape"), Value::Array(sizes.collect()));
            }
            Format::Other(format!("torch.{layout}"))
        }
    };
    super::add_object(name, shape, format, parts, attributes, builder)
}

/// torch pickles a layout as a call with its name, and TorchScript as its number.
fn layout_name(heap: &Heap, layout: Id) -> Option<&str> {
    match heap.count(layout) {
        Some(1) => return Some("sparse_coo"),
        Some(2) => return Some("sparse_csr"),
        _ => {}
    }
    let name = heap.text(*heap.arguments(heap.call(layout)?).first()?)?;
    str::from_utf8(name).ok()?.strip_prefix("torch.")
}
