"""CoreWeave's Tensorizer. It is given a `Path`, which it never takes for a URL."""

from typing import ClassVar

from tensorizer import TensorDeserializer, TensorSerializer

from ..adapter import Adapter, Names
from ..backends import Tensors
from ..calls import Code


class Contender(Adapter):
    notes: ClassVar = {"write": "the library always computes CRC-32 and SHA-256"}

    def code(self) -> Code:
        only = ", set(names).__contains__" if self.job.scenario == "selective" else ""
        return Code(
            "import pathlib, tensorizer",
            write="f = tensorizer.TensorSerializer(pathlib.Path($file)); "
            "f.write_state_dict($tensors); f.close()",
            opened=f"tensorizer.TensorDeserializer(pathlib.Path($file), {self.native.device!r}{only})",
            everything="dict(f)",
            chosen="dict(f)",
        )

    def write(self, tensors: Tensors) -> None:
        serializer = TensorSerializer(self.path)
        serializer.write_state_dict(tensors)
        serializer.close()

    def load(self, names: Names) -> Tensors:
        only = None if names is None else set(names).__contains__
        self.file = TensorDeserializer(self.path, self.native.device, only)
        return dict(self.file)
