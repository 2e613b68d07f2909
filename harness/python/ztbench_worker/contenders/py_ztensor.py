"""The `ztensor` package on PyPI: upstream's implementation of the format, not ours."""

import importlib
from collections.abc import Iterable
from functools import cache, partial
from typing import ClassVar

import ztensor

from ..adapter import COPIED, OWNING, Adapter, Names
from ..arrays import Spooled
from ..backends import Backend, Tensor, Tensors
from ..calls import Code
from ..protocol import Index, Job


class Contender(Adapter):
    lists_by_name = True
    backend_package = "ztensor"
    notes: ClassVar = dict.fromkeys(OWNING, COPIED)

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        self.library = importlib.import_module(f"ztensor.{native.name}")
        self.copies = False

    def refusal(self, tensor: Spooled) -> str | None:
        if not tensor.shape:
            return "the library turns a scalar into a vector"
        if self.native.name == "torch" and (
            tensor.dtype in ("u64", "u32", "u16") or 0 in tensor.shape
        ):
            return "the library has no torch tensors that are empty, or unsigned and over 8 bits"
        return None

    def code(self) -> Code:
        name, device = self.native.name, self.native.device
        place = "" if device == "cpu" else f", device={device!r}"
        return Code(
            f"import ztensor.{name}",
            write=f"ztensor.{name}.save_file($tensors, $file)",
            opened="ztensor.open(str($file))",
            lazy=self.job.scenario == "tensor_parallel",
            listing="f.keys()",
            chosen=f"f.read_{name}(list($names), copy={self.copies}{place})",
            parts=f"{{k: f.read_{name}(k)[i] for k, i in $parts}}",
        )

    def write(self, tensors: Tensors) -> None:
        self.library.save_file(tensors, self.path)

    def open(self) -> None:
        self.reader = ztensor.open(str(self.path))
        read = getattr(self.reader, f"read_{self.native.name}")
        self.view = cache(read)
        self.read = (
            partial(read, device=self.native.device) if self.native.name == "torch" else read
        )

    def names(self) -> Iterable[str]:
        return list(self.reader.keys())

    def load(self, names: Names) -> Tensors:
        # Moving to a GPU is a copy already.
        self.copies = self.native.device == "cpu"
        return dict(self.read(names, copy=self.copies))

    def views(self, names: Names) -> Tensors:
        return dict(self.read(names))

    def part(self, name: str, index: Index) -> Tensor:
        return self.view(name)[index]

    def own(self, part: Tensor) -> Tensor:
        return self.native.copy(part)
