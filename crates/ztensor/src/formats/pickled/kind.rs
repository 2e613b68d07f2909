//! What a pickled object is, judged by the name of what would have made it.

use crate::framing::pickle::{Call, Heap, Id, Made, Node};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Holds no tensor.
    Plain,
    /// A tuple, or a container or object that is none of the below.
    Composite,
    Leaf(Leaf),
    /// Stands for another object, such as a parameter for its tensor.
    Wrapper {
        inner: Id,
        attributes: Id,
    },
}

/// Something that is a tensor to Python.
#[derive(Clone, Copy)]
pub(super) enum Leaf {
    /// Rebuilt from a storage by this version of `_rebuild_tensor`, with these arguments.
    Tensor { version: u8, arguments: Id },
    /// The same, for a tensor with attributes or of a subclass.
    TensorWithState {
        version: u8,
        arguments: Id,
        state: Id,
    },
    /// A numpy array with this state.
    Array(Id),
    /// A numpy array of protocol 5, with these arguments.
    BufferArray(Id),
    /// Why it cannot be read.
    Unreadable(&'static str),
}

pub(super) fn of(heap: &Heap, id: Id) -> Kind {
    match heap.node(id) {
        Node::Tuple { len: 1.., .. } => Kind::Composite,
        Node::Persistent(reference) => {
            match heap
                .tuple(reference)
                .and_then(|fields| heap.text(*fields.first()?))
            {
                // The legacy layout refers to the class of each module in this way.
                Some(b"module") => Kind::Plain,
                _ => Kind::Leaf(Leaf::Unreadable(
                    "it is a bare storage or other reference, not a tensor",
                )),
            }
        }
        Node::Call(call) => match heap.global(call.callee) {
            Some((module, name)) => of_call(heap, call, module, name).unwrap_or(Kind::Composite),
            None => Kind::Composite,
        },
        _ => Kind::Plain,
    }
}

fn of_call(heap: &Heap, call: Call, module: &[u8], name: &[u8]) -> Option<Kind> {
    let arguments = heap.arguments(call);
    let wrapper = |attributes| {
        Some(Kind::Wrapper {
            inner: *arguments.first()?,
            attributes,
        })
    };
    let leaf = match (module, name) {
        (b"torch._utils", b"_rebuild_parameter") => return wrapper(call.state),
        (b"torch._utils", b"_rebuild_parameter_with_state") => return wrapper(*arguments.get(3)?),
        (b"torch.nn.parameter", b"Parameter") | (b"torch.autograd.variable", b"Variable") => {
            // Before torch 0.4, the tensor leads the state.
            let state = heap.tuple(call.state).unwrap_or_default();
            let inner = *state.first().or(arguments.first())?;
            return Some(Kind::Wrapper {
                inner,
                attributes: call.state,
            });
        }
        (b"torch._utils", _) => torch_leaf(name, call.arguments)?,
        (b"torch._tensor" | b"torch.tensor", b"_rebuild_from_type" | b"_rebuild_from_type_v2") => {
            let &[function, _, arguments, state] = arguments else {
                return None;
            };
            match heap
                .global(function)
                .and_then(|(_, name)| torch_leaf(name, arguments))?
            {
                Leaf::Tensor { version, arguments } => Leaf::TensorWithState {
                    version,
                    arguments,
                    state,
                },
                other => other,
            }
        }
        (b"torch.storage", b"_load_from_bytes") => {
            Leaf::Unreadable("it is a bare storage, not a tensor")
        }
        (b"numpy.core.multiarray" | b"numpy._core.multiarray", b"_reconstruct") => {
            Leaf::Array(call.state)
        }
        (b"numpy.core.multiarray" | b"numpy._core.multiarray", b"scalar") => {
            return Some(Kind::Plain);
        }
        (b"numpy.core.numeric" | b"numpy._core.numeric", b"_frombuffer") => {
            Leaf::BufferArray(call.arguments)
        }
        (b"numpy.ma.core" | b"numpy.ma", b"_mareconstruct") => {
            Leaf::Unreadable("it is a masked array")
        }
        (b"jax._src.array", b"_reconstruct_array") => Leaf::Array(*arguments.get(2)?),
        _ => return None,
    };
    (call.made == Made::ByCall).then_some(Kind::Leaf(leaf))
}

fn torch_leaf(function: &[u8], arguments: Id) -> Option<Leaf> {
    Some(match function.strip_prefix(b"_rebuild_")? {
        b"tensor" => Leaf::Tensor {
            version: 1,
            arguments,
        },
        b"tensor_v2" => Leaf::Tensor {
            version: 2,
            arguments,
        },
        b"tensor_v3" => Leaf::Tensor {
            version: 3,
            arguments,
        },
        b"sparse_tensor" | b"sparse_csr_tensor" => Leaf::Unreadable("it is a sparse torch tensor"),
        b"qtensor" => Leaf::Unreadable("it is a quantized torch tensor"),
        b"nested_tensor" => Leaf::Unreadable("it is a nested torch tensor"),
        b"meta_tensor_no_storage" => Leaf::Unreadable("it is a meta tensor, which has no data"),
        b"wrapper_subclass" => {
            Leaf::Unreadable("it is a tensor subclass whose values only its own code can give")
        }
        _ => Leaf::Unreadable("torch rebuilds it in a way that this library does not know"),
    })
}
