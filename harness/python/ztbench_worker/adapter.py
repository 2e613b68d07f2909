"""What a contender's file provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from .arrays import Quantized, Spooled
from .backends import Backend, Tensor, Tensors
from .calls import Code
from .protocol import Index, Job

# The tensors to deliver. None stands for all that the file holds.
Names = list[str] | None


class Adapter(ABC):
    """One library and one file. Writing, opening and every way of reading are timed.

    The methods take and return tensors of `self.native`. Where the caller asked for the other
    kind, the conversion is timed too.
    """

    missing_dtypes: ClassVar[tuple[str, ...]] = ()
    # It stores tensors as they come but lists them by name, so it is told them in file order.
    lists_by_name: ClassVar[bool] = False
    # A user's file may hold arrays that are no tensors, such as text, so it is told the names.
    holds_other_data: ClassVar[bool] = False
    # It stores tensors in the order of their names, so it gets a selection in that order.
    stores_by_name: ClassVar[bool] = False
    # The library takes all of `self.files` in one call. Otherwise each has an adapter of its own.
    takes_shards: ClassVar[bool] = False
    # The library alone decides whether it gives views. It is asked for them in every scenario.
    chooses_mode: ClassVar[bool] = False
    # The library casts as it reads. The tensors of any other are cast afterwards.
    casts: ClassVar[bool] = False
    # The package whose module for each backend it imports, such as `safetensors.torch`.
    backend_package: ClassVar[str | None] = None
    # Notes for the rows, by scenario or `write`.
    notes: ClassVar[dict[str, str]] = {}

    # The library maps the file and unmaps it again before it returns.
    unmaps = False

    def __init__(self, job: Job, native: Backend) -> None:
        self.job = job
        self.files = self.files_of(job)
        self.path = self.files[0]
        self.native = native
        # What the tensors that `write` gets as bytes stand for.
        self.quantized_to_write: dict[str, Quantized] = {}

    @classmethod
    def files_of(cls, job: Job) -> list[Path]:
        """What the library has to be given: the file, or the shards without their index."""
        return [file for file in job.as_is or [] if file.suffix.lower() != ".json"] or [job.path]

    @classmethod
    def in_own_terms(cls, job: Job) -> Job:
        """The job, for a library that counts its slices in another way."""
        return job

    def refusal(self, tensor: Spooled) -> str | None:
        """Why the library cannot store this tensor."""
        if tensor.dtype in self.missing_dtypes:
            return f"the library cannot store {tensor.dtype}"
        return None

    def note(self, task: str) -> str | None:
        return self.notes.get(task)

    @abstractmethod
    def code(self) -> Code:
        """What the methods below do, as source text. A read asks for it once it is done."""

    @abstractmethod
    def write(self, tensors: Tensors) -> None: ...

    def open(self) -> None:  # noqa: B027
        """Reads the index, in a library that has such a step."""

    def names(self) -> Iterable[str]:
        """The tensors of this file, to tell which shard holds which."""
        raise NotImplementedError

    @abstractmethod
    def load(self, names: Names) -> Tensors:
        """The tensors, in memory that does not depend on the file."""

    def views(self, names: Names) -> Tensors:
        raise NotImplementedError

    def loaded_instead(self) -> bool:
        """Whether `views` gave owned tensors, in a library that does so where it has no view."""
        return False

    def part(self, name: str, index: Index) -> Tensor:
        """A part of one tensor, owned or not. Several threads call it at once."""
        raise NotImplementedError

    def rows(self, names: list[str], start: int, end: int) -> list[Tensor]:
        """The same rows of each tensor, owned or not."""
        index = (slice(start, end),)
        return [self.part(name, index) for name in names]

    def load_parts(self, parts: dict[str, Index]) -> Tensors:
        """Each part, contiguous and owned."""
        return {
            name: self.native.contiguous(self.own(self.part(name, index)))
            for name, index in parts.items()
        }

    def own(self, part: Tensor) -> Tensor:
        """Copies what `part` gave, in a library where that is a view."""
        return part

    def traffic(self) -> dict[str, int]:
        """The `requests` and `fetched_bytes` of this process so far, in a library that counts."""
        return {}

    def quantized(self) -> dict[str, Quantized]:
        """What the file says of the tensors that a read delivered as bytes."""
        return {}


def pick(tensors: Tensors, names: Names) -> Tensors:
    return tensors if names is None else {name: tensors[name] for name in names}


COPIED = "copied out of the mapping, one tensor at a time"
OWNING = ("full_load", "selective", "tensor_parallel")
LOADS_EVERYTHING = "the library has to load the whole file"


class MappedAdapter(Adapter):
    """For a library that only hands out views, all at once. `open` sets `mapped`."""

    notes: ClassVar = dict.fromkeys(OWNING, COPIED)
    mapped: Tensors

    def names(self) -> Iterable[str]:
        return self.mapped

    def load(self, names: Names) -> Tensors:
        return {name: self.native.copy(view) for name, view in self.views(names).items()}

    def views(self, names: Names) -> Tensors:
        return pick(self.mapped, names)

    def part(self, name: str, index: Index) -> Tensor:
        return self.mapped[name][index]

    def own(self, part: Tensor) -> Tensor:
        return self.native.copy(part)
