"""torch tensors, to and from the native layer."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch.utils.dlpack import from_dlpack

from . import _device, _dtypes, _native
from ._errors import InvalidArgumentError
from ._indexing import Wanted, pieces, slices, whole_box
from ._saving import PIECE_BYTES, Entry, dense_entry

Device = str | int | torch.device | None

# torch keeps two of these in each element, as files do. Its narrow integers hold no values.
_FLOAT4 = "f4_e2m1"
_NAMES = {ours: name for ours, name in _dtypes.NAMES.items() if ours not in _dtypes.NARROW}
_NAMES[_FLOAT4] = "float4_e2m1fn_x2"

DTYPES: dict[str, torch.dtype] = {
    ours: getattr(torch, name) for ours, name in _NAMES.items() if hasattr(torch, name)
}
_OUR_NAMES = {dtype: ours for ours, dtype in DTYPES.items()}
_STORED_AS_BYTES = {ours for ours in DTYPES if _dtypes.stored_as(ours) == ("u8", ours)}
# torch can move integers in every way, which is not so for its rarer types.
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_CPU = torch.device("cpu")
# The public function calls this one, after checks that take as long again.
_from_capsule = getattr(torch._C, "_from_dlpack", from_dlpack)


class Loader:
    unpacks = False

    def __init__(self, device: Device = "cpu", copy: bool = True) -> None:
        if isinstance(device, int):
            device = f"cuda:{device}"
        self.device = _CPU if device in ("cpu", None) else torch.device(device or "cpu")
        self.is_cpu = self.device is _CPU or self.device.type == "cpu"
        self.copy = copy

    def read(self, model: _native.Reader, wanted: Sequence[Wanted]) -> list[torch.Tensor]:
        if self.is_cpu:
            return model.read(wanted, self.copy, _FRAMEWORK)
        return self.read_through(_device.link_to(self.device), model, wanted)

    def read_through(
        self, link: _device.Link, model: _native.Reader, wanted: Sequence[Wanted]
    ) -> list[torch.Tensor]:
        tensors = [
            torch.empty(shape, dtype=dtype_of(kind, element), device=self.device)
            for kind, element, shape in model.measure(wanted)
        ]
        if self.device.type != "meta":
            _device.fill(link, model, wanted, tensors)
        return tensors

    def pick(self, box: torch.Tensor, steps: Sequence[int]) -> torch.Tensor:
        # torch takes no negative step.
        picked = as_integers(box)[tuple(slice(None, None, abs(step)) for step in steps)]
        reversed_axes = [axis for axis, step in enumerate(steps) if step < 0]
        picked = picked.flip(reversed_axes) if reversed_axes else picked.clone()
        return picked.contiguous().view(box.dtype)


def dtype_of(kind: str, element: str) -> torch.dtype:
    """A type that torch lacks comes as it is stored."""
    if element == "u8" and kind in _STORED_AS_BYTES:
        return DTYPES[kind]
    return DTYPES.get(element, torch.uint8)


def converts(kind: str, target: torch.dtype) -> bool:
    """Whether torch gets this type as numbers, and `target` holds numbers of their kind."""
    return kind in DTYPES and torch.can_cast(DTYPES[kind], target)


def from_native(array: _native.Array) -> torch.Tensor:
    tensor: torch.Tensor = _from_capsule(array.capsule(True))
    if array.type in _STORED_AS_BYTES and tensor.itemsize == 1:
        return tensor.view(DTYPES[array.type])
    return tensor


_FRAMEWORK = _native.Framework.by_dlpack(_from_capsule, from_native)


def type_name(tensor: torch.Tensor, place: str) -> str:
    """The library's name for the tensor's type. It refuses a tensor that cannot be saved."""
    if not isinstance(tensor, torch.Tensor):
        problem = f"is a {type(tensor).__name__}, not a torch tensor"
    elif tensor.layout != torch.strided or tensor.is_nested:
        problem = "is sparse or nested; save `to_dense()`, or its parts as a `ztensor.Tensor`"
    elif tensor.is_meta:
        problem = "is on the meta device, and has no values"
    elif tensor.dtype not in _OUR_NAMES:
        problem = f"holds {tensor.dtype}, which no format stores"
    elif (tensor.is_cpu or tensor.is_cuda) and not has_values(tensor):
        problem = "has no memory of its own that holds its values; gather it first"
    else:
        return _OUR_NAMES[tensor.dtype]
    raise InvalidArgumentError(f"{place} {problem}")


def entry(name: str, tensor: torch.Tensor, file: str) -> Entry:
    data: object = borrow(tensor) if isinstance(tensor, torch.Tensor) else None
    if data is None or (kind := _OUR_NAMES.get(tensor.dtype)) is None:
        kind = type_name(tensor, f"{file}: tensor {name!r}")
        if tensor.is_cuda:
            # The pieces are fetched on another thread, which knows nothing of this one's stream.
            torch.cuda.current_stream(tensor.device).synchronize()
        data = partial(_stored_pieces, tensor.detach())
    shape: Sequence[int] = tensor.shape
    if kind == _FLOAT4:
        shape = [*shape[:-1], 2 * shape[-1]] if shape else [2]
    return dense_entry(name, shape, kind, data)


def stored_bytes(tensor: torch.Tensor) -> _native.Array:
    """All of the tensor as a file holds it. That is a copy only if it has to be."""
    if (borrowed := borrow(tensor)) is not None:
        return borrowed
    source = as_integers(tensor.detach().resolve_conj().resolve_neg())
    plain = torch.empty(source.shape, dtype=source.dtype, device="cpu").copy_(source)
    return _native.Array.borrow(plain, plain.data_ptr(), plain.nbytes)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its memory holds its values in row-major order."""
    return _is_row_major(tensor) and has_values(tensor)


