"""numpy arrays, to and from the native layer."""

import importlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _dtypes, _native
from ._errors import InvalidArgumentError
from ._indexing import Wanted, pieces, slices, whole_box
from ._saving import PIECE_BYTES, Entry, dense_entry

Array = NDArray[Any]

# Packing spreads each value over eight bytes for a moment, so it goes in steps.
_PACKING_STEP = 1 << 20


@dataclass
class Loader:
    copy: bool
    unpacks: bool = True

    def read(self, model: _native.Reader, wanted: Sequence[Wanted]) -> list[Array]:
        if self.copy:
            return model.read(wanted, True, _FRAMEWORK)
        arrays = model.read(wanted, False, _FRAMEWORK)
        if kinds := _dtypes.NARROW.keys() & map(_name_of, {it.dtype for it in arrays}):
            model.warn_of_copies(f"numpy holds {min(kinds)} values unpacked, a byte each")
        return arrays

    def pick(self, box: Array, steps: Sequence[int]) -> Array:
        return box[tuple(slice(None, None, step) for step in steps)].copy()


@cache
def dtype_of(name: str) -> np.dtype[Any]:
    """The type that the library calls `name`."""
    theirs = _dtypes.NAMES[name]
    if name not in ("bf16", "complex32") and name not in _dtypes.FLOAT8 | _dtypes.NARROW:
        return np.dtype(theirs)
    try:
        kind: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), theirs)
    except (ImportError, AttributeError) as error:
        advice = "pip install --upgrade ml_dtypes"
        raise ImportError(f"numpy has {theirs} only through ml_dtypes: {advice}") from error
    return np.dtype(kind)


def converts(kind: str, target: np.dtype[Any]) -> bool:
    """Whether numpy gets this type as numbers, and `target` holds numbers of their kind."""
    if kind not in _dtypes.NAMES or target.kind in "SUmMO":
        return False
    # ml_dtypes calls a cast from its floats to an integer one of the same kind.
    is_to_integer = target.kind in "biu" and not (kind == "bool" or _dtypes.integer_range(kind))
    return not is_to_integer and np.can_cast(dtype_of(kind), target, "same_kind")


def from_native(array: _native.Array) -> Array:
    kind = array.type
    if kind in _dtypes.NARROW:
        return unpack(over(array, array.shape, "u8").reshape(-1), kind, array.packed_shape or [])
    is_named = kind in _dtypes.FLOAT8 and array.element == "u8"
    return over(array, array.shape, kind if is_named else array.element)


_FRAMEWORK = _native.Framework.by_buffer(np.ndarray, dtype_of, from_native)


def over(buffer: Any, shape: Sequence[int], kind: str) -> Array:
    """An array that shares the buffer's memory, and keeps it alive."""
    return np.ndarray(shape, dtype_of(kind), buffer)


def unpack(packed: Array, kind: str, shape: Sequence[int]) -> Array:
    bits, values = _dtypes.narrow_bits(kind), np.empty(math.prod(shape), np.uint8)
    for start in range(0, values.size, _PACKING_STEP):
        out = values[start : start + _PACKING_STEP]
        stored = packed[start * bits // 8 : (start + _PACKING_STEP) * bits // 8]
        spread = np.unpackbits(stored, count=out.size * bits, bitorder="little")
        out[:] = np.packbits(spread.reshape(-1, bits), axis=1, bitorder="little")[:, 0]
    return values.view(dtype_of(kind)).reshape(shape)


def type_name(array: Array, place: str) -> str:
    """The library's name for the array's type. `place` names the file and the tensor."""
    if (name := _name_of(array.dtype)) is None:
        raise InvalidArgumentError(f"{place} holds {array.dtype}, which no format stores")
    return name


def to_save(values: ArrayLike, place: str) -> Array:
    """`np.asarray`, which by itself would drop a mask."""
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.ma.is_masked(values):
        raise InvalidArgumentError(
            f"{place} has masked values, and no format stores a mask; save its `filled()`"
        )
    return np.asarray(values)


def entry(name: str, values: ArrayLike, file: str) -> Entry:
    array = values if type(values) is np.ndarray else to_save(values, f"{file}: tensor {name!r}")
    kind = _name_of(array.dtype) or type_name(array, f"{file}: tensor {name!r}")
    is_ready = array.flags.c_contiguous and array.dtype.isnative and kind not in _dtypes.NARROW
    data = array if is_ready else partial(_stored_pieces, array, kind)
    return dense_entry(name, array.shape, kind, data)


def stored_bytes(array: Array, kind: str) -> Array:
    """All of the array as a file holds it. That is a copy only if it has to be."""
    if kind in _dtypes.NARROW:
        return np.concatenate([np.empty(0, np.uint8), *_stored_pieces(array, kind)])
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return as_bytes(np.ascontiguousarray(array, native))


def as_bytes(contiguous: Array) -> Array:
    return np.asarray(contiguous).reshape(-1).view(np.uint8)


@cache
def _name_of(dtype: np.dtype[Any]) -> str | None:
    """numpy works a type's name out afresh each time."""
    return _dtypes.OUR_NAMES.get(dtype.name)


def _stored_pieces(array: Array, kind: str) -> Iterator[Array]:
    if kind not in _dtypes.NARROW:
        for box in pieces(whole_box(array.shape), PIECE_BYTES // array.itemsize):
            yield stored_bytes(array[slices(box)], kind)
        return
    bits, values = _dtypes.narrow_bits(kind), as_bytes(np.ascontiguousarray(array))
    for start in range(0, values.size, _PACKING_STEP):
        step = values[start : start + _PACKING_STEP, None]
        spread = np.unpackbits(step, axis=1, count=bits, bitorder="little")
        yield np.packbits(spread, bitorder="little")
