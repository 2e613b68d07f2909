"""What the two libraries for Zarr share."""

from pathlib import Path

from ..adapter import Adapter
from ..folders import entry_name
from ..protocol import Job, Unsupported


class ZarrAdapter(Adapter):
    holds_other_data = True
    # Set by a read that finds the store to be one array, and no group.
    is_one_array = False

    @classmethod
    def files_of(cls, job: Job) -> list[Path]:
        if job.as_is is not None and not job.path.is_dir():
            raise Unsupported("this contender opens only Zarr stores that are folders")
        return [job.path]

    def key(self, name: str) -> str:
        """Where the tensor lies in the store. In a user's own, that is its name."""
        return entry_name(name) if self.job.as_is is None else name

    def key_code(self) -> str:
        return "quote(k, safe='')" if self.job.as_is is None else "k"

    def chunks_code(self) -> str:
        """`chunk_shape`, for the array `v`."""
        fitting = f"max(1, {self.job.chunk_bytes} * len(v) // max(1, v.nbytes))"
        rows = f"math.ceil(len(v) / math.ceil(len(v) / {fitting}))"
        return f"v.shape and ({rows}, *v.shape[1:])"
