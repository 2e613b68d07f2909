"""A folder with one .npy file for each tensor. A user's own file holds one, named `data`."""

import errno
from functools import cache
from pathlib import Path

import numpy as np

from ..adapter import Adapter, Names
from ..arrays import Spooled
from ..backends import Tensor, Tensors
from ..calls import Code
from ..folders import entry_name, name_refusal, tensor_names
from ..protocol import Index, Skipped, Unsupported

SUFFIX = ".npy"


class Contender(Adapter):
    missing_dtypes = ("bf16",)
    takes_shards = True
    maps = False

    def refusal(self, tensor: Spooled) -> str | None:
        return name_refusal(tensor.name, SUFFIX) or super().refusal(tensor)

    def code(self) -> Code:
        mode = ", mmap_mode='r'" if self.maps else ""
        if self.job.as_is is not None:
            opened = f"{{'data': numpy.load($file{mode})}}"
            return Code("import numpy", opened=opened, lazy=self.maps, everything="f")
        file = "f'{$file}/{quote(k, safe=str())}.npy'"
        return Code(
            "import numpy, os; from urllib.parse import quote, unquote",
            write=f"os.mkdir($file); [numpy.save({file}, v) for k, v in $tensors.items()]",
            lazy=self.maps,
            everything=f"{{unquote(k[:-4]): numpy.load(f'{{$file}}/{{k}}'{mode}) "
            "for k in sorted(os.listdir($file))}",
            chosen=f"{{k: numpy.load({file}{mode}) for k in $names}}",
            parts=f"{{k: numpy.load({file}{mode})[i] for k, i in $parts}}",
        )

    def file(self, name: str) -> str | Path:
        return f"{self.path}/{entry_name(name)}{SUFFIX}" if self.job.as_is is None else self.path

    def write(self, tensors: Tensors) -> None:
        self.path.mkdir()
        for name, array in tensors.items():
            np.save(self.file(name), array)

    def open(self) -> None:
        if len(self.files) > 1:
            raise Unsupported("numpy has no models of several .npy files")
        self.mapping = cache(self.map)

    def wanted(self, names: Names) -> list[str]:
        if names is not None:
            return names
        return tensor_names(self.path, SUFFIX) if self.job.as_is is None else ["data"]

    def load(self, names: Names) -> Tensors:
        return {name: np.load(self.file(name)) for name in self.wanted(names)}

    def map(self, name: str) -> Tensor:
        self.maps = True
        try:
            return np.load(self.file(name), mmap_mode="r")
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise Skipped(f"too many files to map at once: {error.strerror}") from None
            raise

    def views(self, names: Names) -> Tensors:
        return {name: self.map(name) for name in self.wanted(names)}

    def part(self, name: str, index: Index) -> Tensor:
        return self.mapping(name)[index]

    def own(self, part: Tensor) -> Tensor:
        return self.native.copy(part)
