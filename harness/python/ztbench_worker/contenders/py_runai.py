"""Run:ai Model Streamer, which reads safetensors files on threads of its own."""

import os

from runai_model_streamer import SafetensorsStreamer

from .. import cloud
from ..adapter import Names
from ..backends import Backend, Tensors
from ..calls import Code
from ..protocol import Job
from .safetensors_reader import SafetensorsReader

# The readers to try, in order. The first list is the library's default.
DIRECT = "io_uring_direct,libaio_direct,sync_buffered"
BUFFERED = "sync_buffered"
S3_TUNINGS = {
    "concurrency 32": {"RUNAI_STREAMER_CONCURRENCY": "32"},
    # Smaller requests let a model of few tensors use more connections.
    "chunks of 5 MiB": {"RUNAI_STREAMER_CHUNK_BYTESIZE": str(5 << 20)},
}


class Contender(SafetensorsReader):
    takes_shards = True

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        readers = BUFFERED if job.strategy == "buffered" else DIRECT
        self.settings = {} if job.urls else {"RUNAI_STREAMER_FS_STRATEGY": readers}
        if job.urls:
            self.prepare_for_s3()
        os.environ.update(self.settings)

    def prepare_for_s3(self) -> None:
        for tuning in (self.job.strategy or "").split(", "):
            self.settings |= S3_TUNINGS.get(tuning, {})
        if cloud.is_unsigned():
            self.settings["RUNAI_STREAMER_S3_UNSIGNED"] = "1"
        if not cloud.s3_endpoint().endswith(".amazonaws.com"):
            # It would take the bucket for a part of the host's name, and knows only one variable.
            self.settings["RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING"] = "0"
            os.environ["AWS_ENDPOINT_URL"] = cloud.s3_endpoint()

    def code(self) -> Code:
        names = ", tensor_names=names" if self.job.scenario == "selective" else ""
        return Code(
            f"import os; os.environ.update({self.settings!r}); "
            "from runai_model_streamer import SafetensorsStreamer",
            opened="SafetensorsStreamer().__enter__()",
            before=f"f.stream_files([str(p) for p in $files], device={self.native.device!r}{names})",
            everything="dict(f.get_tensors())",
            chosen="dict(f.get_tensors())",
            after="f.__exit__(None, None, None)",
        )

    def load(self, names: Names) -> Tensors:
        files = [str(self.job.locate(file)) for file in self.files]
        with SafetensorsStreamer() as streamer:
            # With `owned`, it hands each buffer over and does not fill it again.
            streamer.stream_files(files, device=self.native.device, tensor_names=names, owned=True)
            return dict(streamer.get_tensors())
