"""Our own Python package, at its defaults, except that the runner does the syncing."""

import importlib
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import ztensor

from ..adapter import Adapter, Names
from ..arrays import NUMPY_NAMES, Dataset, Quantized
from ..backends import Backend, Tensor, Tensors
from ..calls import Code
from ..protocol import Index, Job, Unsupported


class Contender(Adapter):
    backend_package = "ztensor"
    casts = True
    # What `write` writes, whatever the file is called.
    format: ClassVar = "zt"

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        self.library = importlib.import_module(f"ztensor.{native.name}")
        self.options = {} if native.device == "cpu" else {"device": native.device}
        if job.cast:
            self.options["dtype"] = NUMPY_NAMES[job.cast]
        self.is_whole = job.selection is None and job.scenario not in ("blocks", "tensor_parallel")
        self.copies = False
        self.model = job.locate(self.path)

    @classmethod
    def files_of(cls, job: Job) -> list[Path]:
        return [job.path]

    @classmethod
    def in_own_terms(cls, job: Job) -> Job:
        """A slice of quantized blocks counts bytes, and the package counts values."""
        slices = dict(job.slices)
        for tensor in Dataset(job.manifest).tensors if slices else []:
            index = slices.get(tensor.name)
            if tensor.quantized and isinstance(index, tuple) and len(index) == len(tensor.shape):
                values, size = tensor.quantized.shape[-1], tensor.shape[-1]
                bounds = [divmod(at * values, size) for at in (index[-1].start, index[-1].stop)]
                if any(remainder for _, remainder in bounds):
                    raise Unsupported(f"tensor `{tensor.name}` would be cut within a block")
                slices[tensor.name] = (*index[:-1], slice(bounds[0][0], bounds[1][0]))
        return replace(job, slices=slices)

    def code(self) -> Code:
        name = self.native.name
        options = {**self.options, **({} if self.copies else {"copy": False})}
        arguments = "".join(f", {key}={value!r}" for key, value in options.items())
        whole = f"ztensor.{name}.load_file($file{arguments})"
        return Code(
            f"import ztensor.{name}",
            write=f"ztensor.{name}.save_file($tensors, $file, format={self.format!r}, sync=False)",
            opened=whole if self.is_whole else f"ztensor.safe_open($file, {name!r}{arguments})",
            everything="f" if self.is_whole else "f.get_tensors()",
            chosen="f.get_tensors($names)",
            parts="f.get_slices(dict($parts))",
        )

    def write(self, tensors: Tensors) -> None:
        self.library.save_file(tensors, self.path, format=self.format, sync=False)

    def open(self) -> None:
        if self.job.scenario == "blocks":
            self.file = self.opened(copy=False)

    def opened(self, copy: bool) -> Any:
        self.copies = copy
        return ztensor.safe_open(self.model, self.native.name, copy=copy, **self.options)

    def read(self, names: Names, copy: bool) -> Tensors:
        if names is not None:
            return dict(self.opened(copy).get_tensors(names))
        self.copies = copy
        tensors: Tensors = self.library.load_file(self.model, copy=copy, **self.options)
        return tensors

    def load(self, names: Names) -> Tensors:
        return self.read(names, copy=True)

    def views(self, names: Names) -> Tensors:
        return self.read(names, copy=False)

    def rows(self, names: list[str], start: int, end: int) -> list[Tensor]:
        return list(self.file.get_slices(dict.fromkeys(names, slice(start, end))).values())

    def load_parts(self, parts: dict[str, Index]) -> Tensors:
        return dict(self.opened(copy=True).get_slices(parts))

    @cached_property
    def described(self) -> list[Any]:
        reader = ztensor.open(self.model)
        return list(reader.metadata(self.job.selection or reader.keys()))

    def loaded_instead(self) -> bool:
        """Up to a hundredth of the bytes may be loaded, as a few odd scalars are."""
        sizes = {True: 0, False: 0}
        for tensor in self.described:
            sizes[tensor.viewable] += sum(part["length"] for part in tensor.components.values())
        return sizes[False] > sizes[True] // 100

    def traffic(self) -> dict[str, int]:
        requests, fetched = ztensor.traffic()
        return {"requests": requests, "fetched_bytes": fetched}

    def quantized(self) -> dict[str, Quantized]:
        blocks = [it for it in self.described if it.format.startswith("gguf.")]
        return {it.name: Quantized(it.format, tuple(it.shape)) for it in blocks}
