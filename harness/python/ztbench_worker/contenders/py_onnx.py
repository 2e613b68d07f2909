"""onnx, with the tensors as the initializers of an empty graph."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import onnx
from onnx import helper, numpy_helper

from ..adapter import Adapter, Names
from ..backends import Tensors
from ..calls import Code
from ..protocol import Job

MESSAGE_LIMIT = 2**31 - 1
# More than the framing, type and shape of one tensor take.
ENTRY_BYTES = 128


class Contender(Adapter):
    holds_other_data = True
    notes: ClassVar = {"selective": "the library parses the whole model file"}
    in_subgraphs = False

    @classmethod
    def files_of(cls, job: Job) -> list[Path]:
        """The model without its external data, which the library finds by itself."""
        if job.as_is is None or not job.path.is_dir():
            return [job.path]
        return [min(job.as_is, key=lambda file: file.suffix.lower() != ".onnx")]

    def code(self) -> Code:
        setup, initializers = "import onnx, os", "f.graph.initializer"
        if self.in_subgraphs:
            setup += (
                "; walk = lambda g: [*g.initializer, *(t for n in g.node for a in n.attribute "
                "for s in [a.g, *a.graphs] for t in walk(s))]"
            )
            initializers = "reversed(walk(f.graph))"
        each = (
            f"t.name: onnx.numpy_helper.to_array(t, os.path.dirname($file)) for t in {initializers}"
        )
        return Code(
            setup,
            write="m = onnx.helper.make_model(onnx.helper.make_graph([], 'ztbench', [], [])); "
            "m.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) "
            "for k, v in $tensors.items()); onnx.save_model(m, $file, save_as_external_data="
            "sum(v.nbytes for v in $tensors.values()) >= 2**31, "
            "location=os.path.basename($file) + '.data')",
            opened="onnx.load_model($file, 'protobuf', load_external_data=False)",
            everything=f"{{{each}}}",
            chosen=f"{{{each} if t.name in $names}}",
        )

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
        self.model = onnx.load_model(self.path, "protobuf", load_external_data=False)

    def load(self, names: Names) -> Tensors:
        wanted = None if names is None else set(names)
        folder = str(self.path.parent)
        tensors: Tensors = {}
        for number, graph in enumerate(graphs(self.model.graph)):
            self.in_subgraphs = number > 0
            for tensor in graph.initializer:
                if (wanted is None or tensor.name in wanted) and tensor.name not in tensors:
                    tensors[tensor.name] = numpy_helper.to_array(tensor, folder)
            # Searching the nodes of a large graph takes time, and is seldom needed.
            if wanted is None or len(tensors) == len(wanted):
                break
        return tensors


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from graphs(inner)
