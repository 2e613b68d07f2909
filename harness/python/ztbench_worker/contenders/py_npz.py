"""numpy's uncompressed archive."""

import numpy as np

from ..adapter import Adapter
from ..arrays import Spooled
from ..backends import Tensors


class Contender(Adapter):
    missing_dtypes = ("bf16",)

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
