"""Reads onto a device through a ring of host buffers, so that reads and copies overlap.

The library plans the whole load, and its threads fill the buffers. The caller's thread copies each
full one to the device, on its own stream, and a buffer is filled again once that copy is done.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from . import _native
from ._indexing import Wanted

BUFFERS = 8
BUFFER_BYTES = 16 << 20


class Link:
    """The way to a device whose copies are done when they return."""

    def buffer(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device="cpu")

    def copy(self, target: torch.Tensor, source: torch.Tensor) -> None:
        target.copy_(source)

    def fence(self) -> Callable[[], object]:
        """A function that waits for the copies that were started so far."""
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


def fill(
    link: Link, model: _native.Reader, wanted: Sequence[Wanted], tensors: Sequence[torch.Tensor]
) -> None:
    """Fills contiguous tensors of the right sizes, and returns when the device has all of it."""
    targets = [it.detach().as_strided([it.numel()], [1]).view(torch.uint8) for it in tensors]
    total = sum(map(len, targets))
    count = min(BUFFERS, -(-total // BUFFER_BYTES))
    buffers = [link.buffer(min(total, BUFFER_BYTES)) for _ in range(count)]
    copying: deque[tuple[int, Callable[[], object]]] = deque()

    def upload(number: int, pieces: list[tuple[int, int, int]]) -> int | None:
        start = 0
        try:
            for result, offset, size in pieces:
                source = buffers[number][start : start + size]
                link.copy(targets[result][offset : offset + size], source)
                start += size
        finally:
            copying.append((number, link.fence()))
        # The device always has a copy to go on with, and the other buffers are being filled.
        if len(copying) < min(3, count):
            return None
        done, wait = copying.popleft()
        wait()
        return done

    try:
        model.stream(wanted, [buffer.numpy() for buffer in buffers], upload)
    finally:
        for _, wait in copying:
            wait()
