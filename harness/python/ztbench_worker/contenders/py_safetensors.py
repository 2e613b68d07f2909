"""safetensors. It copies into numpy arrays, but its torch tensors can be views of a mapping."""

import importlib
from typing import Any

import safetensors

from ..adapter import COPIED, Adapter
from ..backends import Backend, Tensor, Tensors
from ..protocol import Job, Unsupported


class Contender(Adapter):
    backends = ("numpy", "torch")
    stores_by_name = True

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        self.library = importlib.import_module(f"safetensors.{native.name}")
        # Both the `backend` argument and the bulk call came with 0.8.
        self.is_recent = hasattr(safetensors.safe_open, "get_tensors")
        self.options = {"backend": "pread"} if job.strategy == "pread" else {}
        if self.options and not self.is_recent:
            raise Unsupported("safetensors before 0.8 always maps the file")
        self.lazy = (native.name, native.device) == ("torch", "cpu") and not self.options

    def note(self, task: str) -> str | None:
        return COPIED if self.lazy and task in ("full_load", "selective") else None

    def write(self, tensors: Tensors) -> None:
        self.library.save_file(tensors, self.path)

    def open(self) -> None:
        safe_open: Any = safetensors.safe_open
        self.file = safe_open(
            self.path, self.native.name, device=self.native.device, **self.options
        )

    def load(self, names: list[str] | None) -> Tensors:
        tensors = self.views() if names is None else self.get(names)
        if self.lazy:
            return {name: self.native.copy(view) for name, view in tensors.items()}
        return tensors

    def views(self) -> Tensors:
        if self.is_recent:
            return dict(self.file.get_tensors())
        return self.get(self.file.keys())

    def get(self, names: list[str]) -> Tensors:
        return {name: self.file.get_tensor(name) for name in names}

    def rows(self, names: list[str], start: int, end: int) -> list[Tensor]:
        return [self.file.get_slice(name)[start:end] for name in names]
