"""h5py, with contiguous datasets and the newest file layout, which its manual calls quicker."""

from functools import cache

import h5py

from ..adapter import Adapter
from ..arrays import Spooled
from ..backends import Tensor, Tensors


class Contender(Adapter):
    missing_dtypes = ("bf16",)
    lists_by_name = True

    def refusal(self, tensor: Spooled) -> str | None:
        if {"", "."} & set(tensor.name.split("/")):
            return "its name is not a path in an HDF5 file"
        return super().refusal(tensor)

    def write(self, tensors: Tensors) -> None:
        with h5py.File(self.path, "w", libver="latest") as file:
            for name, array in tensors.items():
                file.create_dataset(name, data=array)

    def open(self) -> None:
        self.file = h5py.File(self.path, "r")
        self.dataset = cache(self.file.__getitem__)

    def load(self, names: list[str] | None) -> Tensors:
        wanted = self.written_order if names is None else names
        return {name: self.file[name][...] for name in wanted}

    def rows(self, names: list[str], start: int, end: int) -> list[Tensor]:
        return [self.dataset(name)[start:end] for name in names]
