"""A long-lived parent that imports a library once, and forks a fresh process for each sample."""

import gc
import importlib
import os
import signal
import socket
import sys

from . import contenders, pages


class Parent:
    """It only imports: a load, a thread pool or CUDA would leave its mark on every child."""

    def __init__(self) -> None:
        self.imported: set[tuple[str, str]] = set()
        self.resident: list[pages.Run] = []

    def fork(self, contender: str, backend: str, address: str) -> int:
        """Gives the child's id, or 0 in the child, whose standard streams lead to `address`."""
        if (contender, backend) not in self.imported:
            self.preload(contender, backend)
        # Connecting before the fork makes a wrong address a reply, and not a silent death.
        with socket.socket(socket.AF_UNIX) as messages, socket.socket(socket.AF_UNIX) as errors:
            messages.connect(address)
            errors.connect(address)
            sys.stdout.flush()
            sys.stderr.flush()
            # The kernel then reaps the children, and this process is never woken.
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            if pid := os.fork():
                return pid
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for stream, connection in enumerate([messages, messages, errors]):
                os.dup2(connection.fileno(), stream)
        return 0

    def preload(self, contender: str, backend: str) -> None:
        entry = contenders.available(contender)
        # A library that asks for a GPU as it is imported must not start CUDA to find out.
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
        if "numpy" not in sys.modules:
            _import_numpy_without_threads()
        from . import backends, sample  # noqa: F401

        chosen = backends.choose(entry.backend_for(backend), "cpu")
        if package := contenders.adapter(contender).backend_package:
            importlib.import_module(f"{package}.{chosen.name}")
        gc.collect()
        gc.freeze()
        self.resident = pages.resident() if pages.can_populate() else []
        self.imported.add((contender, backend))


def _import_numpy_without_threads() -> None:
    """numpy's BLAS starts a thread pool as it loads, and no contender multiplies matrices."""
    before = os.environ.copy()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    importlib.import_module("numpy")
    os.environ.clear()
    os.environ.update(before)
