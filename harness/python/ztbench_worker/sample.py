"""Takes one sample, by the same method as the Rust worker."""

import gc
import math
import tempfile
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from . import backends, blocks, contenders, counters, own, training
from .arrays import EXTRA_NAMES, Dataset, digest, touch
from .backends import Backend, Tensor, Tensors
from .calls import Call
from .counters import now
from .protocol import BlockRead, Failed, Job, Message, Skipped, Unsupported
from .shards import adapter_for


def prepare(job: Job) -> "Sample":
    """Does all that stays outside the timer."""
    counters.allow_many_open_files()
    if job.action == "write":
        sample: Sample = (StateWrite if job.scenario == "checkpoint" else Write).of_dataset(job)
    else:
        sample = Read(job)
    # The user's function may well refuse any tensors but those that it expects.
    with suppress(*[Failed, Unsupported] * contenders.TABLE[job.contender].is_own):
        rehearse(job)
    # The collector stays on, as it is for users, but it does not walk the worker's own objects.
    gc.collect()
    gc.freeze()
    return sample


def rehearse(job: Job) -> None:
    """Does the job on a tiny file, since libraries put off imports and set-up until first use."""
    entry = contenders.TABLE[job.contender]
    with tempfile.TemporaryDirectory(dir=job.manifest.parent, ignore_cleanup_errors=True) as folder:
        tiny = replace(
            job,
            path=Path(folder, f"tiny.{entry.extension}").absolute(),
            as_is=None,
            urls={},
            selection=job.selection and ["tiny"],
            slices={"tiny": (slice(None), slice(0, 1))},
            batches=[[BlockRead(["tiny"], 0, 1)]],
        )
        if entry.is_own and (ready_made := own.tiny_file()):
            tiny = replace(tiny, path=ready_made)
        else:
            writer = Write(replace(tiny, action="write"))
            writer.tensors = {"tiny": writer.backend.from_numpy(np.ones((2, 2), np.float32))}
            writer.take()
        if job.action == "read":
            Read(tiny, listed=["tiny"]).take()
    if job.urls:
        # A library loads its client for a store only when it meets a URL.
        smallest = min(Dataset(job.manifest).tensors, key=lambda it: math.prod(it.shape))
        Read(replace(job, scenario="selective", selection=[smallest.name])).take()


class Sample(ABC):
    def __init__(self, job: Job) -> None:
        self.kind = contenders.adapter(job.contender, job.scenario)
        self.job = job = self.kind.in_own_terms(job)
        self.entry = contenders.TABLE[job.contender]
        self.backend = backends.choose(job.backend, job.device)
        self.converts = job.backend not in self.entry.backends
        native = backends.choose(self.entry.backends[0], "cpu") if self.converts else self.backend
        self.adapter = adapter_for(self.kind, job, native)
        # Held here so that freeing them is never timed.
        self.tensors: Tensors = {}
        self.native_tensors: Tensors = {}
        self.measured: Message = {}

    @abstractmethod
    def take(self) -> None:
        """Times the work, and takes the counters."""

    @abstractmethod
    def report(self) -> Message: ...

    def convert(self, tensors: Tensors, source: Backend, target: Backend) -> Tensors:
        if not self.converts:
            return tensors
        return {name: target.from_numpy(source.to_numpy(t)) for name, t in tensors.items()}

    def call(self) -> Call:
        types = {
            str(dtype).removeprefix("torch.") for dtype in {t.dtype for t in self.tensors.values()}
        }
        extra_types = types.intersection(EXTRA_NAMES.values())
        adapter = self.adapter
        return Call(
            self.job, adapter.code(), adapter.files, adapter.native, self.backend, extra_types
        )


class Write(Sample):
    @classmethod
    def of_dataset(cls, job: Job) -> Self:
        sample, dataset = cls(job), Dataset(job.manifest)
        for tensor in dataset.tensors:
            if reason := sample.adapter.refusal(tensor):
                raise Unsupported(f"tensor `{tensor.name}`: {reason}")
        sample.adapter.quantized_to_write = {
            t.name: t.quantized for t in dataset.tensors if t.quantized
        }
        sample.tensors = {name: sample.backend.from_numpy(a) for name, a in dataset.arrays()}
        sample.backend.synchronize()
        # The runner syncs when the reply arrives, so all that can be known is settled now.
        sample.measured = {"call": sample.call().write(), "note": sample.adapter.note("write")}
        return sample

    def take(self) -> None:
        before = counters.snapshot()
        start = now()
        self.native_tensors = self.convert(self.tensors, self.backend, self.adapter.native)
        self.adapter.write(self.native_tensors)
        self.backend.synchronize()
        end = now()
        self.measured |= counters.since(before) | counters.memory(self.adapter.unmaps)
        self.measured |= {"start_ns": start, "total_ns": end - start}

    def report(self) -> Message:
        return self.measured


class StateWrite(Write):
    """The second save of a training loop, which finds what the library kept from the first."""

    adapter: training.StateAdapter

    @classmethod
    def of_dataset(cls, job: Job) -> Self:
        sample = super().of_dataset(job)
        with tempfile.TemporaryDirectory(dir=job.manifest.parent) as folder:
            if wait := sample.adapter.save(training.nest(sample.tensors), Path(folder, "first")):
                wait()
        return sample

    def take(self) -> None:
        state, last = training.nest(self.tensors), list(self.tensors.values())[-8:]
        before = counters.snapshot()
        start = now()
        wait = self.adapter.save(state, self.adapter.path)
        self.backend.synchronize()
        end = returned = now()
        if wait:
            # Training goes on, so a save that has not copied the state fails its reads.
            for tensor in last:
                tensor.view(-1)[-1:].zero_()
            wait()
            end = now()
        self.measured |= counters.since(before) | counters.memory(self.adapter.unmaps)
        self.measured |= {"start_ns": start, "total_ns": end - start, "stall_ns": returned - start}


