"""pickle of a dict of numpy arrays. Protocol 5 writes their buffers without a copy."""

import pickle
from typing import ClassVar

from ..adapter import LOADS_EVERYTHING, Adapter
from ..backends import Tensors


class Contender(Adapter):
    notes: ClassVar = {"selective": LOADS_EVERYTHING}

    def write(self, tensors: Tensors) -> None:
        with self.path.open("wb") as file:
            pickle.dump(tensors, file, protocol=5)

    def load(self, names: list[str] | None) -> Tensors:
        with self.path.open("rb") as file:
            self.everything = dict(pickle.load(file))
        if names is None:
            return self.everything
        return {name: self.everything[name] for name in names}
