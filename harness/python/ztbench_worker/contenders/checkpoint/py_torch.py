"""torch.save and torch.load, for a training state."""

from pathlib import Path

import torch

from ...adapter import Names
from ...backends import Backend, Tensors
from ...protocol import Job
from ...training import State, StateAdapter, resumed
from .. import py_torch


class Contender(StateAdapter, py_torch.Contender):
    def __init__(self, job: Job, native: Backend) -> None:
        super().__init__(job, native)
        self.maps = job.strategy == "mmap"

    def save(self, state: State, path: Path) -> None:
        torch.save(state, path)

    def load(self, names: Names) -> Tensors:
        tensors = super().load(names)
        resumed(self.loaded)
        return tensors
