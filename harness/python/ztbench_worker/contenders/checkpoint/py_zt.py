"""Our own training checkpoints, at their defaults, except that the runner does the syncing."""

from pathlib import Path

import torch

import ztensor.torch

from ...adapter import Names
from ...backends import Tensors
from ...calls import Code
from ...nesting import flatten
from ...training import State, StateAdapter, Wait, resumed


class Contender(StateAdapter):
    def code(self) -> Code:
        save = "save_checkpoint_async" if self.in_background else "save_checkpoint"
        wait = ".result()" if self.in_background else ""
        return Code(
            "import ztensor.torch",
            write=f"ztensor.torch.{save}($tensors, $file, format='zt', sync=False){wait}",
            opened=f"ztensor.torch.load_checkpoint($file, {self.native.device!r})",
            nested=True,
            everything="f",
        )

    def save(self, state: State, path: Path) -> Wait | None:
        if self.in_background:
            wait: Wait = ztensor.torch.save_checkpoint_async(
                state, path, format="zt", sync=False
            ).result
            return wait
        ztensor.torch.save_checkpoint(state, path, format="zt", sync=False)
        return None

    def load(self, names: Names) -> Tensors:
        self.loaded = resumed(ztensor.torch.load_checkpoint(self.path, self.native.device))
        return flatten(self.loaded, torch.Tensor)
