"""The table of contenders. Each has a file of its name here, with a class `Contender`."""

import importlib
import importlib.metadata
import platform
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..protocol import Job, Message, Skipped, Unsupported

if TYPE_CHECKING:
    from ..adapter import Adapter


@dataclass(frozen=True)
class Entry:
    package: str
    extension: str
    # The backends with which it gives views of the file.
    views: tuple[str, ...] = ()
    rows: bool = False
    chunked: bool = False
    # Ways to read, for the runner to choose the quickest of, and the scenarios where they differ.
    strategies: tuple[str, ...] = ()
    strategies_in: tuple[str, ...] = ("full_load", "fastest", "selective")

    def scenarios(self) -> list[str]:
        names = ["full_load", "fastest", "selective"]
        return names + ["zero_copy"] * bool(self.views) + ["blocks"] * self.rows


BOTH = ("numpy", "torch")
TABLE = {
    "py_safetensors": Entry(
        "safetensors", "safetensors", views=("torch",), rows=True, strategies=("mmap", "pread")
    ),
    "py_pickle": Entry("pickle", "pkl"),
    "py_h5py": Entry("h5py", "h5", rows=True),
    "py_gguf": Entry("gguf", "gguf", views=BOTH, rows=True),
    "py_npz": Entry("numpy", "npz"),
    "py_npy": Entry(
        "numpy",
        "npy",
        views=BOTH,
        rows=True,
        strategies=("mmap", "read"),
        strategies_in=("fastest",),
    ),
    "py_onnx": Entry("onnx", "onnx"),
    "py_torch": Entry(
        "torch",
        "pt",
        views=BOTH,
        rows=True,
        strategies=("read", "mmap"),
        strategies_in=("full_load",),
    ),
    "py_ztensor": Entry("ztensor", "zt", views=BOTH, rows=True),
    "py_zarr": Entry("zarr", "zarr", rows=True, chunked=True),
    "py_tensorstore": Entry(
        "tensorstore",
        "zarr",
        rows=True,
        chunked=True,
        strategies=("default", "memmap"),
        strategies_in=("full_load", "fastest", "selective", "blocks"),
    ),
}


def describe() -> list[Message]:
    return [
        {
            "name": name,
            "library": f"Python {entry.package}",
            "version": _version(entry.package) or "",
            "scenarios": entry.scenarios(),
            "extension": entry.extension,
            "chunked": entry.chunked,
            "has_backend": True,
            "strategies": [{"name": way, "tasks": entry.strategies_in} for way in entry.strategies],
            "unavailable": _missing(entry),
        }
        for name, entry in TABLE.items()
    ]


def check(job: Job) -> None:
    """Refuses a job that the table rules out."""
    entry = TABLE.get(job.contender)
    if entry is None:
        raise Unsupported(f"this worker has no contender `{job.contender}`")
    if job.action == "read":
        if job.scenario == "zero_copy" and (reason := no_views(job)):
            raise Unsupported(reason)
        if job.scenario == "blocks" and job.device != "cpu":
            raise Unsupported("`blocks` runs on the CPU only")
        if job.scenario not in entry.scenarios():
            raise Unsupported(f"{entry.package} cannot do `{job.scenario}`")
    if reason := _missing(entry):
        raise Skipped(reason)


def no_views(job: Job) -> str | None:
    """Why this job cannot be given views of the file."""
    entry = TABLE[job.contender]
    if job.device != "cpu":
        return "a tensor on a GPU cannot be a view of a file"
    if job.backend not in entry.views:
        return f"{entry.package} always copies with the {job.backend} backend"
    return None


def adapter(name: str) -> "type[Adapter]":
    kind: type[Adapter] = importlib.import_module(f"{__name__}.{name}").Contender
    return kind


def _version(package: str) -> str | None:
    if package == "pickle":
        return platform.python_version()
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _missing(entry: Entry) -> str | None:
    for package in ("numpy", entry.package):
        if _version(package) is None:
            flag = " --torch" if package == "torch" else ""
            return f"{package} is not installed in this Python; see `ztbench peers install{flag}`"
    return None
