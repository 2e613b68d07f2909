"""numpy's uncompressed archive."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from ..adapter import Adapter, Names
from ..arrays import Spooled
from ..backends import Tensors
from ..calls import Code

CHECKS = "the library always checks CRC-32"
COMPUTES = "the library always computes CRC-32"


class Contender(Adapter):
    missing_dtypes = ("bf16",)
    holds_other_data = True
    others: tuple[str, ...] = ()
    notes: ClassVar = {"full_load": CHECKS, "selective": CHECKS, "write": COMPUTES}

    def refusal(self, tensor: Spooled) -> str | None:
        if tensor.name in ("file", "allow_pickle"):
            return "numpy.savez takes its name for an argument of its own"
        return super().refusal(tensor)

    def code(self) -> Code:
        # numpy refuses an array of objects, so the line passes over all that is no tensor.
        others = repr(self.others).replace("$", "$$")
        return Code(
            "import numpy",
            write="f = open($file, 'wb'); numpy.savez(f, **$tensors); f.close()",
            opened="numpy.load($file)",
            listing=f"[k for k in f if k not in {others}]" if self.others else "f",
        )

    def write(self, tensors: Tensors) -> None:
        with self.path.open("wb") as file:
            np.savez(file, **tensors)

    def open(self) -> None:
        self.archive = np.load(self.path, allow_pickle=False)

    def names(self) -> Iterable[str]:
        return list(self.archive.files)

    def load(self, names: Names) -> Tensors:
        if names is not None and self.job.selection is None:
            self.others = tuple(sorted(set(self.archive.files).difference(names)))
        return {name: self.archive[name] for name in (self.names() if names is None else names)}
