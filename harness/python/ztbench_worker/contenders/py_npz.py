"""numpy's uncompressed archive."""

from typing import ClassVar

import numpy as np

from ..adapter import Adapter
from ..arrays import Spooled
from ..backends import Tensors

CHECKS = "the library always checks CRC-32"
COMPUTES = "the library always computes CRC-32"


class Contender(Adapter):
    missing_dtypes = ("bf16",)
    notes: ClassVar = {"full_load": CHECKS, "selective": CHECKS, "write": COMPUTES}

    def refusal(self, tensor: Spooled) -> str | None:
        if tensor.name in ("file", "allow_pickle"):
            return "numpy.savez takes its name for an argument of its own"
        return super().refusal(tensor)

    def write(self, tensors: Tensors) -> None:
        with self.path.open("wb") as file:
            np.savez(file, **tensors)

    def open(self) -> None:
        self.archive = np.load(self.path)

    def load(self, names: list[str] | None) -> Tensors:
        wanted = self.archive.files if names is None else names
        return {name: self.archive[name] for name in wanted}
