"""TensorStore's Zarr 3 driver, uncompressed. Requests are issued together, then awaited."""

import json
from functools import cache
from typing import Any

import tensorstore

from ..adapter import Adapter
from ..arrays import Spooled
from ..backends import Backend, Tensor, Tensors
from ..folders import chunk_shape, entry_name, name_refusal, tensor_names
from ..protocol import Job


class Contender(Adapter):
    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        # The runner syncs, as for every contender, and nobody else writes to this store.
        settings = {"file_io_sync": False, "file_io_locking": {"mode": "non_atomic"}}
        if job.strategy == "memmap":
            settings["file_io_mode"] = {"mode": "memmap"}
        self.context = tensorstore.Context(settings)

    def refusal(self, tensor: Spooled) -> str | None:
        return name_refusal(tensor.name)

    def start_opening(self, name: str, **options: Any) -> Any:
        kvstore = {"driver": "file", "path": f"{self.path}/{entry_name(name)}/"}
        spec = {"driver": "zarr3", "kvstore": kvstore}
        return tensorstore.open(spec, context=self.context, **options)

    def write(self, tensors: Tensors) -> None:
        # TensorStore has no groups. This makes the folder one for other readers.
        self.path.mkdir()
        (self.path / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group"}))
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
        self.store = cache(self.start_opening)

    def load(self, names: list[str] | None) -> Tensors:
        wanted = tensor_names(self.path) if names is None else names
        stores = [self.store(name) for name in wanted]
        reads = [store.result().read() for store in stores]
        return {name: read.result() for name, read in zip(wanted, reads, strict=True)}

    def rows(self, names: list[str], start: int, end: int) -> list[Tensor]:
        stores = [self.store(name) for name in names]
        reads = [store.result()[start:end].read() for store in stores]
        return [read.result() for read in reads]
