"""The kinds of tensor that a contender takes and returns."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import Array, numpy_dtype
from .protocol import Skipped, Unsupported

# A numpy array or a torch tensor.
Tensor = Any
Tensors = dict[str, Tensor]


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

    def to_f32(self, tensor: Tensor) -> Tensor:
        return tensor.astype(np.float32, copy=False)

    def collate(self, tensors: Sequence[Tensor]) -> Tensor:
        return np.concatenate(tensors, axis=None)

    def synchronize(self) -> None:
        """Waits until the device has done what it was given."""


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
        # Views of a file are read-only, and nothing here writes to them.
        warnings.filterwarnings("ignore", "The given (NumPy array|buffer) is not writable")

    def from_numpy(self, array: Array) -> Tensor:
        # bfloat16 is not one of numpy's own types, so it crosses as 16-bit integers.
        if array.dtype.kind == "V":
            tensor = self.torch.from_numpy(array.view(np.int16)).view(self.torch.bfloat16)
        else:
            tensor = self.torch.from_numpy(array)
        return tensor if self.device == "cpu" else tensor.to(self.device)

    def to_numpy(self, tensor: Tensor) -> Array:
        if self.device != "cpu":
            tensor = tensor.cpu()
        if tensor.dtype is self.torch.bfloat16:
            words: Array = tensor.view(self.torch.int16).numpy()
            return words.view(numpy_dtype("bf16"))
        array: Array = tensor.numpy()
        return array

    def copy(self, view: Tensor) -> Tensor:
        return view.clone() if self.device == "cpu" else view.to(self.device)

    def to_f32(self, tensor: Tensor) -> Tensor:
        return tensor.float()

    def collate(self, tensors: Sequence[Tensor]) -> Tensor:
        return self.torch.cat([tensor.reshape(-1) for tensor in tensors])

    def synchronize(self) -> None:
        if self.device != "cpu":
            self.torch.cuda.synchronize(self.device)


def choose(name: str, device: str) -> Backend:
    if name == "torch":
        return TorchBackend(device)
    if name != "numpy":
        raise Unsupported(f"this worker has no backend `{name}`")
    if device != "cpu":
        raise Unsupported(f"numpy arrays cannot live on {device}; use the torch backend")
    return Backend()
