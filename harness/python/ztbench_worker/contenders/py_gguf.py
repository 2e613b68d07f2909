"""llama.cpp's gguf package, whose reader hands out views of a mapping."""

import gguf
import numpy as np

from ..adapter import MappedAdapter
from ..arrays import Quantized, Spooled, numpy_dtype
from ..backends import Tensors
from ..calls import Code

# The package moves this type as plain 16-bit words or bytes.
BF16 = gguf.GGMLQuantizationType.BF16
TYPES = {f"gguf.{kind.name.lower()}": kind for kind in gguf.GGMLQuantizationType}


class Contender(MappedAdapter):
    missing_dtypes = ("u64", "u32", "u16", "u8", "bool")

    def refusal(self, tensor: Spooled) -> str | None:
        if tensor.quantized is None:
            return super().refusal(tensor)
        kind = tensor.quantized.dtype
        return None if kind in TYPES else f"the library does not know {kind}"

    def code(self) -> Code:
        kinds = "gguf.GGMLQuantizationType"
        add = (
            f"w.add_tensor(k, v.view('i2'), raw_dtype={kinds}.BF16) if v.dtype.kind == 'V' "
            "else w.add_tensor(k, v)"
        )
        if self.quantized_to_write:
            # Bytes do not say what they are, so the line has to list the types.
            types = {k: TYPES[q.dtype].name for k, q in self.quantized_to_write.items()}
            listed = repr(types).replace("$", "$$")
            add = f"w.add_tensor(k, v, raw_dtype={kinds}[t]) if (t := {listed}.get(k)) else {add}"
        return Code(
            "import gguf",
            write=f"w = gguf.GGUFWriter($file, 'ztbench'); [{add} for k, v in $tensors.items()]; "
            "w.write_header_to_file(); w.write_kv_data_to_file(); w.write_tensors_to_file(); "
            "w.close()",
            opened="{t.name: t.data.view('bfloat16') if t.tensor_type.name == 'BF16' else t.data "
            "for t in gguf.GGUFReader($file).tensors}",
            lazy=True,
            everything="f",
        )

    def write(self, tensors: Tensors) -> None:
        writer = gguf.GGUFWriter(self.path, "ztbench")
        for name, array in tensors.items():
            if blocks := self.quantized_to_write.get(name):
                writer.add_tensor(name, array, raw_dtype=TYPES[blocks.dtype])
            elif array.dtype.kind == "V":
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

    def quantized(self) -> dict[str, Quantized]:
        return {
            t.name: Quantized(f"gguf.{t.tensor_type.name.lower()}", tuple(t.shape.tolist()[::-1]))
            for t in self.reader.tensors
            if self.mapped[t.name].dtype == np.uint8
        }
