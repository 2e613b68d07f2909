"""`safetensors.torch.load_file`, the line that most people write. On the CPU it gives views."""

from collections.abc import Iterable
from functools import cached_property

from safetensors.torch import load_file

from ..adapter import Names, pick
from ..backends import Backend, Tensors
from ..calls import Code
from ..protocol import Job
from .safetensors_reader import SafetensorsReader


class Contender(SafetensorsReader):
    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        self.unmaps = native.device != "cpu"

    def code(self) -> Code:
        device = "" if self.native.device == "cpu" else f", {self.native.device!r}"
        return Code(
            "from safetensors.torch import load_file",
            opened=f"load_file($file{device})",
            everything="f",
        )

    @cached_property
    def everything(self) -> Tensors:
        return load_file(self.path, self.native.device)

    def names(self) -> Iterable[str]:
        return self.everything

    def load(self, names: Names) -> Tensors:
        """Only a GPU is asked for owned tensors, and there the same call gives them."""
        return self.views(names)

    def views(self, names: Names) -> Tensors:
        return pick(self.everything, names)
