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
        self.direct = "0" if job.strategy == "buffered" else "1"
        os.environ["FASTSAFETENSORS_ODIRECT"] = self.direct
        self.device = "cuda:0" if native.device == "cuda" else native.device
        # GPUDirect Storage goes past the cache. Where it is missing, the library does without.
        self.nogds = native.device == "cpu" or job.strategy == "buffered"

    def code(self) -> Code:
        chosen = self.job.scenario == "selective"
        return Code(
            f"import os; os.environ['FASTSAFETENSORS_ODIRECT'] = {self.direct!r}; "
            "from fastsafetensors import SafeTensorsFileLoader",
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
