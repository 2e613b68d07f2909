"""Run:ai Model Streamer, which reads safetensors files on threads of its own."""

import os

from runai_model_streamer import SafetensorsStreamer

from ..adapter import Names
from ..backends import Backend, Tensors
from ..calls import Code
from ..protocol import Job
from .safetensors_reader import SafetensorsReader

# The readers to try, in order. The first list is the library's default.
DIRECT = "io_uring_direct,libaio_direct,sync_buffered"
BUFFERED = "sync_buffered"


class Contender(SafetensorsReader):
    takes_shards = True

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        self.readers = BUFFERED if job.strategy == "buffered" else DIRECT
        os.environ["RUNAI_STREAMER_FS_STRATEGY"] = self.readers

    def code(self) -> Code:
        names = ", tensor_names=names" if self.job.scenario == "selective" else ""
        return Code(
            f"import os; os.environ['RUNAI_STREAMER_FS_STRATEGY'] = {self.readers!r}; "
            "from runai_model_streamer import SafetensorsStreamer",
            opened="SafetensorsStreamer().__enter__()",
            before=f"f.stream_files([str(p) for p in $files], device={self.native.device!r}{names})",
            everything="dict(f.get_tensors())",
            chosen="dict(f.get_tensors())",
            after="f.__exit__(None, None, None)",
        )

    def load(self, names: Names) -> Tensors:
        files = [str(file) for file in self.files]
        with SafetensorsStreamer() as streamer:
            # With `owned`, it hands each buffer over and does not fill it again.
            streamer.stream_files(files, device=self.native.device, tensor_names=names, owned=True)
            return dict(streamer.get_tensors())
