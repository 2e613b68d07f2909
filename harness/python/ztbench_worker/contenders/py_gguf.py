"""llama.cpp's gguf package, whose reader hands out views of a mapping."""

import gguf
import numpy as np

from ..adapter import MappedAdapter
from ..arrays import numpy_dtype
from ..backends import Tensors

# The package moves this type as plain 16-bit words or bytes.
BF16 = gguf.GGMLQuantizationType.BF16


class Contender(MappedAdapter):
    missing_dtypes = ("u64", "u32", "u16", "u8", "bool")

    def write(self, tensors: Tensors) -> None:
        writer = gguf.GGUFWriter(self.path, "ztbench")
        for name, array in tensors.items():
            if array.dtype.kind == "V":
                writer.add_tensor(name, array.view(np.int16), raw_dtype=BF16)
            else:
                writer.add_tensor(name, array)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def open(self) -> None:
        self.reader = gguf.GGUFReader(self.path)
        self.mapped = {
            t.name: t.data.view(numpy_dtype("bf16")) if t.tensor_type == BF16 else t.data
            for t in self.reader.tensors
        }
