"""fastsafetensors, which reads each safetensors file into one buffer and makes tensors of it."""

import os

from fastsafetensors import SafeTensorsFileLoader

from ..adapter import Names
from ..backends import Backend, Tensors
from ..calls import Code
from ..protocol import Job
from .safetensors_reader import SafetensorsReader


class Contender(SafetensorsReader):
    takes_shards = True

    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        # Left alone, the library reads directly, except on network file systems and tmpfs.
        self.is_buffered = job.strategy == "buffered"
        if self.is_buffered:
            os.environ["FASTSAFETENSORS_ODIRECT"] = "0"
        self.device = "cuda:0" if native.device == "cuda" else native.device
        # GPUDirect Storage goes past the cache. Where it is missing, the library does without.
        self.nogds = native.device == "cpu" or self.is_buffered

    def code(self) -> Code:
        chosen = self.job.scenario == "selective"
        return Code(
            "import os; os.environ['FASTSAFETENSORS_ODIRECT'] = '0'; " * self.is_buffered
            + "from fastsafetensors import SafeTensorsFileLoader",
            opened=f"SafeTensorsFileLoader(None, {self.device!r}, nogds={self.nogds})",
            before="f.add_filenames({0: [str(p) for p in $files]}); "
            + "f.set_tensor_filter(set(names).__contains__); " * chosen
            + "buffers = f.copy_files_to_device()",
            listing="f.get_keys()",
            chosen="{k: buffers.get_tensor(k) for k in $names}",
        )

    def open(self) -> None:
        self.loader = SafeTensorsFileLoader(None, self.device, nogds=self.nogds)
        self.loader.add_filenames({0: [str(file) for file in self.files]})

    def load(self, names: Names) -> Tensors:
        if names is not None:
            self.loader.set_tensor_filter(set(names).__contains__)
        self.buffers = self.loader.copy_files_to_device()
        return {name: self.buffers.get_tensor(name) for name in names or self.loader.get_keys()}
