"""Takes one sample, by the same method as the Rust worker."""

import gc
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import perf_counter_ns

import numpy as np

from . import backends, blocks, contenders, counters
from .adapter import Adapter
from .arrays import Dataset, digest, touch
from .backends import Backend, Tensor, Tensors
from .protocol import BlockRead, Job, Message, Unsupported


def prepare(job: Job) -> Callable[[], Message]:
    """Does all that stays outside the timer, and returns what `go` runs."""
    counters.allow_many_open_files()
    sample = Sample(job)
    if job.action == "write":
        sample.load_dataset()
    rehearse(job)
    # The collector stays on, as it is for users, but it does not walk the worker's own objects.
    gc.collect()
    gc.freeze()
    return sample.write if job.action == "write" else sample.read


def rehearse(job: Job) -> None:
    """Does the job on a tiny file, since libraries put off imports and set-up until first use."""
    with tempfile.TemporaryDirectory(dir=job.manifest.parent, ignore_cleanup_errors=True) as folder:
        tiny = replace(
            job,
            path=Path(folder, job.path.name),
            selection=["tiny"],
            batches=[[BlockRead(["tiny"], 0, 1)]],
        )
        writer = Sample(tiny)
        writer.tensors = {"tiny": writer.backend.from_numpy(np.ones((2, 2), np.float32))}
        writer.write()
        if job.action == "read":
            Sample(tiny, written=["tiny"]).read()


class Sample:
    def __init__(self, job: Job, written: list[str] | None = None) -> None:
        """`written` names the file's tensors, where they are not those of the manifest."""
        self.job = job
        self.backend = backends.choose(job.backend, job.device)
        kind: type[Adapter] = contenders.adapter(job.contender)
        self.converts = job.backend not in kind.backends
        native = backends.choose(kind.backends[0], "cpu") if self.converts else self.backend
        self.adapter = kind(job, native)
        if kind.lists_by_name and job.action == "read":
            written = written or [tensor.name for tensor in Dataset(job.manifest).tensors]
            self.adapter.written_order = written
        self.selection = job.selection if job.scenario == "selective" else None
        if self.selection and kind.stores_by_name:
            self.selection = sorted(self.selection)
        # Held here so that freeing them is never timed.
        self.tensors: Tensors = {}

    def load_dataset(self) -> None:
        dataset = Dataset(self.job.manifest)
        for tensor in dataset.tensors:
            if reason := self.adapter.refusal(tensor):
                raise Unsupported(f"tensor `{tensor.name}`: {reason}")
        self.tensors = {name: self.backend.from_numpy(array) for name, array in dataset.arrays()}
        self.backend.synchronize()

    def write(self) -> Message:
        before = counters.snapshot()
        start = perf_counter_ns()
        native = self.convert(self.tensors, self.backend, self.adapter.native)
        self.adapter.write(native)
        self.backend.synchronize()
        end = perf_counter_ns()
        counted = counters.since(before)
        # The runner syncs when the reply arrives, so nothing may be freed before it.
        self.converted = native
        return {"total_ns": end - start, "note": self.adapter.note("write"), **counted}

    def read(self) -> Message:
        scenario = self.job.scenario
        mode, stages = "owned", None

        before = counters.snapshot()
        start = perf_counter_ns()
        self.adapter.open()
        opened = perf_counter_ns()
        if scenario == "blocks":
            self.tensors, stages = blocks.run(self.job, self.backend, self.rows)
        else:
            if self.delivers_views():
                mode, native = "view", self.adapter.views()
            else:
                native = self.adapter.load(self.selection)
            self.tensors = self.convert(native, self.adapter.native, self.backend)
        self.backend.synchronize()
        loaded = perf_counter_ns()
        if self.backend.device == "cpu":
            for tensor in self.tensors.values():
                touch(self.backend.to_numpy(tensor))
        end = perf_counter_ns()

        return {
            **counters.since(before),
            "total_ns": end - start,
            "open_ns": opened - start,
            "read_ns": loaded - opened,
            "touch_ns": end - loaded,
            "mode": mode,
            "note": self.note(mode),
            "blocks": stages,
            "tensors": [digest(name, self.backend.to_numpy(t)) for name, t in self.tensors.items()],
        }

    def delivers_views(self) -> bool:
        if self.job.scenario == "fastest":
            return contenders.no_views(self.job) is None and self.job.strategy in (None, "mmap")
        return self.job.scenario == "zero_copy"

    def note(self, mode: str) -> str | None:
        match self.job.scenario:
            case "blocks" if self.job.workers > 1:
                return "the workers are threads of one interpreter"
            case "fastest" if mode == "owned":
                return self.adapter.note("full_load")
            case scenario:
                return self.adapter.note(str(scenario))

    def rows(self, read: BlockRead) -> list[Tensor]:
        native = self.adapter.native
        parts = self.adapter.rows(read.tensors, read.start, read.end)
        # A slice of a mapping is lazy. Its faults belong to this stage, not to the next.
        for part in parts:
            touch(native.to_numpy(part))
        if self.converts:
            return [self.backend.from_numpy(native.to_numpy(part)) for part in parts]
        return parts

    def convert(self, tensors: Tensors, source: Backend, target: Backend) -> Tensors:
        if not self.converts:
            return tensors
        return {name: target.from_numpy(source.to_numpy(t)) for name, t in tensors.items()}
