"""torch.distributed.checkpoint, for a training state, with `save` or with `async_save`."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp

from ...adapter import Names
from ...backends import Tensors
from ...calls import Code
from ...nesting import flatten
from ...training import State, StateAdapter, Wait, resumed
from .. import py_dcp

STAGER_CODE = "dcp.staging.DefaultStager(dcp.staging.StagingOptions(False, False, False, False))"


class Contender(StateAdapter, py_dcp.Contender):
    @cached_property
    def stager(self) -> Any:
        """One that outlives a save copies the next into the same memory."""
        if self.job.strategy != "kept stager":
            return None
        return dcp.staging.DefaultStager(dcp.staging.StagingOptions(False, False, False, False))

    def code(self) -> Code:
        code = super().code()
        if not self.in_background:
            return code
        stager = f"async_stager={STAGER_CODE}, " if self.stager else ""
        write = code.write.replace("dcp.save", "dcp.async_save")
        return replace(
            code, write=write.replace("no_dist=True)", f"{stager}no_dist=True).result()")
        )

    def save(self, state: State, path: Path) -> Wait | None:
        writer = dcp.FileSystemWriter(path, sync_files=False, thread_count=os.cpu_count() or 1)
        if not self.in_background:
            dcp.save(state, storage_writer=writer, no_dist=True)
            return None
        stager = {"async_stager": self.stager} if self.stager else {}
        wait: Wait = dcp.async_save(state, storage_writer=writer, no_dist=True, **stager).result
        return wait

    def load(self, names: Names) -> Tensors:
        self.loaded = {
            name: torch.empty(it.size, dtype=it.properties.dtype, device=self.native.device)
            if hasattr(it, "size")
            else None
            for name, it in self.stored.items()
        }
        dcp.load(self.loaded, storage_reader=self.reader, no_dist=True)
        return flatten(resumed(self.loaded), torch.Tensor)
