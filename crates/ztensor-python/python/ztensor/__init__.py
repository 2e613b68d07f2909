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

from . import _constants
from ._errors import (
    CopyWarning,
    InvalidArgumentError,
    SafetensorError,
    TensorNotFoundError,
    ZTensorError,
)
from ._native import VERSION as __version__
from ._reader import Reader, open
from ._safe_open import TensorSlice, safe_open
from ._saving import SaveOptions, release_snapshot_memory
from ._tensor import Tensor, TensorMetadata
from ._traffic import Traffic, traffic
from ._writer import Writer, remove_tensors, replace_tensor

if TYPE_CHECKING:
    from . import numpy as numpy
    from . import torch as torch

__all__ = [
    "CopyWarning",
    "InvalidArgumentError",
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
    "release_snapshot_memory",
    "remove_tensors",
    "replace_tensor",
    "safe_open",
    "traffic",
]


def __getattr__(name: str) -> Any:
    """Gives what needs torch or ml_dtypes, which are imported only now."""
    if name in ("numpy", "torch"):
        return importlib.import_module(f".{name}", __name__)
    if name in _constants.LAZY:
        return _constants.LAZY[name]()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
