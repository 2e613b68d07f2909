"""A folder with one .npy file for each tensor."""

import errno
from functools import cache

import numpy as np

from ..adapter import Adapter
from ..arrays import Spooled
from ..backends import Tensor, Tensors
from ..folders import entry_name, name_refusal, tensor_names
from ..protocol import Skipped

SUFFIX = ".npy"


class Contender(Adapter):
    missing_dtypes = ("bf16",)

    def refusal(self, tensor: Spooled) -> str | None:
        return name_refusal(tensor.name, SUFFIX) or super().refusal(tensor)

    def file(self, name: str) -> str:
        return f"{self.path}/{entry_name(name)}{SUFFIX}"

    def write(self, tensors: Tensors) -> None:
        self.path.mkdir()
        for name, array in tensors.items():
            np.save(self.file(name), array)

    def open(self) -> None:
        self.mapping = cache(self.map)
        if self.job.scenario not in ("selective", "blocks"):
            self.names = tensor_names(self.path, SUFFIX)

    def load(self, names: list[str] | None) -> Tensors:
        wanted = self.names if names is None else names
        return {name: np.load(self.file(name)) for name in wanted}

    def map(self, name: str) -> Tensor:
        try:
            return np.load(self.file(name), mmap_mode="r")
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise Skipped(f"too many files to map at once: {error.strerror}") from None
            raise

    def views(self) -> Tensors:
        return {name: self.map(name) for name in self.names}

    def rows(self, names: list[str], start: int, end: int) -> list[Tensor]:
        return [self.mapping(name)[start:end] for name in names]
