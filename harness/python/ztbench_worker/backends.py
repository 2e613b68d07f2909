"""The kinds of tensor that a contender takes and returns."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import FLOATS, ML_DTYPES, NUMPY_NAMES, Array, numpy_dtype
from .protocol import Skipped, Unsupported

# A numpy array or a torch tensor.
Tensor = Any
Tensors = dict[str, Tensor]

# `blocks` casts these as the bytes that other contenders get, so that all have one right answer.
FLOAT8 = {kind for name, kind in ML_DTYPES.items() if name.startswith("float8")}


class Backend:
    """numpy arrays. Conversions to and from numpy share memory wherever they can."""

    name = "numpy"
    device = "cpu"

    def from_numpy(self, array: Array) -> Tensor:
        return array

    def to_numpy(self, tensor: Tensor) -> Array:
        return np.asarray(tensor)

    def copy(self, view: Tensor) -> Tensor:
        return np.array(view)

    def contiguous(self, tensor: Tensor) -> Tensor:
        return np.asarray(tensor, order="C")

    def to_f32(self, tensor: Tensor) -> Tensor:
        if tensor.dtype.type in FLOAT8:
            tensor = tensor.view(np.uint8)
        return tensor.astype(np.float32, copy=False)

    def cast(self, tensors: Tensors, dtype: str, copy: bool) -> Tensors:
        """The floating-point ones in that type. With `copy`, all are new."""
        floats, to = {NUMPY_NAMES[name] for name in FLOATS}, numpy_dtype(dtype)
        return {
            name: it.astype(to if it.dtype.name in floats else it.dtype, copy=copy, subok=False)
            for name, it in tensors.items()
        }

    def collate(self, tensors: Sequence[Tensor]) -> Tensor:
        return np.concatenate(tensors, axis=None)

    def synchronize(self) -> None:
        """Waits until the device has done what it was given."""

    def holds(self, tensor: Tensor) -> bool:
        """Whether the tensor is of this kind, and on this device."""
        return isinstance(tensor, np.ndarray)


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, device: str = "cpu") -> None:
        try:
            import torch
        except ImportError:
            raise Skipped("torch is not installed; run `ztbench peers install --torch`") from None
        self.torch = torch
        self.device = device
        if device != "cpu":
            if not torch.cuda.is_available():
                raise Skipped("torch finds no CUDA device")
            if (torch.device(device).index or 0) >= torch.cuda.device_count():
                raise Skipped(f"there is no {device}: torch finds {torch.cuda.device_count()} GPUs")
        self.torch_types = {
            kind: getattr(torch, name) for name, kind in ML_DTYPES.items() if hasattr(torch, name)
        }
        self.numpy_types = {theirs: kind for kind, theirs in self.torch_types.items()}
        # Views of a file are read-only, and nothing here writes to them.
        warnings.filterwarnings("ignore", "The given (NumPy array|buffer) is not writable")

    def from_numpy(self, array: Array) -> Tensor:
        # Types that are not numpy's own cross as integers of the same width.
        if real := self.torch_types.get(array.dtype.type):
            tensor = self.torch.from_numpy(array.view(f"i{array.itemsize}")).view(real)
        else:
            tensor = self.torch.from_numpy(array)
        return tensor if self.device == "cpu" else tensor.to(self.device)

    def to_numpy(self, tensor: Tensor) -> Array:
        if real := self.numpy_types.get(tensor.dtype):
            integer = self.torch.int16 if tensor.itemsize == 2 else self.torch.int8
            words: Array = tensor.view(integer).numpy(force=True)
            return words.view(real)
        array: Array = tensor.numpy(force=True)
        return array

    def copy(self, view: Tensor) -> Tensor:
        return view.clone() if self.device == "cpu" else view.to(self.device)

    def contiguous(self, tensor: Tensor) -> Tensor:
        return tensor.contiguous()

    def to_f32(self, tensor: Tensor) -> Tensor:
        if self.numpy_types.get(tensor.dtype) in FLOAT8:
            tensor = tensor.view(self.torch.uint8)
        return tensor.float()

    def cast(self, tensors: Tensors, dtype: str, copy: bool) -> Tensors:
        floats = {name: getattr(self.torch, NUMPY_NAMES[name]) for name in FLOATS}
        return {
            name: it.to(floats[dtype] if it.dtype in floats.values() else it.dtype, copy=copy)
            for name, it in tensors.items()
        }

    def collate(self, tensors: Sequence[Tensor]) -> Tensor:
        return self.torch.cat([tensor.reshape(-1) for tensor in tensors])

    def synchronize(self) -> None:
        if self.device != "cpu":
            self.torch.cuda.synchronize(self.device)

    def holds(self, tensor: Tensor) -> bool:
        wanted = self.torch.device(self.device)
        return (
            isinstance(tensor, self.torch.Tensor)
            and tensor.device.type == wanted.type
            and wanted.index in (None, tensor.device.index)
        )


def choose(name: str, device: str) -> Backend:
    if name == "torch":
        return TorchBackend(device)
    if name != "numpy":
        raise Unsupported(f"this worker has no backend `{name}`")
    if device != "cpu":
        raise Unsupported(f"numpy arrays cannot live on {device}; use the torch backend")
    return Backend()
