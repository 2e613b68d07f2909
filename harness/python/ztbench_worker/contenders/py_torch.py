"""torch.save and torch.load."""

import zipfile
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import torch

from ..adapter import COPIED, LOADS_EVERYTHING, OWNING, Adapter, Names, pick
from ..backends import Backend, Tensor, Tensors
from ..calls import Code
from ..nesting import flatten, is_flat
from ..protocol import Index, Job


class Contender(Adapter):
    nested = False

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        self.maps = job.scenario != "full_load" or job.strategy == "mmap" or bool(job.selection)
        # The documented way to save faster, since 2.6. Our own default has no checksum either.
        self.skips_crc = hasattr(torch.serialization, "set_crc32_options")
        if self.skips_crc:
            torch.serialization.set_crc32_options(False)

    def note(self, task: str) -> str | None:
        if task == "write":
            return "saved without CRC-32" if self.skips_crc else None
        if self.maps:
            return COPIED if task in OWNING else None
        return LOADS_EVERYTHING if task in ("selective", "tensor_parallel") else None

    def code(self) -> Code:
        unchecked = "torch.serialization.set_crc32_options(False); " if self.skips_crc else ""
        how = "'cpu', mmap=True" if self.maps else repr(self.native.device)
        return Code(
            "import torch",
            write=f"{unchecked}torch.save($tensors, $file)",
            opened=f"torch.load($file, {how}, weights_only=True)",
            lazy=self.maps or self.job.scenario == "tensor_parallel",
            nested=self.nested,
            everything="f",
        )

    def write(self, tensors: Tensors) -> None:
        torch.save(tensors, self.path)

    def open(self) -> None:
        if not self.maps:
            return
        try:
            self.everything = self.named(torch.load(self.path, "cpu", weights_only=True, mmap=True))
        except RuntimeError:
            if zipfile.is_zipfile(self.path):
                raise
            # The layout from before torch 1.6 can only be read.
            self.maps = self.has_views = False

    @cached_property
    def everything(self) -> Tensors:
        return self.named(torch.load(self.path, self.native.device, weights_only=True))

    def named(self, loaded: Any) -> Tensors:
        self.loaded = loaded
        self.nested = not is_flat(loaded, torch.Tensor)
        return flatten(loaded, torch.Tensor) if self.nested else loaded

    def names(self) -> Iterable[str]:
        return self.everything

    def load(self, names: Names) -> Tensors:
        tensors = self.views(names)
        return {name: self.own(view) for name, view in tensors.items()} if self.maps else tensors

    def views(self, names: Names) -> Tensors:
        return pick(self.everything, names)

    def part(self, name: str, index: Index) -> Tensor:
        return self.everything[name][index]

    def own(self, part: Tensor) -> Tensor:
        return self.native.copy(part)
