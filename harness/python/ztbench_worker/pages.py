"""Gives a forked process the pages that its parent had, so that no sample pays for them.

A child shares its parent's private pages until it writes to them, and inherits no page tables
for mapped libraries. Left so, it would fault inside the timer where a spawned process does not,
and its peak memory would lack the libraries.
"""

import ctypes
import mmap
import os
import sys
from pathlib import Path
from typing import NamedTuple

# Both came with Linux 5.14, and Python has no names for them.
POPULATE_READ, POPULATE_WRITE = 22, 23
# Bits of an entry in /proc/self/pagemap.
PRESENT, OF_A_FILE = 63, 61


class Run(NamedTuple):
    address: int
    length: int
    advice: int


def can_populate() -> bool:
    if sys.platform != "linux" or not os.access("/proc/self/pagemap", os.R_OK):
        return False
    with mmap.mmap(-1, mmap.PAGESIZE) as page:
        try:
            page.madvise(POPULATE_WRITE)
        except OSError:
            return False
    return True


def resident() -> list[Run]:
    """The runs of pages that this process has in memory, and how a child gets each of them."""
    import numpy as np

    runs = []
    with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, access = line.split()[:2]
            if not access.startswith(b"r"):
                continue
            first, last = (int(address, 16) // mmap.PAGESIZE for address in span.split(b"-"))
            entries = np.frombuffer(os.pread(pagemap.fileno(), (last - first) * 8, first * 8), "u8")
            present, of_a_file = ((entries >> bit & 1).astype(bool) for bit in (PRESENT, OF_A_FILE))
            written = present & ~of_a_file & (access == b"rw-p")
            for advice, chosen in (POPULATE_READ, present & of_a_file), (POPULATE_WRITE, written):
                edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
                runs += [
                    Run((first + start) * mmap.PAGESIZE, (end - start) * mmap.PAGESIZE, advice)
                    for start, end in zip(edges[::2], edges[1::2], strict=True)
                ]
    return runs


def populate(runs: list[Run]) -> None:
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    for run in runs:
        # It fails for what the parent has freed since, which nobody will touch.
        madvise(*run)
