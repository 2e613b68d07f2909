"""The protocol's messages. Fields that this worker does not know are ignored."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

VERSION = 1
DEFAULT_CHUNK_BYTES = 1 << 20

Message = dict[str, Any]


class Unsupported(Exception):
    """The library cannot do this on any machine."""


class Skipped(Exception):
    """This machine lacks something."""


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
    manifest: Path
    scenario: str | None
    selection: list[str] | None
    batches: list[list[BlockRead]]
    workers: int
    chunk_bytes: int
    backend: str
    device: str
    strategy: str | None

    @classmethod
    def parse(cls, request: Message) -> Self:
        return cls(
            action=request["action"],
            contender=request["contender"],
            path=Path(request["path"]),
            manifest=Path(request["manifest"]),
            scenario=request.get("scenario"),
            selection=request.get("selection"),
            batches=[
                [BlockRead(read["tensors"], read["start"], read["end"]) for read in batch]
                for batch in request.get("batches") or []
            ],
            workers=request.get("workers") or 1,
            chunk_bytes=request.get("chunk_bytes") or DEFAULT_CHUNK_BYTES,
            backend=request.get("backend") or "numpy",
            device=request.get("device") or "cpu",
            strategy=request.get("strategy"),
        )
