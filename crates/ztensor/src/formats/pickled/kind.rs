//! What a pickled object is, judged by the name of what would have made it.

use crate::framing::pickle::{ARRAY_WRAPPER, Call, Heap, Id, Made, Node};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Holds no tensor.
    Plain,
    /// A tuple, or a container or object that is none of the below.
    Composite,
    /// With the attributes that were set on it.
    Leaf(Leaf, Id),
    /// Stands for another object, such as a parameter for its tensor.
    Wrapper { inner: Id, attributes: Id },
    /// A tensor subclass that has no values but those of its attributes.
    Subclass { attributes: Id },
    /// A numpy array of Python objects, which a list holds in row-major order.
    Objects { shape: Id, items: Id },
}

/// Something that is a tensor to Python.
#[derive(Clone, Copy)]
pub(super) enum Leaf {
    /// Rebuilt from a storage by this version of `_rebuild_tensor`, with these arguments.
    Tensor { version: u8, arguments: Id },
    /// A quantized torch tensor, with these arguments.
    Quantized(Id),
    /// A sparse torch tensor, with these arguments.
    Sparse(Id),
    /// A numpy array with this state.
    Array(Id),
    /// A numpy array of protocol 5, with these arguments.
    BufferArray(Id),
    /// A numpy array as joblib describes it.
    JoblibArray(Call),
    /// One rank's part of a `DTensor` or `ShardedTensor`, rebuilt with these arguments.
    Distributed(Id),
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
                _ => Kind::Leaf(
                    Leaf::Unreadable("it is a bare storage or other reference, not a tensor"),
                    Id::NONE,
                ),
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
    let leaf = match (module, name) {
        (b"torch._utils", _) => return rebuilt(heap, name, call.arguments, call.state),
        (b"torch._tensor" | b"torch.tensor", b"_rebuild_from_type" | b"_rebuild_from_type_v2") => {
            let &[function, class, arguments, state] = arguments else {
                return None;
            };
            if super::distributed::is_class(heap, class) {
                return Some(Kind::Leaf(Leaf::Distributed(call.arguments), Id::NONE));
            }
            return rebuilt(heap, heap.global(function)?.1, arguments, state);
        }
        (b"torch.nn.parameter", b"Parameter") | (b"torch.autograd.variable", b"Variable") => {
            // Before torch 0.4, the tensor leads the state.
            let state = heap.tuple(call.state).unwrap_or_default();
            let inner = *state.first().or(arguments.first())?;
            return Some(Kind::Wrapper {
                inner,
                attributes: call.state,
            });
        }
        (b"torch.storage", b"_load_from_bytes") => {
            Leaf::Unreadable("it is a bare storage, not a tensor")
        }
        (b"numpy.core.multiarray" | b"numpy._core.multiarray", b"_reconstruct") => {
            return Some(array(heap, call.state, Id::NONE));
        }
        (b"dill._dill" | b"dill.dill", b"_create_array") => {
            let attributes = arguments.get(3).copied().unwrap_or(Id::NONE);
            return Some(array(heap, *arguments.get(2)?, attributes));
        }
        // The copy of cloudpickle in Ray.
        (_, b"_numpy_frombuffer") => Leaf::BufferArray(call.arguments),
        (b"array", b"array" | b"_array_reconstructor") => {
            Leaf::Unreadable("it is an array of Python's module `array`")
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
        // JAX has moved these from module to module. Both pass on what numpy gave them.
        (_, b"_reconstruct_array" | b"reconstruct_device_array") if module.starts_with(b"jax") => {
            Leaf::Array(*arguments.get(2)?)
        }
        (_, ARRAY_WRAPPER) => Leaf::JoblibArray(call),
        (_, b"NDArrayWrapper" | b"ZNDArrayWrapper") => Leaf::Unreadable(
            "joblib before 0.10 kept it in a file beside this one; load and dump it with joblib",
        ),
        _ => return None,
    };
    Some(Kind::Leaf(leaf, Id::NONE))
}

fn array(heap: &Heap, state: Id, attributes: Id) -> Kind {
    match heap.tuple(state) {
        Some(&[.., shape, _, _, items]) if heap.is(items, Made::List) => {
            Kind::Objects { shape, items }
        }
        _ => Kind::Leaf(Leaf::Array(state), attributes),
    }
}

/// What a function of `torch._utils` makes.
fn rebuilt(heap: &Heap, function: &[u8], arguments: Id, attributes: Id) -> Option<Kind> {
    let argument = |position: usize| heap.tuple(arguments)?.get(position).copied();
    let wrapper = |attributes| argument(0).map(|inner| Kind::Wrapper { inner, attributes });
    let tensor = |version| Leaf::Tensor { version, arguments };
    let leaf = match function.strip_prefix(b"_rebuild_")? {
        b"tensor" => tensor(1),
        b"tensor_v2" => tensor(2),
        b"tensor_v3" => tensor(3),
        b"parameter_with_state" => return wrapper(argument(3)?),
        // Devices without storages, such as XLA's, save a copy from the CPU.
        b"parameter"
        | b"xla_tensor"
        | b"mlc_tensor"
        | b"device_tensor_from_numpy"
        | b"device_tensor_from_cpu_tensor" => return wrapper(attributes),
        b"wrapper_subclass" => return Some(Kind::Subclass { attributes }),
        b"sparse_tensor" | b"sparse_csr_tensor" => Leaf::Sparse(arguments),
        b"qtensor" => Leaf::Quantized(arguments),
        b"nested_tensor" => Leaf::Unreadable("it is a nested torch tensor"),
        b"meta_tensor_no_storage" => Leaf::Unreadable("it is a meta tensor, which has no data"),
        _ => Leaf::Unreadable("torch rebuilds it in a way that this library does not know"),
    };
    Some(Kind::Leaf(leaf, attributes))
}
