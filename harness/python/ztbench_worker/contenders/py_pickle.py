"""pickle of a dict of numpy arrays. Protocol 5 writes their buffers without a copy."""

import pickle
from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar

import numpy as np

from .. import unpickling
from ..adapter import LOADS_EVERYTHING, Adapter, Names, pick
from ..arrays import EXTRA_NAMES
from ..backends import Tensors
from ..calls import Code
from ..nesting import flatten, is_flat

# All that arrays in plain containers need.
ALLOWED = {
    "_codecs.encode",
    "collections.OrderedDict",
    "numpy.dtype",
    "numpy.ndarray",
    *(
        f"numpy.{core}.{name}"
        for core in ("core", "_core")
        for name in ("multiarray._reconstruct", "multiarray.scalar", "numeric._frombuffer")
    ),
    *(
        f"{builtins}.{name}"
        for builtins in ("builtins", "__builtin__")
        for name in ("bytearray", "bytes", "complex", "frozenset", "set")
    ),
    *(f"ml_dtypes.{name}" for name in EXTRA_NAMES.values()),
}


class Contender(Adapter):
    notes: ClassVar = {"selective": LOADS_EVERYTHING}
    nested = False

    def code(self) -> Code:
        return Code(
            "import pickle",
            write="f = open($file, 'wb'); pickle.dump($tensors, f, protocol=5); f.close()",
            opened="pickle.load(open($file, 'rb'))",
            nested=self.nested,
            everything="f",
        )

    def write(self, tensors: Tensors) -> None:
        with self.path.open("wb") as file:
            pickle.dump(tensors, file, protocol=5)

    @cached_property
    def everything(self) -> Tensors:
        self.loaded = unpickling.load(self.path, ALLOWED)
        self.nested = not is_flat(self.loaded, np.ndarray)
        return flatten(self.loaded, np.ndarray) if self.nested else self.loaded

    def names(self) -> Iterable[str]:
        return self.everything

    def load(self, names: Names) -> Tensors:
        return pick(self.everything, names)
