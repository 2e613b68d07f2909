"""FlashPack, whose file is one flat block for each type. It maps that, or reads it whole."""

import os
from functools import cached_property

from flashpack import pack_to_file
from flashpack.deserialization import iterate_from_flash_tensor, read_flashpack_file

from ..adapter import COPIED, Adapter, Names, pick
from ..arrays import Spooled
from ..backends import Backend, Tensor, Tensors
from ..calls import Code
from ..protocol import Index, Job

IN_PART = ("selective", "blocks", "tensor_parallel")


class Contender(Adapter):
    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        self.unmaps = job.action == "write"
        # It cannot read a part of a file, but it can map it.
        self.maps = job.scenario in IN_PART or (
            native.device == "cpu"
            and job.scenario != "full_load"
            and job.strategy in (None, "mmap")
        )
        self.settings = {
            "FLASHPACK_CPU_PARALLEL_READ": "0" if self.maps else "1",
            "FLASHPACK_DIRECT_IO": "0" if job.strategy == "buffered" else "1",
        }
        os.environ.update(self.settings)
        self.device = "cpu" if self.maps else native.device

    def refusal(self, tensor: Spooled) -> str | None:
        if not tensor.shape:
            return "the library turns a scalar into a vector"
        return "the library cannot store a type that has no values" if 0 in tensor.shape else None

    def note(self, task: str) -> str | None:
        if task == "write":
            return "the library always syncs"
        return COPIED if task in ("selective", "tensor_parallel") else None

    def code(self) -> Code:
        return Code(
            f"import flashpack, os; os.environ.update({self.settings!r}); "
            "from flashpack.deserialization import iterate_from_flash_tensor, read_flashpack_file",
            write="flashpack.pack_to_file($tensors, str($file), None)",
            opened=f"dict(iterate_from_flash_tensor(*read_flashpack_file(str($file), {self.device!r})))",
            lazy=self.maps,
            everything="f",
        )

    def write(self, tensors: Tensors) -> None:
        pack_to_file(tensors, str(self.path), target_dtype=None)

    def open(self) -> None:
        if self.maps:
            self.everything = self.read()

    @cached_property
    def everything(self) -> Tensors:
        return self.read()

    def read(self) -> Tensors:
        return dict(iterate_from_flash_tensor(*read_flashpack_file(str(self.path), self.device)))

    def load(self, names: Names) -> Tensors:
        tensors = self.views(names)
        return {name: self.own(view) for name, view in tensors.items()} if self.maps else tensors

    def views(self, names: Names) -> Tensors:
        return pick(self.everything, names)

    def part(self, name: str, index: Index) -> Tensor:
        return self.everything[name][index]

    def own(self, part: Tensor) -> Tensor:
        return self.native.copy(part)
