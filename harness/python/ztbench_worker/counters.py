"""What the operating system counts for this process. What it cannot tell is left out."""

import resource
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from .protocol import Message

# Shared memory that only looks like a file in the list of mappings.
NOT_FILES = (b"/dev/zero", b"/memfd:", b"/SYSV")
LONGEST_SETTLING_SECONDS = 1


def now() -> int:
    """Nanoseconds on the clock that all workers of a machine share."""
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


def _disk() -> dict[str, int]:
    read_bytes = _proc_fields("io").get("read_bytes")
    return {} if read_bytes is None else {"disk_read_bytes": read_bytes}


def _processor() -> dict[str, int]:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return {
        "cpu_ns": round((usage.ru_utime + usage.ru_stime) * 1e9),
        "minor_faults": usage.ru_minflt,
        "major_faults": usage.ru_majflt,
    }


def blocks_read() -> int:
    """Grows whenever the process reads from a disk, and is quick enough to ask inside the timer."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_inblock + usage.ru_majflt


def snapshot() -> dict[str, int]:
    """Running totals, under their names in the protocol."""
    # Asking about the disk takes processor time, so it comes first here and last in `since`.
    return _disk() | _processor()


def since(before: dict[str, int]) -> Message:
    return {name: total - before[name] for name, total in (_processor() | _disk()).items()}


def memory(unmapped: bool) -> Message:
    """The peak of memory, with and without the pages of mapped files.

    The kernel keeps only the peak of their sum, so the files' share is taken as it is now. That
    is wrong if the library has `unmapped` its file, and then the private share is taken as it is.
    """
    kib = _proc_fields("status")
    if not {"VmHWM", "VmRSS", "RssFile", "RssShmem"} <= kib.keys():
        return {}
    # Files on tmpfs count as shared memory, and so do shared mappings of no file at all.
    mapped = _mapped_file_kib() if kib["RssShmem"] else kib["RssFile"]
    private = kib["VmRSS" if unmapped else "VmHWM"] - mapped
    return {"peak_memory_bytes": kib["VmHWM"] * 1024, "private_memory_bytes": private * 1024}


def mapped_file_edges() -> list[int]:
    """The first address of each mapped file and the one after its last, in order."""
    if sys.platform != "linux":
        # Any address may be a file's.
        return [0]
    lines = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_bytes().splitlines()]
    spans = [fields[0] for fields in lines if _is_file(fields[-1])]
    return [int(address, 16) for span in spans for address in span.split(b"-")]


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, and would do so in another's sample."""
    deadline = time.monotonic() + LONGEST_SETTLING_SECONDS
    while _another_thread_runs() and time.monotonic() < deadline:
        time.sleep(0.0005)


def allow_many_open_files() -> None:
    """Each of Python's mappings holds a descriptor, and the usual soft limit is 1024."""
    if sys.platform == "linux":
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _another_thread_runs() -> bool:
    for task in Path("/proc/self/task").glob("*"):
        # A thread may end at any moment.
        with suppress(OSError):
            state = (task / "stat").read_bytes().rpartition(b")")[2].split()[0]
            if state == b"R" and int(task.name) != threading.get_native_id():
                return True
    return False


def _is_file(mapping: bytes) -> bool:
    return mapping.startswith(b"/") and not mapping.startswith(NOT_FILES)


def _mapped_file_kib() -> int:
    total, is_file = 0, False
    for line in Path("/proc/self/smaps").read_bytes().splitlines():
        label, *rest = line.split(maxsplit=5)
        if not label.endswith(b":"):
            is_file = _is_file(rest[-1])
        elif is_file and label == b"Rss:":
            total += int(rest[0])
        elif is_file and label == b"Anonymous:":
            total -= int(rest[0])
    return total


def _proc_fields(file: str) -> dict[str, int]:
    try:
        text = Path("/proc/self", file).read_text("latin-1")
    except OSError:
        return {}
    lines = [line.split() for line in text.split("\n")]
    return {line[0][:-1]: int(line[1]) for line in lines if len(line) > 1 and line[1].isdecimal()}
