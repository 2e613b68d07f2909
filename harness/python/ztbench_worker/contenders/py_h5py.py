"""h5py, with contiguous datasets and the newest file layout, which its manual calls quicker."""

from collections.abc import Iterable
from functools import cache

import h5py

from ..adapter import Adapter, Names
from ..arrays import Spooled
from ..backends import Tensor, Tensors
from ..calls import Code
from ..protocol import Index


class Contender(Adapter):
    missing_dtypes = ("bf16",)
    lists_by_name = True

    def refusal(self, tensor: Spooled) -> str | None:
        if {"", "."} & set(tensor.name.split("/")):
            return "its name is not a path in an HDF5 file"
        return super().refusal(tensor)

    def code(self) -> Code:
        return Code(
            "import h5py",
            write="f = h5py.File($file, 'w', libver='latest'); "
            "[f.create_dataset(k, data=v) for k, v in $tensors.items()]; f.close()",
            opened="h5py.File($file, 'r')",
            listing="(lambda links: f.visit_links(links.append) or "
            "[k for k in links if isinstance(f.get(k), h5py.Dataset)])([])",
            chosen="{k: f[k][...] for k in $names}",
        )

    def write(self, tensors: Tensors) -> None:
        with h5py.File(self.path, "w", libver="latest") as file:
            for name, array in tensors.items():
                file.create_dataset(name, data=array)

    def open(self) -> None:
        self.file = h5py.File(self.path, "r")
        self.dataset = cache(self.file.__getitem__)

    def names(self) -> Iterable[str]:
        links: list[str] = []
        self.file.visit_links(links.append)
        return links

    def load(self, names: Names) -> Tensors:
        return {name: self.file[name][...] for name in names or []}

    def part(self, name: str, index: Index) -> Tensor:
        return self.dataset(name)[index]
