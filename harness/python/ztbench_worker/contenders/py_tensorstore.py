"""TensorStore's Zarr 3 driver, uncompressed. Requests are issued together, then awaited."""

import json
from functools import cache
from typing import Any

import tensorstore

from ..adapter import Names
from ..arrays import Spooled
from ..backends import Backend, Tensor, Tensors
from ..calls import Code
from ..folders import chunk_shape, name_refusal, tensor_names
from ..protocol import Index, Job
from .zarr_store import ZarrAdapter

GROUP = json.dumps({"zarr_format": 3, "node_type": "group"})


class Contender(ZarrAdapter):
    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        # The runner syncs, as for every contender, and nobody else writes to this store.
        self.settings = {"file_io_sync": False, "file_io_locking": {"mode": "non_atomic"}}
        self.unmaps = job.strategy == "memmap"
        if self.unmaps:
            self.settings["file_io_mode"] = {"mode": "memmap"}
        self.context = tensorstore.Context(self.settings)
        self.driver = "zarr3" if job.as_is is None or (self.path / "zarr.json").exists() else "zarr"

    def refusal(self, tensor: Spooled) -> str | None:
        return name_refusal(tensor.name)

    def code(self) -> Code:
        key = "''" if self.is_one_array else self.key_code()
        listing = "[unquote(k) for k in sorted(os.listdir($file)) if k != 'zarr.json']"
        if self.job.as_is is not None:
            mark = "zarr.json" if self.driver == "zarr3" else ".zarray"
            listing = (
                f"[os.path.relpath(d, $file) for d, _, held in os.walk($file) if {mark!r} in held "
                f"and 'shape' in json.load(open(f'{{d}}/{mark}'))]"
            )
        reads = "{k: r.result() for k, r in [(k, s.result()[i].read()) for k, i, s in [%s]]}"
        return Code(
            "import json, math, os, tensorstore as ts; from urllib.parse import quote, unquote; "
            f"context = ts.Context({self.settings!r}); "
            f"store = lambda k, **how: ts.open({{'driver': {self.driver!r}, 'kvstore': "
            f"{{'driver': 'file', 'path': os.path.join($file, {key}, '')}}}}, "
            "context=context, **how)",
            write="os.mkdir($file); f = open(f'{$file}/zarr.json', 'w'); "
            f"f.write({GROUP!r}); f.close(); "
            "stores = [store(k, create=True, dtype=v.dtype, shape=v.shape, "
            f"chunk_layout=ts.ChunkLayout(chunk_shape={self.chunks_code()})) "
            "for k, v in $tensors.items()]; [w.result() for w in [s.result().write(v, "
            "can_reference_source_data_indefinitely=True) "
            "for s, v in zip(stores, $tensors.values())]]",
            listing="['data']" if self.is_one_array else listing,
            chosen=reads % "(k, ..., store(k, read=True)) for k in $names",
            parts=reads % "(k, i, store(k, read=True)) for k, i in $parts",
        )

    def start_opening(self, name: str, **options: Any) -> Any:
        if self.job.as_is is not None and name == "data":
            self.is_one_array = not (self.path / name).is_dir()
        folder = self.path if self.is_one_array else f"{self.path}/{self.key(name)}"
        spec = {"driver": self.driver, "kvstore": {"driver": "file", "path": f"{folder}/"}}
        return tensorstore.open(spec, context=self.context, **options)

    def write(self, tensors: Tensors) -> None:
        # TensorStore has no groups. This makes the folder one for other readers.
        self.path.mkdir()
        (self.path / "zarr.json").write_text(GROUP)
        stores = [
            self.start_opening(
                name,
                create=True,
                dtype=array.dtype,
                shape=array.shape,
                chunk_layout=tensorstore.ChunkLayout(
                    chunk_shape=chunk_shape(array, self.job.chunk_bytes)
                ),
            )
            for name, array in tensors.items()
        ]
        writes = [
            store.result().write(array, can_reference_source_data_indefinitely=True)
            for store, array in zip(stores, tensors.values(), strict=True)
        ]
        for write in writes:
            write.result()

    def open(self) -> None:
        self.store = cache(lambda name: self.start_opening(name, read=True))

    def load(self, names: Names) -> Tensors:
        wanted = tensor_names(self.path) if names is None else names
        return self.load_parts(dict.fromkeys(wanted, ...))

    def rows(self, names: list[str], start: int, end: int) -> list[Tensor]:
        return self.read([(name, (slice(start, end),)) for name in names])

    def load_parts(self, parts: dict[str, Index]) -> Tensors:
        return dict(zip(parts, self.read(list(parts.items())), strict=True))

    def read(self, parts: list[tuple[str, Index]]) -> list[Tensor]:
        stores = [(self.store(name), index) for name, index in parts]
        reads = [store.result()[index].read() for store, index in stores]
        return [read.result() for read in reads]
