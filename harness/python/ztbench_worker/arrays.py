"""numpy arrays, by the protocol's names for their types."""

import json
import math
import mmap
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .protocol import Message, Skipped

# It teaches numpy the name `bfloat16`.
with suppress(ImportError):
    import ml_dtypes  # noqa: F401

Array = NDArray[Any]

NUMPY_NAMES = {
    **{f"f{bits}": f"float{bits}" for bits in (64, 32, 16)},
    **{f"i{bits}": f"int{bits}" for bits in (64, 32, 16, 8)},
    **{f"u{bits}": f"uint{bits}" for bits in (64, 32, 16, 8)},
    "bf16": "bfloat16",
    "bool": "bool",
}
PROTOCOL_NAMES = {theirs: ours for ours, theirs in NUMPY_NAMES.items()}


def numpy_dtype(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(NUMPY_NAMES[name])
    except TypeError:
        raise Skipped(f"{name} needs the ml_dtypes package") from None


@dataclass(frozen=True)
class Spooled:
    """A tensor of the dataset, before its bytes are read."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int


class Dataset:
    def __init__(self, manifest: Path) -> None:
        listing = json.loads(manifest.read_bytes())
        self.spool = Path(listing["spool"])
        self.tensors = [
            Spooled(entry["name"], entry["dtype"], tuple(entry["shape"]), entry["offset"])
            for entry in listing["tensors"]
        ]

    def arrays(self) -> Iterator[tuple[str, Array]]:
        """Each in its own allocation, as a model's weights are."""
        with self.spool.open("rb") as spool:
            for tensor in self.tensors:
                spool.seek(tensor.offset)
                values = np.fromfile(spool, numpy_dtype(tensor.dtype), math.prod(tensor.shape))
                yield tensor.name, values.reshape(tensor.shape)


def touch(array: Array) -> None:
    """Reads a byte of each page. This runs inside the timer, so it makes few calls."""
    if size := array.nbytes:
        pages = -(-size // mmap.PAGESIZE)
        np.ndarray(pages, np.uint8, array, 0, (mmap.PAGESIZE,)).tobytes()
        array.item(-1)


def digest(name: str, array: Array) -> Message:
    return {
        "name": name,
        "dtype": PROTOCOL_NAMES.get(array.dtype.name, array.dtype.name),
        "shape": list(array.shape),
        "crc32": zlib.crc32(array.ravel().view(np.uint8).data),
    }
