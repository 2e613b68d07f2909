"""The scenario `checkpoint`: a nested training state, and how a library saves and resumes it."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .adapter import Adapter
from .backends import Tensors
from .protocol import Failed

State = dict[str, Any]
# Returns once a save is complete.
Wait = Callable[[], object]

STEP = 1000


def nest(tensors: Tensors) -> State:
    """The dataset `training` as a loop with AdamW and a scheduler would hold it."""
    moments: dict[int, Tensors] = {}
    state: State = {"step": STEP, "model": {}, "optimizer": {"state": moments}}
    for name, tensor in tensors.items():
        match name.split("."):
            case ["model", *keys]:
                state["model"][".".join(keys)] = tensor
            case ["optimizer", "state", index, key]:
                moments.setdefault(int(index), {})[key] = tensor
            case _:
                state[name] = tensor
    settings = {"lr": 3e-4, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.01}
    state["optimizer"]["param_groups"] = [settings | {"foreach": None, "params": list(moments)}]
    state["scheduler"] = {"T_max": 10 * STEP, "base_lrs": [3e-4], "last_epoch": STEP}
    return state


def resumed(state: State) -> State:
    """Digests cover only the tensors."""
    if state.get("step") != STEP:
        raise Failed("the loaded state has lost its step")
    return state


class StateAdapter(Adapter):
    """It saves the whole state, and `load` gives the tensors of the state that it loaded."""

    @property
    def in_background(self) -> bool:
        return self.job.contender.endswith("_async")

    @abstractmethod
    def save(self, state: State, path: Path) -> Wait | None:
        """Returns when training could go on, with what waits for the rest if there is any."""

    def write(self, tensors: Tensors) -> None:
        if wait := self.save(nest(tensors), self.path):
            wait()
