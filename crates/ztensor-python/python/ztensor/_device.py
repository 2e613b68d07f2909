"""Reads onto a device through a ring of host buffers, so that reads and copies overlap.

Threads fill the buffers. The caller's thread copies each full one to the device, on its own stream,
and a buffer is filled again once that copy is done.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import torch

from . import _native
from ._indexing import Wanted, pieces, whole_box

BUFFERS = 4
BUFFER_BYTES = 32 << 20
# Pieces are cut at multiples of this many values, which is whole blocks of every packed type.
_VALUES_PER_CUT = 256
_ALIGNMENT = 64


class Link:
    """The way to a device whose copies are done when they return."""

    def buffer(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device="cpu")

    def copy(self, target: torch.Tensor, source: torch.Tensor) -> None:
        target.copy_(source)

    def fence(self) -> Callable[[], object]:
        """A function that waits, on any thread, for the copies that were started so far."""
        return lambda: None


@dataclass
class CudaLink(Link):
    device: torch.device

    def buffer(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)

    def copy(self, target: torch.Tensor, source: torch.Tensor) -> None:
        target.copy_(source, non_blocking=True)

    def fence(self) -> Callable[[], object]:
        wait: Callable[[], object] = (
            torch.cuda.current_stream(self.device).record_event().synchronize
        )
        return wait


def link_to(device: torch.device) -> Link:
    return CudaLink(device) if device.type == "cuda" else Link()


class _Piece(NamedTuple):
    wanted: Wanted
    # Its bytes on the device, and where they lie in the buffer.
    target: torch.Tensor
    place: slice


@dataclass
class _Slot:
    buffer: torch.Tensor
    wait_until_free: Callable[[], object] = lambda: None


def fill(
    link: Link, model: _native.Reader, wanted: Sequence[Wanted], tensors: Sequence[torch.Tensor]
) -> None:
    """Fills contiguous tensors of the right sizes, and returns when the device has all of it."""
    batches = list(_batches(model, wanted, tensors))
    size = max((batch[-1].place.stop for batch in batches), default=0)
    slots = [_Slot(link.buffer(size)) for _ in batches[:BUFFERS]]

    def read(slot: _Slot, batch: list[_Piece]) -> None:
        slot.wait_until_free()
        host = slot.buffer.numpy()
        model.read_into([it.wanted for it in batch], [host[it.place] for it in batch])

    def upload(reading: Future[None], slot: _Slot, batch: list[_Piece]) -> None:
        reading.result()
        for piece in batch:
            link.copy(piece.target, slot.buffer[piece.place])
        slot.wait_until_free = link.fence()

    with ThreadPoolExecutor(BUFFERS, "ztensor-read") as pool:
        pending: deque[tuple[Future[None], _Slot, list[_Piece]]] = deque()
        for slot, batch in zip(itertools.cycle(slots), batches):
            if len(pending) == len(slots):
                upload(*pending.popleft())
            pending.append((pool.submit(read, slot, batch), slot, batch))
        while pending:
            upload(*pending.popleft())
    for slot in slots:
        slot.wait_until_free()


def _batches(
    model: _native.Reader, wanted: Sequence[Wanted], tensors: Sequence[torch.Tensor]
) -> Iterator[list[_Piece]]:
    """As many pieces at a time as fit into a buffer."""
    batch: list[_Piece] = []
    for one, tensor in zip(wanted, tensors, strict=True):
        for part, target in _cut(model, one, tensor):
            start = -(-batch[-1].place.stop // _ALIGNMENT) * _ALIGNMENT if batch else 0
            if batch and start + len(target) > BUFFER_BYTES:
                yield batch
                batch, start = [], 0
            batch.append(_Piece(part, target, slice(start, start + len(target))))
    if batch:
        yield batch


def _cut(
    model: _native.Reader, wanted: Wanted, tensor: torch.Tensor
) -> Iterator[tuple[Wanted, torch.Tensor]]:
    """Parts that fit into a buffer, each with its bytes of `tensor`."""
    if not (size := tensor.nbytes):
        return
    target = tensor.detach().as_strided([tensor.numel()], [1]).view(torch.uint8)
    name = wanted if isinstance(wanted, str) else wanted[0]
    box = whole_box(model.header(name)[1]) if isinstance(wanted, str) else wanted[1]
    lengths = [end - start for start, end in box]
    values = math.prod(lengths)
    # Packed values whose rows do not end with a byte cannot be cut.
    if size <= BUFFER_BYTES or size % math.prod(lengths[:-1]):
        yield wanted, target
        return
    start, fitting = 0, BUFFER_BYTES * values // size
    for piece in pieces(box, fitting - fitting % _VALUES_PER_CUT):
        end = start + size * math.prod(last - first for first, last in piece) // values
        yield (name, piece), target[start:end]
        start = end
