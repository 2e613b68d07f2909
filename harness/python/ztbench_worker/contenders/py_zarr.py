"""zarr-python: an uncompressed Zarr 3 group, with one array for each tensor."""

from functools import cache
from typing import Any
from urllib.parse import unquote

import zarr

from ..adapter import Adapter
from ..arrays import Spooled
from ..backends import Tensor, Tensors
from ..folders import chunk_shape, entry_name, name_refusal


class Contender(Adapter):
    missing_dtypes = ("bf16",)

    def refusal(self, tensor: Spooled) -> str | None:
        return name_refusal(tensor.name) or super().refusal(tensor)

    def write(self, tensors: Tensors) -> None:
        group = zarr.create_group(self.path)
        for name, array in tensors.items():
            # Creating and then assigning is quicker than `create_array(data=...)`.
            stored = group.create_array(
                entry_name(name),
                shape=array.shape,
                dtype=array.dtype,
                chunks=chunk_shape(array, self.job.chunk_bytes),
                compressors=None,
                # Its manual advises this for dense data: it saves a scan of every chunk.
                config={"write_empty_chunks": True},
            )
            stored[...] = array

    def open(self) -> None:
        self.group = zarr.open_group(self.path, mode="r", zarr_format=3)
        self.array = cache(self.member)

    def member(self, name: str) -> Any:
        return self.group[entry_name(name)]

    def load(self, names: list[str] | None) -> Tensors:
        if names is None:
            # Listing reads the arrays' metadata concurrently.
            return {unquote(entry): array[...] for entry, array in self.group.arrays()}
        return {name: self.member(name)[...] for name in names}

    def rows(self, names: list[str], start: int, end: int) -> list[Tensor]:
        return [self.array(name)[start:end] for name in names]
