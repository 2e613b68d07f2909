"""The `ztensor` package on PyPI: upstream's implementation of the format, not ours."""

import importlib
from functools import cache, partial
from typing import ClassVar

import ztensor

from ..adapter import COPIED, Adapter
from ..arrays import Spooled
from ..backends import Backend, Tensor, Tensors
from ..protocol import Job


class Contender(Adapter):
    backends = ("numpy", "torch")
    lists_by_name = True
    notes: ClassVar = {"full_load": COPIED, "selective": COPIED}

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        self.library = importlib.import_module(f"ztensor.{native.name}")

    def refusal(self, tensor: Spooled) -> str | None:
        if not tensor.shape:
            return "the library turns a scalar into a vector"
        if self.native.name == "torch" and (
            tensor.dtype in ("u64", "u32", "u16") or 0 in tensor.shape
        ):
            return "the library has no torch tensors that are empty, or unsigned and over 8 bits"
        return None

    def write(self, tensors: Tensors) -> None:
        self.library.save_file(tensors, self.path)

    def open(self) -> None:
        self.reader = ztensor.open(str(self.path))
        if self.native.name == "torch":
            self.read = partial(self.reader.read_torch, device=self.native.device)
        else:
            self.read = self.reader.read_numpy
        self.view = cache(self.read)

    def load(self, names: list[str] | None) -> Tensors:
        wanted = self.written_order if names is None else names
        # Moving to a GPU is a copy already.
        return dict(self.read(wanted, copy=self.native.device == "cpu"))

    def views(self) -> Tensors:
        return dict(self.read(self.written_order))

    def rows(self, names: list[str], start: int, end: int) -> list[Tensor]:
        return [self.view(name)[start:end] for name in names]
