"""The user's function that loads, and perhaps the one that saves."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .. import dlpack, own
from ..adapter import LOADS_EVERYTHING, Adapter, Names
from ..arrays import EXTRA_NAMES, Array, Quantized, are_views
from ..backends import Backend, Tensors
from ..calls import Code
from ..protocol import Failed, Job, Unsupported

OWN = own.current()
LOAD = own.find(OWN.load)
SAVE = OWN.save and own.find(OWN.save)

# The types that numpy lacks cross as integers, so that nobody needs ml_dtypes.
TORCH_EXTRAS = {f"torch.{theirs}": ours for ours, theirs in EXTRA_NAMES.items()}


class Contender(Adapter):
    takes_shards = True
    chooses_mode = True
    notes: ClassVar = {"selective": LOADS_EVERYTHING}

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        self.arguments = [str(file) for file in self.files]
        # Held here so that freeing them is never timed.
        self.results: list[Any] = []
        self.arrays: dict[str, Array] = {}
        self.real_types: dict[str, Quantized] = {}
        self.torch_types: dict[Any, str | None] = {}

    @classmethod
    def files_of(cls, job: Job) -> list[Path]:
        """Shards are loaded one by one. Files of several kinds, as in a Zarr store, are not."""
        files = super().files_of(job)
        suffixes = {file.suffix for file in files}
        return files if len(suffixes) == 1 and "" not in suffixes else [job.path]

    @classmethod
    def in_own_terms(cls, job: Job) -> Job:
        """The backend is what a saver is given. A loader returns what it likes."""
        return replace(job, backend="numpy") if job.action == "read" else job

    def note(self, task: str) -> str | None:
        return LOADS_EVERYTHING if self.job.selection else None

    def code(self) -> Code:
        load, save = OWN.load, OWN.save
        target = save if save and self.job.action == "write" else load
        return Code(
            target.code().replace("$", "$$"),
            write=f"{target.function}($tensors, $file)",
            opened=f"{target.function}($file)",
            everything="f",
        )

    def write(self, tensors: Tensors) -> None:
        if not SAVE:
            raise Unsupported(f"{OWN.name} has no saver")
        own.call(OWN.save, SAVE, tensors, self.arguments[0])

    def load(self, names: Names) -> Tensors:
        target = OWN.load
        for file in self.arguments:
            self.results.append(result := own.call(target, LOAD, file))
            if not hasattr(result, "items"):
                raise Failed(f"{target} returned {_kind(result)}, not a mapping of names to arrays")
            # A lazy mapping, such as numpy's of an npz file, does its work here.
            own.call(f"the result of {target}", self.collect, result, "")
        return (
            self.arrays if names is None else {k: self.arrays[k] for k in names if k in self.arrays}
        )

    def views(self, names: Names) -> Tensors:
        return self.load(names)

    def collect(self, mapping: Mapping[Any, Any], prefix: str) -> None:
        """Nested mappings get the dotted names that our reader gives them."""
        torch = sys.modules.get("torch")
        for key, value in mapping.items():
            name = f"{prefix}{key}"
            if type(value) is np.ndarray and value.dtype.kind != "O":
                self.arrays[name] = value
            elif torch and isinstance(value, torch.Tensor):
                self.arrays[name] = self.from_torch(name, value, torch)
            elif hasattr(value, "items"):
                self.collect(value, f"{name}.")
            elif (array := self.from_other(name, value)) is not None:
                self.arrays[name] = array
            # A user's checkpoint may hold other things beside its tensors.
            elif self.job.as_is is None:
                raise Failed(f"{OWN.load} gave {_kind(value)} for `{name}`, not an array")

    def from_torch(self, name: str, tensor: Any, torch: Any) -> Array:
        if not tensor.is_cpu:
            raise Failed(f"`{name}` is on {tensor.device}, and a loader has to deliver to the CPU")
        if (dtype := tensor.dtype) not in self.torch_types:
            self.torch_types[dtype] = TORCH_EXTRAS.get(str(dtype))
        if real := self.torch_types[dtype]:
            self.real_types[name] = Quantized(real, tuple(tensor.shape))
            tensor = tensor.detach().view(torch.int16 if real == "bf16" else torch.int8)
        array: Array = tensor.numpy(force=True)
        return array

    def from_other(self, name: str, value: Any) -> Array | None:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            array, real = dlpack.to_numpy(value)
            if real:
                self.real_types[name] = Quantized(real, array.shape)
            return array
        if hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind != "O":
            return array
        return None

    def quantized(self) -> dict[str, Quantized]:
        return self.real_types

    def loaded_instead(self) -> bool:
        own.check_origin()
        is_owned = not are_views(self.arrays.values())
        if is_owned and self.job.scenario == "zero_copy":
            raise Unsupported(f"{OWN.load} gives no views")
        return is_owned


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"
