"""safetensors, for a training state: its tensors under flat names, and the rest as JSON."""

import json
from dataclasses import replace
from pathlib import Path

import torch

from ...adapter import Names
from ...backends import Tensors
from ...calls import Code
from ...nesting import FLATTEN_CODE, flatten
from ...training import State, StateAdapter, resumed
from .. import py_safetensors


class Contender(StateAdapter, py_safetensors.Contender):
    def code(self) -> Code:
        rest = "{'state': json.dumps($tensors, default=lambda _: None)}"
        save = f"safetensors.torch.save_file(flat($tensors), $file, {rest})"
        return replace(super().code(), write=f"import json; {FLATTEN_CODE}; {save}")

    def save(self, state: State, path: Path) -> None:
        rest = {"state": json.dumps(state, default=lambda _: None)}
        self.library.save_file(flatten(state, torch.Tensor), path, rest)

    def load(self, names: Names) -> Tensors:
        self.rest = resumed(json.loads(self.file.metadata()["state"]))
        return super().load(names)
