"""What the loaders share that read the safetensors file of another contender."""

from safetensors.torch import save_file

from ..adapter import Adapter
from ..backends import Tensors


class SafetensorsReader(Adapter):
    def write(self, tensors: Tensors) -> None:
        """Only the rehearsal's tiny file."""
        save_file(tensors, self.path)
