"""Reads into arrays and tensors that the caller has."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _dtypes, _native, _numpy
from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    import torch


def fill(model: _native.Reader, targets: Mapping[str, Any]) -> None:
    """Reads straight into each target that is laid out as its tensor is, and converts the rest."""
    buffers: dict[str, Any] = {}
    on_devices: defaultdict[torch.device, dict[str, torch.Tensor]] = defaultdict(dict)
    others = []
    measures = model.measure(list(targets))
    for (name, target), (kind, element, shape) in zip(targets.items(), measures, strict=True):
        if isinstance(target, np.ndarray):
            is_laid_out = target.flags.c_contiguous and target.flags.writeable
            is_alike = kind not in _dtypes.NARROW and target.dtype == _numpy.dtype_of(element)
            if is_laid_out and is_alike and list(target.shape) == shape:
                buffers[name] = _numpy.as_bytes(target)
                continue
        elif not hasattr(target, "copy_"):
            raise TypeError(f"{name!r} needs an array or a tensor, not a {type(target).__name__}")
        else:
            from . import _torch

            is_alike = target.dtype == _torch.dtype_of(kind, element)
            if is_alike and list(target.shape) == shape and _torch.is_plain(target):
                _torch.note_change(target)
                if target.is_cpu:
                    buffers[name] = _torch.borrow(target)
                else:
                    on_devices[target.device][name] = target
                continue
        others.append(name)

    try:
        model.read_into(list(buffers), list(buffers.values()))
    except BufferError:
        # Some of them overlap, as tied weights do.
        for name, buffer in buffers.items():
            model.read_into([name], [buffer])
    for device, tensors in on_devices.items():
        from . import _device

        _device.fill(_device.link_to(device), model, list(tensors), list(tensors.values()))
    for name in others:
        _convert(model, name, targets[name])


def _convert(model: _native.Reader, name: str, target: Any) -> None:
    [stored] = model.read([name], True)
    try:
        if isinstance(target, np.ndarray):
            np.copyto(target, _numpy.from_native(stored))
        else:
            from . import _torch

            target.detach().copy_(_torch.from_native(stored))
    except (ValueError, RuntimeError) as error:
        place = f"{model.name}: tensor {name!r}"
        raise InvalidArgumentError(f"{place} does not go into its target: {error}") from error
