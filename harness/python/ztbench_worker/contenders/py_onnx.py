"""onnx, with the tensors as the initializers of an empty graph."""

from typing import ClassVar

import onnx
from onnx import helper, numpy_helper

from ..adapter import Adapter
from ..backends import Tensors

MESSAGE_LIMIT = 2**31 - 1
# More than the framing, type and shape of one tensor take.
ENTRY_BYTES = 128


class Contender(Adapter):
    notes: ClassVar = {"selective": "the library parses the whole model file"}

    def write(self, tensors: Tensors) -> None:
        # Filled in place: `make_graph` and `make_model` would each copy every tensor.
        self.model = helper.make_model(helper.make_graph([], "ztbench", [], []))
        size = 0
        for name, array in tensors.items():
            self.model.graph.initializer.append(numpy_helper.from_array(array, name))
            size += array.nbytes + len(name.encode()) + ENTRY_BYTES
        onnx.save_model(
            self.model,
            self.path,
            save_as_external_data=size > MESSAGE_LIMIT,
            location=f"{self.path.name}.data",
        )

    def open(self) -> None:
        # `to_array` then reads external data directly, and only for the tensors asked for.
        self.model = onnx.load_model(self.path, load_external_data=False)

    def load(self, names: list[str] | None) -> Tensors:
        wanted = None if names is None else set(names)
        folder = str(self.path.parent)
        return {
            tensor.name: numpy_helper.to_array(tensor, folder)
            for tensor in self.model.graph.initializer
            if wanted is None or tensor.name in wanted
        }
