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
    """Reads straight into each target that is laid out as its tensor is, and converts the rest.

    No target is written unless all have the right shape and kind of number.
    """
    buffers: dict[str, Any] = {}
    on_devices: defaultdict[torch.device, dict[str, torch.Tensor]] = defaultdict(dict)
    others = []
    if not all(isinstance(it, np.ndarray) or not hasattr(it, "copy_") for it in targets.values()):
        from . import _torch
    measures = model.measure(list(targets))
    for (name, target), (kind, element, shape) in zip(targets.items(), measures, strict=True):
        if isinstance(target, np.ndarray):
            flags, is_narrow = target.flags, kind in _dtypes.NARROW
            if not flags.writeable:
                raise _misfit(model, name, "a read-only array")
            is_alike = target.dtype == _numpy.dtype_of(kind if kind in _dtypes.NAMES else element)
            fits = is_alike or _numpy.converts(kind, target.dtype)
            _check(model, name, target, model.header(name)[1] if is_narrow else shape, fits)
            if is_alike and flags.c_contiguous and not is_narrow:
                buffers[name] = target
                continue
        elif not hasattr(target, "copy_"):
            raise TypeError(f"{name!r} needs an array or a tensor, not a {type(target).__name__}")
        elif target.is_meta:
            raise _misfit(model, name, "a tensor on the meta device, which holds no values")
        else:
            is_alike = target.dtype is _torch.dtype_of(kind, element)
            _check(model, name, target, shape, is_alike or _torch.converts(kind, target.dtype))
            if is_alike and (memory := _torch.borrow(target)) is not None:
                _torch.note_change(target)
                buffers[name] = memory
                continue
            if is_alike and not target.is_cpu and _torch.is_plain(target):
                _torch.note_change(target)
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


def _check(model: _native.Reader, name: str, target: Any, shape: list[int], fits: bool) -> None:
    if list(target.shape) != shape:
        raise _misfit(model, name, f"the shape {list(target.shape)}, since it has {shape}")
    if not fits:
        raise _misfit(model, name, f"{target.dtype}, since it holds {model.header(name)[0]}")


def _convert(model: _native.Reader, name: str, target: Any) -> None:
    [stored] = model.read([name], True)
    # Both frameworks would wrap an integer that does not fit.
    bounds = _dtypes.integer_range(_dtypes.name_of(getattr(target.dtype, "name", target.dtype)))
    if bounds and _dtypes.integer_range(stored.type):
        values = _numpy.from_native(stored)
        for extreme in (int(values.min()), int(values.max())) if values.size else ():
            if extreme not in bounds:
                raise _misfit(model, name, f"{target.dtype}, since it holds {extreme}")
    if isinstance(target, np.ndarray):
        np.copyto(target, _numpy.from_native(stored))
        return
    from . import _torch

    try:
        target.detach().copy_(_torch.from_native(stored))
    except RuntimeError as error:
        raise _misfit(model, name, f"its target: {error}") from error


def _misfit(model: _native.Reader, name: str, target: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{model.name}: tensor {name!r} does not go into {target}")
