"""The contenders. Each has an entry in `table.py`, and a file of its name with a `Contender`."""

import importlib
import importlib.metadata
import platform
from dataclasses import asdict, replace
from functools import cache
from typing import TYPE_CHECKING

from .. import namesakes, own
from ..protocol import Job, Message, Skipped, Unsupported
from .table import BOTH, CHECKPOINT, OWNED, TABLE, TORCH, Entry

if TYPE_CHECKING:
    from ..adapter import Adapter

__all__ = [
    "TABLE",
    "adapter",
    "available",
    "checked",
    "describe",
    "describe_own",
    "enter",
    "no_views",
]


def describe(forks: bool) -> list[Message]:
    return [
        {
            "name": name,
            "library": f"Python {entry.library or entry.package}",
            "version": version(entry.package, entry.ours) or "",
            "format": entry.format,
            "encoding": entry.encoding,
            "loader": entry.loader,
            "role": "ours" if entry.ours else "rival",
            "reads": [entry.format, *entry.also_reads] if entry.reads else [],
            "usual_rank": entry.usual_rank,
            "real_types": entry.real_types,
            "url_schemes": entry.url_schemes if _has_url_support(entry) else [],
            "forks": forks,
            "scenarios": entry.scenarios,
            "extension": entry.extension,
            "file_of": entry.file_of,
            "chunked": entry.chunked,
            "casts": not entry.is_own,
            "has_backend": True,
            "own_backend": _own_backend(entry),
            "only_own_backend": entry.only_torch,
            "strategies": [asdict(strategy) for strategy in entry.strategies],
            "unavailable": _missing(entry),
        }
        for name, entry in TABLE.items()
    ]


def enter(functions: own.Own) -> None:
    """Makes the user's functions the only contender."""
    known = functions.reads or (functions.file_of and "safetensors")
    extension = next((it.extension for it in TABLE.values() if it.format == known), "bin")
    TABLE.clear()
    TABLE[functions.name] = Entry(
        "numpy",
        format=known or functions.name,
        extension=extension,
        loader=functions.name,
        is_own=True,
        scenarios=(*OWNED, "zero_copy"),
        backends=BOTH,
        views=BOTH,
        reads=bool(known),
        also_reads=() if functions.reads else ("*",),
        file_of=functions.file_of,
    )


def describe_own(forks: bool) -> list[Message]:
    functions = own.current()
    facts = {"library": functions.name, "version": own.version(functions.load)}
    return [described | facts for described in describe(forks)]


def available(name: str) -> Entry:
    entry = _entry(name)
    if reason := _missing(entry):
        raise Skipped(reason)
    return entry


def checked(job: Job) -> Job:
    """Refuses a job that the table rules out, and gives the others their real backend."""
    entry = _entry(job.contender)
    job = replace(job, backend=entry.backend_for(job.backend))
    if job.scenario == "checkpoint" and job.backend != "torch":
        raise Unsupported("`checkpoint` needs the torch backend")
    if job.action == "write":
        if entry.file_of:
            raise Unsupported(f"{job.contender} only reads the file of `{entry.file_of}`")
        if job.as_is is not None:
            raise ValueError("a model that is timed as it is cannot be written")
    else:
        if job.scenario == "zero_copy" and (reason := no_views(job)):
            raise Unsupported(reason)
        if job.scenario == "blocks" and job.device != "cpu":
            raise Unsupported("`blocks` runs on the CPU only")
        if job.scenario not in entry.scenarios:
            raise Unsupported(f"{entry.loader} cannot do `{job.scenario}`")
        if job.as_is is not None and not entry.reads:
            raise Unsupported(f"{entry.loader} reads only the files that it wrote")
    available(job.contender)
    return job


def no_views(job: Job) -> str | None:
    """Why this job cannot be given views of the file."""
    entry = TABLE[job.contender]
    if job.device != "cpu":
        return "a tensor on a GPU cannot be a view of a file"
    if job.backend not in entry.views:
        return f"{entry.package} always copies with the {job.backend} backend"
    return None


def adapter(name: str, scenario: str | None = None) -> "type[Adapter]":
    if TABLE[name].package == namesakes.NAME:
        namesakes.choose(TABLE[name].ours)
    module = "own_function" if TABLE[name].is_own else name
    if scenario == "checkpoint" and TABLE[name].scenarios != CHECKPOINT:
        module = f"checkpoint.{module}"
    kind: type[Adapter] = importlib.import_module(f"{__name__}.{module}").Contender
    return kind


def _entry(name: str) -> Entry:
    if name not in TABLE:
        raise Unsupported(f"this worker has no contender `{name}`")
    return TABLE[name]


def _own_backend(entry: Entry) -> str | None:
    if entry.prefers_torch and version("torch"):
        return "torch"
    return entry.backends[0] if len(entry.backends) == 1 else None


@cache
def version(package: str, ours: bool = False) -> str | None:
    if package == namesakes.NAME:
        found = namesakes.find(ours)
        return found.version if found else None
    if package == "pickle":
        return platform.python_version()
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _has_url_support(entry: Entry) -> bool:
    return entry.url_package is None or version(entry.url_package) is not None


def _missing(entry: Entry) -> str | None:
    needs_torch = entry.backends == TORCH
    for package in ("numpy", *["torch"] * needs_torch, entry.package):
        if version(package, entry.ours) is None:
            flag = " --torch" if needs_torch else ""
            name = (package == entry.package and entry.library) or package
            return f"{name} is not installed in this Python; see `ztbench peers install{flag}`"
    return None
