"""numpy arrays, by the protocol's names for their types."""

import ctypes
import json
import math
import mmap
import zlib
from bisect import bisect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import counters
from .protocol import Message, Skipped, Unsupported

Array = NDArray[Any]

# Linux maps this much of a cached file on one fault.
FAULT_AROUND = 64 << 10
# The types that numpy lacks. ml_dtypes and torch have them under the same names.
EXTRA_NAMES = {
    "bf16": "bfloat16",
    **{f"f8_{kind}": f"float8_{kind}" for kind in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")},
    "f8_e8m0": "float8_e8m0fnu",
}
NUMPY_NAMES = {
    **{f"f{bits}": f"float{bits}" for bits in (64, 32, 16)},
    **{f"i{bits}": f"int{bits}" for bits in (64, 32, 16, 8)},
    **{f"u{bits}": f"uint{bits}" for bits in (64, 32, 16, 8)},
    "bool": "bool",
    **EXTRA_NAMES,
}
# What a cast changes.
FLOATS = ("f64", "f32", "f16", "bf16")
PROTOCOL_NAMES = {theirs: ours for ours, theirs in NUMPY_NAMES.items()}

ML_DTYPES: dict[str, type] = {}
with suppress(ImportError):
    # The import also teaches numpy their names.
    import ml_dtypes

    ML_DTYPES = {name: kind for name, kind in vars(ml_dtypes).items() if name in PROTOCOL_NAMES}


def numpy_dtype(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(NUMPY_NAMES[name])
    except TypeError:
        raise Skipped(f"{name} needs the ml_dtypes package") from None


@dataclass(frozen=True)
class Quantized:
    """What an array of bytes stands for: the type of its blocks, and a shape in values."""

    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Spooled:
    """A tensor of the dataset, before its bytes are read."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int
    quantized: Quantized | None = None

    @classmethod
    def parse(cls, entry: Message) -> "Spooled":
        real = entry.get("real") or entry
        if real["dtype"] in NUMPY_NAMES:
            return cls(entry["name"], real["dtype"], tuple(real["shape"]), entry["offset"])
        quantized = Quantized(real["dtype"], tuple(real["shape"]))
        return cls(entry["name"], entry["dtype"], tuple(entry["shape"]), entry["offset"], quantized)


class Dataset:
    def __init__(self, manifest: Path) -> None:
        listing = json.loads(manifest.read_bytes())
        self.spool = Path(listing["spool"])
        self.tensors = [Spooled.parse(entry) for entry in listing["tensors"]]

    def arrays(self) -> Iterator[tuple[str, Array]]:
        """Each in its own allocation, as a model's weights are."""
        with self.spool.open("rb") as spool:
            for tensor in self.tensors:
                spool.seek(tensor.offset)
                values = np.fromfile(spool, numpy_dtype(tensor.dtype), math.prod(tensor.shape))
                yield tensor.name, values.reshape(tensor.shape)


def touch(array: Array, is_cached: bool = False) -> None:
    """Reads a byte of each page. This runs inside the timer, so it makes few calls.

    Faults in the midst of numpy's loop cost up to several times what a program that uses the bytes
    pays, so those of a cached file are taken first. A cold one is read in order, since the kernel's
    read-ahead can miss a reader that skips.
    """
    if not array.nbytes:
        return
    if not array.flags.forc:
        # A user's file may hold a strided view, whose pages are those that it spans.
        low, high = np.lib.array_utils.byte_bounds(array)
        array = np.ctypeslib.as_array((ctypes.c_uint8 * (high - low)).from_address(low))
    if is_cached and array.nbytes > 2 * FAULT_AROUND:
        np.ndarray(array.nbytes // FAULT_AROUND, np.uint8, array, 0, (FAULT_AROUND,)).tobytes()
    pages = -(-array.nbytes // mmap.PAGESIZE)
    np.ndarray(pages, np.uint8, array, 0, (mmap.PAGESIZE,)).tobytes()
    array.item(-1)


def are_views(arrays: Iterable[Array]) -> bool:
    """Whether over a hundredth of their bytes lie in a mapped file."""
    edges, sizes = counters.mapped_file_edges(), [0, 0]
    for array in arrays:
        sizes[bisect(edges, array.ctypes.data) % 2] += array.nbytes
    return sizes[1] > sum(sizes) // 100


def digest(name: str, array: Array, quantized: Quantized | None = None) -> Message:
    if array.dtype.byteorder == ">":
        array = array.astype(array.dtype.newbyteorder("<"))
    if array.dtype.kind == "c":
        # The manifest lists complex numbers as pairs of floats.
        array = np.ascontiguousarray(array).view(array.real.dtype)
    if array.dtype.name not in PROTOCOL_NAMES:
        raise Unsupported(f"tensor `{name}` comes as {array.dtype.name}, which cannot be verified")
    return {
        "name": name,
        "dtype": quantized.dtype if quantized else PROTOCOL_NAMES[array.dtype.name],
        "shape": list(quantized.shape if quantized else array.shape),
        "crc32": zlib.crc32(array.ravel().view(np.uint8).data),
    }
