"""zarr-python: an uncompressed Zarr 3 group, with one array for each tensor."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote

import numpy as np
import zarr

from ..adapter import Names
from ..arrays import Spooled
from ..backends import Tensor, Tensors
from ..calls import Code
from ..folders import chunk_shape, entry_name, name_refusal
from ..protocol import Index
from .zarr_store import ZarrAdapter


class Contender(ZarrAdapter):
    missing_dtypes = ("bf16",)

    def refusal(self, tensor: Spooled) -> str | None:
        return name_refusal(tensor.name) or super().refusal(tensor)

    def code(self) -> Code:
        pool = "dict(ThreadPoolExecutor().map"
        arrays = "[x for x in f.members(None) if isinstance(x[1], zarr.Array)]"
        key, name = self.key_code(), "unquote(x[0])" if self.job.as_is is None else "x[0]"
        opened = "zarr.open(pathlib.Path($file), mode='r')"
        if self.is_one_array:
            opened, arrays = f"{{'data': {opened}}}", "f.items()"
        return Code(
            "import math, pathlib, zarr; from concurrent.futures import ThreadPoolExecutor; "
            "from urllib.parse import quote, unquote",
            write=f"g = zarr.create_group(pathlib.Path($file)); "
            f"[g.create_array({key}, shape=v.shape, "
            f"dtype=v.dtype, chunks={self.chunks_code()}, compressors=None, "
            "config={'write_empty_chunks': True}).__setitem__(..., v) "
            "for k, v in $tensors.items()]",
            opened=opened,
            everything=f"{pool}(lambda x: ({name}, x[1][...]), {arrays}))",
            chosen=f"{pool}(lambda k: (k, f[{key}][...]), $names))",
            parts=f"{pool}(lambda k, i: (k, f[{key}][i]), *zip(*$parts)))",
        )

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
        if self.job.as_is is None:
            self.root: Any = zarr.open_group(self.path, mode="r", zarr_format=3)
        else:
            self.root = zarr.open(self.path, mode="r")
        self.is_one_array = isinstance(self.root, zarr.Array)
        self.arrays: dict[str, Any] = {}

    def array(self, name: str) -> Any:
        if name not in self.arrays:
            self.arrays[name] = self.root if self.is_one_array else self.root[self.key(name)]
        return self.arrays[name]

    def load(self, names: Names) -> Tensors:
        if names is None:
            # Listing reads the arrays' metadata concurrently.
            self.arrays = {unquote(entry): array for entry, array in self.root.arrays()}
        return self.load_parts(dict.fromkeys(self.arrays if names is None else names, ...))

    def part(self, name: str, index: Index) -> Tensor:
        return np.asarray(self.array(name)[index])

    def load_parts(self, parts: dict[str, Index]) -> Tensors:
        # One call overlaps only the chunks of its own array.
        with ThreadPoolExecutor() as pool:
            return dict(zip(parts, pool.map(self.part, parts, parts.values()), strict=True))
