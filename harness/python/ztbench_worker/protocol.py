"""The protocol's messages. Fields that this worker does not know are ignored."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from types import EllipsisType
from typing import Any, Self

VERSION = 3
DEFAULT_CHUNK_BYTES = 1 << 20

Message = dict[str, Any]
# What goes between the brackets to take a part of a tensor.
Index = tuple[slice, ...] | EllipsisType


class Unsupported(Exception):
    """The library cannot do this on any machine."""


class Skipped(Exception):
    """This machine lacks something."""


class Failed(Exception):
    """A failure whose message says all that the user needs."""


@dataclass(frozen=True)
class BlockRead:
    tensors: list[str]
    start: int
    end: int


@dataclass(frozen=True)
class Job:
    action: str
    contender: str
    path: Path
    # The files of the user's own model, if `path` is one.
    as_is: list[Path] | None
    manifest: Path
    scenario: str | None
    selection: list[str] | None
    slices: dict[str, Index]
    hold: bool
    batches: list[list[BlockRead]]
    workers: int
    chunk_bytes: int
    backend: str
    device: str
    strategy: str | None
    # For a remote model, the URL that each of those paths stands for. A `Path` would mangle it.
    urls: dict[Path, str] = field(default_factory=dict)
    # The type in which a read delivers floating-point tensors.
    cast: str | None = None

    def locate(self, file: Path) -> Path | str:
        """What a library that reads URLs is given."""
        return self.urls.get(file, file)

    @classmethod
    def parse(cls, request: Message) -> Self:
        as_is = request.get("as_is")
        files = [request["path"], *(as_is or [])]
        return cls(
            action=request["action"],
            contender=request["contender"],
            path=_path(request["path"]),
            as_is=None if as_is is None else [_path(file) for file in as_is],
            manifest=Path(request["manifest"]),
            scenario=request.get("scenario"),
            selection=request.get("selection"),
            slices={part["name"]: _index(part) for part in request.get("slices") or []},
            hold=request.get("hold", False),
            batches=[
                [BlockRead(read["tensors"], read["start"], read["end"]) for read in batch]
                for batch in request.get("batches") or []
            ],
            workers=request.get("workers") or 1,
            chunk_bytes=request.get("chunk_bytes") or DEFAULT_CHUNK_BYTES,
            backend=request.get("backend") or "numpy",
            device=request.get("device") or "cpu",
            strategy=request.get("strategy"),
            cast=request.get("cast"),
            urls={_path(file): file for file in files if _is_url(file)},
        )


def _is_url(file: str) -> bool:
    return re.match(r"[A-Za-z0-9]{2,}://", file) is not None


def _path(file: str) -> Path:
    """Absolute, which no library takes for a URL. Messages show its name, so it has no query."""
    return Path(file.partition("?")[0] if _is_url(file) else file).absolute()


def _index(part: Message) -> Index:
    if part.get("axis") is None:
        return ...
    return (*[slice(None)] * part["axis"], slice(part.get("start", 0), part.get("end", 0)))
