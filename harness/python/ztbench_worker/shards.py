"""A model in several files, for a library that opens one at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from .adapter import Adapter, Names
from .arrays import Quantized
from .backends import Backend, Tensor, Tensors
from .calls import Code
from .protocol import Index, Job


def adapter_for(kind: type[Adapter], job: Job, native: Backend) -> Adapter:
    files = kind.files_of(job)
    if len(files) == 1 or kind.takes_shards:
        return kind(job, native)
    return Shards(job, [kind(replace(job, path=file, as_is=[file]), native) for file in files])


class Shards(Adapter):
    def __init__(self, job: Job, shards: list[Adapter]) -> None:
        super().__init__(job, shards[0].native)
        self.shards = shards
        self.unmaps = shards[0].unmaps

    def note(self, task: str) -> str | None:
        return self.shards[0].note(task)

    def code(self) -> Code:
        return self.shards[0].code()

    def write(self, tensors: Tensors) -> None:
        raise ValueError("a model that is timed as it is cannot be written")

    def open(self) -> None:
        for shard in self.shards:
            shard.open()

    @cached_property
    def holder(self) -> dict[str, Adapter]:
        return {name: shard for shard in self.shards for name in shard.names()}

    def divide(self, names: Iterable[str] | None) -> Iterator[tuple[Adapter, Names]]:
        for shard in self.shards:
            if names is None:
                yield shard, None
            elif held := [name for name in names if self.holder[name] is shard]:
                yield shard, held

    def load(self, names: Names) -> Tensors:
        return merged(shard.load(held) for shard, held in self.divide(names))

    def views(self, names: Names) -> Tensors:
        return merged(shard.views(held) for shard, held in self.divide(names))

    def part(self, name: str, index: Index) -> Tensor:
        return self.holder[name].part(name, index)

    def load_parts(self, parts: dict[str, Index]) -> Tensors:
        return merged(
            shard.load_parts({name: parts[name] for name in held or []})
            for shard, held in self.divide(parts)
        )

    def quantized(self) -> dict[str, Quantized]:
        return merged(shard.quantized() for shard in self.shards)


def merged(pieces: Iterable[Tensors]) -> Tensors:
    return {name: tensor for piece in pieces for name, tensor in piece.items()}
