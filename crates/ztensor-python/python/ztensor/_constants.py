"""The constants that upstream's package computes as it is imported. Here each waits for its use."""

import importlib
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from . import _dtypes, _numpy


def _numpy_types() -> dict[str, Any]:
    return {name: _numpy.dtype_of(ours) for ours, name in _dtypes.STORAGE.items()}


def _torch_types() -> dict[str, Any]:
    torch = importlib.import_module("torch")
    return {name: getattr(torch, name) for name in _dtypes.STORAGE.values()}


LAZY: dict[str, Callable[[], Any]] = {
    "TORCH_AVAILABLE": lambda: find_spec("torch") is not None,
    "ML_DTYPES_AVAILABLE": lambda: find_spec("ml_dtypes") is not None,
    "np_bfloat16": lambda: _numpy.dtype_of("bf16").type,
    "DTYPE_ZT_TO_NP": _numpy_types,
    "DTYPE_NP_TO_ZT": lambda: {dtype: name for name, dtype in _numpy_types().items()},
    "DTYPE_ZT_TO_TORCH": _torch_types,
    "DTYPE_TORCH_TO_ZT": lambda: {dtype: name for name, dtype in _torch_types().items()},
}
