"""torch.save and torch.load."""

import torch

from ..adapter import COPIED, MappedAdapter
from ..backends import Backend, Tensors
from ..protocol import Job


class Contender(MappedAdapter):
    backends = ("torch",)

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        self.maps = job.scenario != "full_load" or job.strategy == "mmap"
        # The documented way to save faster, since 2.6. Our own default has no checksum either.
        self.skips_crc = hasattr(torch.serialization, "set_crc32_options")
        if self.skips_crc:
            torch.serialization.set_crc32_options(False)

    def note(self, task: str) -> str | None:
        if task == "write":
            return "saved without CRC-32" if self.skips_crc else None
        return COPIED if self.maps and task in self.notes else None

    def write(self, tensors: Tensors) -> None:
        torch.save(tensors, self.path)

    def open(self) -> None:
        if self.maps:
            self.mapped = torch.load(self.path, "cpu", weights_only=True, mmap=True)

    def load(self, names: list[str] | None) -> Tensors:
        if self.maps:
            return super().load(names)
        return dict(torch.load(self.path, self.native.device, weights_only=True))
