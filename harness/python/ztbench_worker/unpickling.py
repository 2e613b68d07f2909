"""Reads a pickle without running code that it names."""

import pickle
from collections.abc import Collection
from pathlib import Path
from typing import Any

from .protocol import Unsupported


def load(path: Path, allowed: Collection[str]) -> Any:
    """`allowed` holds the only classes and functions that the file may name, as `module.name`."""

    class Restricted(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if f"{module}.{name}" not in allowed:
                raise Unsupported(f"loading {path.name} would run `{module}.{name}`")
            return super().find_class(module, name)

    with path.open("rb") as file:
        return Restricted(file).load()
