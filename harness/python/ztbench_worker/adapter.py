"""What a contender's file provides."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from .arrays import Spooled
from .backends import Backend, Tensor, Tensors
from .protocol import Job


class Adapter(ABC):
    """One library and one file. Every method but `__init__` and `refusal` is timed.

    The methods take and return tensors of `self.native`. Where the caller asked for the other
    kind, the conversion is timed too.
    """

    # The backends whose tensors the library handles itself.
    backends: ClassVar[tuple[str, ...]] = ("numpy",)
    missing_dtypes: ClassVar[tuple[str, ...]] = ()
    # It stores tensors as they come but lists them by name, so it is told `written_order`.
    lists_by_name: ClassVar[bool] = False
    # It stores tensors in the order of their names, so it gets a selection in that order.
    stores_by_name: ClassVar[bool] = False
    # Notes for the rows, by scenario or `write`.
    notes: ClassVar[dict[str, str]] = {}

    def __init__(self, job: Job, native: Backend) -> None:
        self.job = job
        self.path: Path = job.path
        self.native = native
        self.written_order: list[str] = []

    def refusal(self, tensor: Spooled) -> str | None:
        """Why the library cannot store this tensor."""
        if tensor.dtype in self.missing_dtypes:
            return f"the library cannot store {tensor.dtype}"
        return None

    def note(self, task: str) -> str | None:
        return self.notes.get(task)

    @abstractmethod
    def write(self, tensors: Tensors) -> None: ...

    def open(self) -> None:  # noqa: B027
        """Reads the index, in a library that has such a step."""

    @abstractmethod
    def load(self, names: list[str] | None) -> Tensors:
        """The named tensors, or all, in memory that does not depend on the file."""

    def views(self) -> Tensors:
        raise NotImplementedError

    def rows(self, names: list[str], start: int, end: int) -> list[Tensor]:
        """The same rows of each tensor, owned or not. Several threads call it at once."""
        raise NotImplementedError


COPIED = "copied out of the mapping, one tensor at a time"
LOADS_EVERYTHING = "the library has to load the whole file"


class MappedAdapter(Adapter):
    """For a library that only hands out views, all at once. `open` sets `mapped`."""

    notes: ClassVar = {"full_load": COPIED, "selective": COPIED}
    mapped: Tensors

    def load(self, names: list[str] | None) -> Tensors:
        wanted = self.mapped if names is None else names
        return {name: self.native.copy(self.mapped[name]) for name in wanted}

    def views(self) -> Tensors:
        return self.mapped

    def rows(self, names: list[str], start: int, end: int) -> list[Tensor]:
        return [self.mapped[name][start:end] for name in names]