class Read(Sample):
    def __init__(self, job: Job, listed: list[str] | None = None) -> None:
        """`listed` names the file's tensors, where they are not those of the manifest."""
        super().__init__(job)
        as_is = job.as_is is not None
        if listed is None and (as_is or self.kind.lists_by_name):
            listed = [tensor.name for tensor in Dataset(job.manifest).tensors]
        # A library may deliver what our reader skips, which nothing could verify.
        self.known = set(listed or []) if as_is else None
        self.names = job.selection
        if self.names is None:
            if self.kind.lists_by_name or (as_is and self.kind.holds_other_data):
                self.names = listed
        elif self.kind.stores_by_name and not as_is:
            self.names = sorted(self.names)
        has_views = contenders.no_views(job) is None and job.strategy in (None, "mmap")
        views = job.scenario == "zero_copy" or (job.scenario == "fastest" and has_views)
        self.cast_afterwards = None if self.kind.casts else job.cast
        # Nobody would copy a view only to cast the copy.
        self.casts_views = bool(job.cast) and has_views
        views = views and not job.cast
        self.mode = "view" if views or self.kind.chooses_mode else "owned"

    def take(self) -> None:
        try:
            self.time()
        except (Unsupported, Skipped, Failed, MemoryError):
            raise
        except Exception as error:
            # Our reader has read a user's file, so what is left to fail is the library.
            if self.job.as_is is None or getattr(error, "errno", None):
                raise
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            name = self.job.path.name
            raise Unsupported(f"{self.entry.package} cannot read {name}: {cause}") from error

    def time(self) -> None:
        stages = None
        traffic = self.adapter.traffic() if self.job.urls else {}
        blocks_read, before = counters.blocks_read(), counters.snapshot()
        start = now()
        self.adapter.open()
        opened = now()
        if self.job.scenario == "blocks":
            self.tensors, stages = blocks.run(self.job, self.backend, self.rows)
        else:
            self.native_tensors = self.fetch()
            wanted = self.native_tensors
            if self.known is not None and not self.known.issuperset(wanted):
                wanted = {name: tensor for name, tensor in wanted.items() if name in self.known}
            self.tensors = self.convert(wanted, self.adapter.native, self.backend)
        self.backend.synchronize()
        loaded = now()
        if self.backend.device == "cpu":
            is_cached = self.mode == "view" and counters.blocks_read() == blocks_read
            for tensor in self.tensors.values():
                touch(self.backend.to_numpy(tensor), is_cached)
        end = now()

        self.measured = {
            **counters.since(before),
            **counters.memory(self.adapter.unmaps),
            "start_ns": start,
            "total_ns": end - start,
            "open_ns": opened - start,
            "read_ns": loaded - opened,
            "touch_ns": end - loaded,
            "blocks": stages,
            **{name: self.adapter.traffic()[name] - count for name, count in traffic.items()},
        }

    def fetch(self) -> Tensors:
        if self.job.scenario == "tensor_parallel":
            return self.adapter.load_parts(self.job.slices)
        if self.cast_afterwards:
            read = self.adapter.views if self.casts_views else self.adapter.load
            self.uncast = read(self.names)
            return self.adapter.native.cast(
                self.uncast, self.cast_afterwards, copy=self.casts_views
            )
        if self.mode == "view":
            return self.adapter.views(self.names)
        return self.adapter.load(self.names)

    def rows(self, read: BlockRead) -> list[Tensor]:
        native = self.adapter.native
        parts = self.adapter.rows(read.tensors, read.start, read.end)
        # A slice of a mapping is lazy. Its faults belong to this stage, not to the next.
        for part in parts:
            touch(native.to_numpy(part))
        if self.converts:
            return [self.backend.from_numpy(native.to_numpy(part)) for part in parts]
        return parts

    def report(self) -> Message:
        for name, tensor in self.tensors.items():
            if not self.backend.holds(tensor):
                raise ValueError(
                    f"`{name}` is no {self.backend.name} tensor on {self.backend.device}"
                )
        if self.mode == "view" and self.adapter.loaded_instead():
            if self.job.scenario == "zero_copy":
                raise Unsupported(f"{self.job.path.name} does not hold its tensors as plain values")
            self.mode = "owned"
        # Parts and batches have shapes of their own.
        whole = self.job.scenario not in ("blocks", "tensor_parallel")
        quantized = self.adapter.quantized() if whole else {}
        return {
            **self.measured,
            "mode": self.mode,
            "note": self.note(),
            "call": self.call().read(owned=self.mode == "owned", cast=self.cast_afterwards),
            "tensors": [
                digest(name, self.backend.to_numpy(tensor), quantized.get(name))
                for name, tensor in self.tensors.items()
            ],
        }

    def note(self) -> str | None:
        match self.job.scenario:
            case _ if self.cast_afterwards:
                note: str | None = f"cast after it is {'mapped' if self.casts_views else 'loaded'}"
            case "blocks" if self.job.workers > 1:
                note = "the workers are threads of one interpreter"
            case "fastest" if self.mode == "owned":
                note = self.adapter.note("full_load")
            case scenario:
                note = self.adapter.note(str(scenario))
        always = "gives torch tensors with either backend" if self.entry.only_torch else None
        return "; ".join(filter(None, [note, always])) or None
