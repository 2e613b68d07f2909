"""What the operating system counts for this process. What it cannot tell is left out."""

import os
import sys
from pathlib import Path

from .protocol import Message

if sys.platform != "win32":
    import resource


def snapshot() -> dict[str, int]:
    """Running totals, under their names in the protocol."""
    totals = {}
    if (read_bytes := _proc_field("io", "read_bytes")) is not None:
        totals["disk_read_bytes"] = read_bytes
    if sys.platform != "win32":
        usage = resource.getrusage(resource.RUSAGE_SELF)
        totals["cpu_ns"] = round((usage.ru_utime + usage.ru_stime) * 1e9)
        totals["minor_faults"] = usage.ru_minflt
        totals["major_faults"] = usage.ru_majflt
    return totals


def since(before: dict[str, int]) -> Message:
    """The growth of each total, and the peak of memory."""
    counted = {name: total - before[name] for name, total in snapshot().items()}
    if (peak_kib := _proc_field("status", "VmHWM")) is not None:
        counted["peak_memory_bytes"] = peak_kib * 1024
    return counted


def allow_many_open_files() -> None:
    """Each of Python's mappings holds a descriptor, and the usual soft limit is 1024."""
    if sys.platform == "linux":
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _proc_field(file: str, field: str) -> int | None:
    try:
        lines = Path("/proc/self", file).read_bytes().splitlines()
    except OSError:
        return None
    label = os.fsencode(f"{field}:")
    return next((int(line.split()[1]) for line in lines if line.startswith(label)), None)
