"""The data loader of the `blocks` scenario."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from time import perf_counter_ns

from .backends import Backend, Tensor, Tensors
from .protocol import BlockRead, Job, Message


@dataclass
class Batch:
    values: Tensor = None
    read_ns: int = 0
    transform_ns: int = 0
    collate_ns: int = 0
    latencies_ns: list[int] = field(default_factory=list)


def run(
    job: Job, backend: Backend, rows: Callable[[BlockRead], list[Tensor]]
) -> tuple[Tensors, Message]:
    """The batches, named by their index, and where the time went."""

    def build(reads: list[BlockRead]) -> Batch:
        batch = Batch()
        parts = []
        for read in reads:
            start = perf_counter_ns()
            stored = rows(read)
            fetched = perf_counter_ns()
            parts += [backend.to_f32(part) for part in stored]
            cast = perf_counter_ns()
            batch.read_ns += fetched - start
            batch.transform_ns += cast - fetched
            batch.latencies_ns.append(cast - start)
        start = perf_counter_ns()
        batch.values = backend.collate(parts)
        batch.collate_ns = perf_counter_ns() - start
        return batch

    with ThreadPoolExecutor(job.workers) as pool:
        batches = list(pool.map(build, job.batches))

    return {str(index): batch.values for index, batch in enumerate(batches)}, {
        "read_ns": sum(batch.read_ns for batch in batches),
        "transform_ns": sum(batch.transform_ns for batch in batches),
        "collate_ns": sum(batch.collate_ns for batch in batches),
        "latencies_ns": [latency for batch in batches for latency in batch.latencies_ns],
    }
