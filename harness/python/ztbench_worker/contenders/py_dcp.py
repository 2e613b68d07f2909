"""torch.distributed.checkpoint, in one process. It fills tensors that the caller has made."""

import os
import warnings
from pathlib import Path
from typing import Any, ClassVar

import torch
import torch.distributed.checkpoint as dcp

from .. import unpickling
from ..adapter import Adapter, Names
from ..backends import Backend, Tensors
from ..calls import Code
from ..protocol import Job, Unsupported

INDEX = ".metadata"
# All that an index is made of.
ALLOWED = {
    *(
        f"{dcp.metadata.__name__}.{name}"
        for name in (
            "BytesStorageMetadata",
            "ChunkStorageMetadata",
            "Metadata",
            "MetadataIndex",
            "StorageMeta",
            "TensorProperties",
            "TensorStorageMetadata",
            "_MEM_FORMAT_ENCODING",
        )
    ),
    *(str(value) for value in vars(torch).values() if isinstance(value, torch.dtype)),
    "pathlib.PosixPath",
    "pathlib._local.PosixPath",
    "torch.Size",
    "torch.distributed.checkpoint.filesystem._StorageInfo",
    "torch.serialization._get_layout",
}


class Reader(dcp.FileSystemReader):  # type: ignore[misc]
    def read_metadata(self, *_: Any, **__: Any) -> Any:
        """The library's own would run whatever code the index names."""
        return unpickling.load(self.path / INDEX, ALLOWED)


class Contender(Adapter):
    holds_other_data = True
    notes: ClassVar = {"write": "saved without CRC-32"}

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        torch.serialization.set_crc32_options(False)
        warnings.filterwarnings("ignore", "torch.distributed is disabled, unavailable")

    @classmethod
    def files_of(cls, job: Job) -> list[Path]:
        if job.as_is is None:
            return [job.path]
        folders = [file.parent for file in job.as_is if file.name == INDEX]
        if not folders:
            raise Unsupported(f"{job.path.name} is no distributed checkpoint with one `{INDEX}`")
        return folders[:1]

    def code(self) -> Code:
        return Code(
            "import os, torch, torch.distributed.checkpoint as dcp",
            write="torch.serialization.set_crc32_options(False); dcp.save($tensors, storage_writer="
            "dcp.FileSystemWriter($file, sync_files=False, thread_count=os.cpu_count()), "
            "no_dist=True)",
            opened="dcp.FileSystemReader($file)",
            before="m = f.read_metadata().state_dict_metadata",
            listing="[k for k in m if hasattr(m[k], 'size')]",
            chosen="{k: torch.empty(m[k].size, dtype=m[k].properties.dtype, "
            f"device={self.native.device!r}) for k in $names}}",
            after="dcp.load(tensors, storage_reader=f, no_dist=True)",
        )

    def write(self, tensors: Tensors) -> None:
        writer = dcp.FileSystemWriter(self.path, sync_files=False, thread_count=os.cpu_count() or 1)
        dcp.save(tensors, storage_writer=writer, no_dist=True)

    def open(self) -> None:
        self.reader = Reader(self.path)
        self.stored = self.reader.read_metadata().state_dict_metadata

    def load(self, names: Names) -> Tensors:
        tensors = {
            name: torch.empty(
                self.stored[name].size,
                dtype=self.stored[name].properties.dtype,
                device=self.native.device,
            )
            for name in names or self.stored
        }
        dcp.load(tensors, storage_reader=self.reader, no_dist=True)
        return tensors
