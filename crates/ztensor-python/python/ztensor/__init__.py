"""Loads and saves tensors in every common file format, for numpy and torch.

>>> from ztensor.numpy import load_file, save_file
>>> save_file({"bias": numpy.ones(2)}, "model.safetensors")
>>> load_file("model.safetensors")
{'bias': array([1., 1.])}

`ztensor.torch` has the same functions. `safe_open` and `open` read chosen tensors and slices, and
`Writer` writes a `.zt` file one tensor at a time. Wherever a path is read, it may be a file in any
format, a shard index or a model's folder, or the `https://`, `s3://` or `hf://` URL of one.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._errors import (
    CopyWarning,
    InvalidArgumentError,
    SafetensorError,
    TensorNotFoundError,
    ZTensorError,
)
from ._native import VERSION as __version__
from ._native import Prefetch, prefetch

if TYPE_CHECKING:
    from . import numpy as numpy
    from . import torch as torch
    from . import transformers as transformers
    from ._reader import Reader, open
    from ._safe_open import TensorSlice, safe_open
    from ._saving import SaveOptions, release_snapshot_memory
    from ._tensor import Tensor, TensorMetadata
    from ._traffic import Traffic, traffic
    from ._writer import Writer, remove_tensors, replace_tensor

__all__ = [
    "CopyWarning",
    "InvalidArgumentError",
    "Prefetch",
    "Reader",
    "SafetensorError",
    "SaveOptions",
    "Tensor",
    "TensorMetadata",
    "TensorNotFoundError",
    "TensorSlice",
    "Traffic",
    "Writer",
    "ZTensorError",
    "__version__",
    "open",
    "prefetch",
    "release_snapshot_memory",
    "remove_tensors",
    "replace_tensor",
    "safe_open",
    "traffic",
]

# Searched in this order for a name of `__all__`.
_MODULES = ("_traffic", "_saving", "_safe_open", "_tensor", "_reader", "_writer")


def __getattr__(name: str) -> Any:
    """Imports numpy and the frameworks only once they are needed, so that `prefetch` comes first."""
    if name in ("numpy", "torch", "transformers"):
        return importlib.import_module(f".{name}", __name__)
    if name in __all__:
        modules = (vars(importlib.import_module(f".{it}", __name__)) for it in _MODULES)
        return globals().setdefault(name, next(it[name] for it in modules if name in it))
    if not name.startswith("_"):
        constants = importlib.import_module("._constants", __name__).LAZY
        if name in constants:
            return constants[name]()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
