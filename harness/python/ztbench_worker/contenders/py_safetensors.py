"""safetensors. It copies into numpy arrays, but its torch tensors can be views of a mapping."""

import importlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import safetensors

from ..adapter import COPIED, OWNING, Adapter, Names
from ..arrays import ML_DTYPES
from ..backends import Backend, Tensor, Tensors
from ..calls import Code
from ..protocol import Index, Job, Unsupported

# The library looks for the 8-bit floats in numpy itself, which has none.
vars(np).update({name: kind for name, kind in ML_DTYPES.items() if name.startswith("float8")})
FLOAT8_CODE = (
    "import ml_dtypes, numpy; "
    "vars(numpy).update({k: v for k, v in vars(ml_dtypes).items() if k.startswith('float8')})"
)


class Contender(Adapter):
    stores_by_name = True
    backend_package = "safetensors"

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
        return COPIED if self.lazy and task in OWNING else None

    def code(self) -> Code:
        name, device = self.native.name, self.native.device
        options = {**self.options, **({} if device == "cpu" else {"device": device})}
        arguments = "".join(f", {key}={value!r}" for key, value in options.items())
        return Code(
            f"import safetensors.{name}",
            float8_setup=FLOAT8_CODE if name == "numpy" else "",
            write=f"safetensors.{name}.save_file($tensors, $file)",
            opened=f"safetensors.safe_open($file, {name!r}{arguments})",
            lazy=self.lazy,
            listing="f.keys()",
            everything="f.get_tensors()" if self.is_recent else None,
            chosen="{k: f.get_tensor(k) for k in $names}",
            parts="{k: f.get_tensor(k) if i is ... else f.get_slice(k)[i] for k, i in $parts}",
        )

    def write(self, tensors: Tensors) -> None:
        self.library.save_file(tensors, self.path)

    def open(self) -> None:
        safe_open: Any = safetensors.safe_open
        self.file = safe_open(
            self.path, self.native.name, device=self.native.device, **self.options
        )

    def names(self) -> Iterable[str]:
        return list(self.file.keys())

    def load(self, names: Names) -> Tensors:
        return {name: self.own(tensor) for name, tensor in self.views(names).items()}

    def views(self, names: Names) -> Tensors:
        if names is None and self.is_recent:
            return dict(self.file.get_tensors())
        return {name: self.file.get_tensor(name) for name in names or self.names()}

    def part(self, name: str, index: Index) -> Tensor:
        return self.file.get_tensor(name) if index is ... else self.file.get_slice(name)[index]

    def own(self, part: Tensor) -> Tensor:
        return self.native.copy(part) if self.lazy else part