def borrow(tensor: torch.Tensor) -> _native.Array | None:
    """The memory of a plain tensor on the CPU, and `None` for any other.

    By address, since `Tensor.numpy` would forbid the caller ever to resize the tensor.
    """
    if not (tensor.is_cpu and _is_row_major(tensor)):
        return None
    try:
        storage, address, size = tensor.untyped_storage(), tensor.data_ptr(), tensor.nbytes
        start = storage.data_ptr()
    except RuntimeError:
        return None
    is_held = not size or (start and address + size <= start + storage.nbytes())
    return _native.Array.borrow(storage, address, size) if is_held else None


def _is_row_major(tensor: torch.Tensor) -> bool:
    return (
        tensor.layout is torch.strided
        and not tensor.is_nested
        and tensor.is_contiguous()
        and not (tensor.is_conj() or tensor.is_neg())
    )


def note_change(tensor: torch.Tensor) -> None:
    """Lets autograd notice a write that went past it."""
    if not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)


def span(tensor: torch.Tensor) -> tuple[int, int]:
    """The bytes of its storage from its first value to the end of its last. It has some."""
    start, size = int(tensor.storage_offset()), tensor.itemsize
    if tensor.is_contiguous():
        return start * size, start * size + tensor.nbytes
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return start * size, (start + sum((length - 1) * step for length, step in steps) + 1) * size


def has_values(tensor: torch.Tensor) -> bool:
    """Not so for a tensor that wraps others, or one whose storage a sharded model has freed."""
    if not tensor.numel():
        return True
    try:
        storage = tensor.untyped_storage()
        return bool(storage.data_ptr()) and span(tensor)[1] <= storage.nbytes()
    except RuntimeError:
        return False


def as_integers(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(_INTEGERS.get(tensor.itemsize, tensor.dtype))


def _stored_pieces(tensor: torch.Tensor) -> Iterator[_native.Array]:
    for box in pieces(whole_box(tensor.shape), PIECE_BYTES // tensor.itemsize):
        yield stored_bytes(tensor[slices(box)])
