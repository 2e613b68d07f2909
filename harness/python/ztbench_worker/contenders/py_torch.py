"""torch.save and torch.load."""

import pickle
import re
import zipfile
from collections.abc import Iterable
from functools import cached_property

import torch

from ..adapter import COPIED, OWNING, Adapter, Names, pick
from ..backends import Backend, Tensor, Tensors
from ..calls import Code
from ..nesting import flatten, is_flat
from ..protocol import Index, Job, Unsupported


class Contender(Adapter):
    nested = False

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        if any(file.suffix == ".distcp" for file in self.files) or self.path.name == ".metadata":
            raise Unsupported("torch.load cannot read a distributed checkpoint")
        self.maps = job.scenario != "full_load" or job.strategy == "mmap" or bool(job.selection)
        # The documented way to save faster, since 2.6. Our own default has no checksum either.
        self.skips_crc = hasattr(torch.serialization, "set_crc32_options")
        if self.skips_crc:
            torch.serialization.set_crc32_options(False)

    def note(self, task: str) -> str | None:
        if task == "write":
            return "saved without CRC-32" if self.skips_crc else None
        return COPIED if self.maps and task in OWNING else None

    def code(self) -> Code:
        unchecked = "torch.serialization.set_crc32_options(False); " if self.skips_crc else ""
        how = "'cpu', mmap=True" if self.maps else repr(self.native.device)
        return Code(
            "import torch",
            write=f"{unchecked}torch.save($tensors, $file)",
            opened=f"torch.load($file, {how}, weights_only=True)",
            lazy=self.maps,
            nested=self.nested,
            everything="f",
        )

    def write(self, tensors: Tensors) -> None:
        torch.save(tensors, self.path)

    def open(self) -> None:
        if self.maps:
            self.everything = self.read("cpu", mmap=True)

    @cached_property
    def everything(self) -> Tensors:
        return self.read(self.native.device, mmap=False)

    def read(self, device: str, mmap: bool) -> Tensors:
        try:
            self.loaded = torch.load(self.path, device, weights_only=True, mmap=mmap)
        except (RuntimeError, pickle.UnpicklingError) as error:
            # torch's own messages bury the cause in advice to turn `weights_only` off.
            if not zipfile.is_zipfile(self.path):
                raise Unsupported(
                    f"{self.path.name} is no zip archive, and torch cannot load its older layout safely"
                ) from error
            if named := re.search(r"GLOBAL (\S+)", str(error)):
                raise Unsupported(f"loading {self.path.name} would run `{named[1]}`") from error
            if cause := re.search(r"WeightsUnpickler error:\s*(.+)", str(error)):
                raise Unsupported(f"`weights_only` refuses {self.path.name}: {cause[1]}") from error
            raise
        self.nested = not is_flat(self.loaded, torch.Tensor)
        return flatten(self.loaded, torch.Tensor) if self.nested else self.loaded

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
