"""Saves and loads a whole training state. `_state` has its tree, and this its tensors."""

import os
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, Unpack

import numpy as np
import torch

from . import _native, _numpy, _state, _tied, _torch
from ._errors import ZTensorError, warn
from ._loading import IoMode, StrPath, open_model, read_named
from ._saving import Compression, Entry, Metadata, Save, SaveOptions
from ._state import Leaf
from ._torch import Device

_LISTED = 5


def save_checkpoint(
    state: object,
    path: StrPath,
    metadata: Metadata = None,
    compression: Compression = False,
    **options: Unpack[SaveOptions],
) -> None:
    """Saves nested dicts, lists and tuples of tensors, numpy arrays, numbers, text, bytes and `None`.

    The file is `.zt` or safetensors, and holds no pickle. It appears whole or not at all. A value
    that cannot be saved is refused by its path, before anything is written. The other arguments are
    those of `save_file`.
    """
    _prepare(state, path, metadata, compression, options).to_file()


def save_checkpoint_async(
    state: object,
    path: StrPath,
    metadata: Metadata = None,
    compression: Compression = False,
    **options: Unpack[SaveOptions],
) -> Future[None]:
    """As `save_checkpoint`, but it returns once it has copied the state, and training can go on."""
    return _prepare(state, path, metadata, compression, options).in_background()


def load_checkpoint(path: StrPath, device: Device = "cpu", *, io_mode: IoMode = "auto") -> Any:
    """What `save_checkpoint` or `torch.save` saved, or `zt convert` made of it. No code is run.

    Torch tensors go to `device`, and those that were tied come back tied. An object that only its
    own code could rebuild is left out with a warning; if it held tensors, it is a dict of them.
    """
    model = open_model(path, io_mode)
    decoder = _state.Decoder(model.state())
    tensors = _read(model, list(decoder.leaves()), _torch.Loader(device, copy=True))
    try:
        state = decoder.state(tensors)
    except (TypeError, ValueError, KeyError, OverflowError, RuntimeError) as error:
        raise ZTensorError(f"{model.name}: its state cannot be rebuilt: {error}") from error
    if skipped := dict(decoder.skipped) | dict(model.skipped()):
        listed = [f"{name!r}: {reason}" for name, reason in list(skipped.items())[:_LISTED]]
        more = [f"and {len(skipped) - _LISTED} more"] if len(skipped) > _LISTED else []
        if state is None:
            raise ZTensorError(f"{model.name}: nothing in it can be loaded. {listed[0]}")
        warn(f"{model.name}: skipped {'; '.join(listed + more)}")
    return state


def _prepare(
    state: object, path: StrPath, metadata: Metadata, compression: Compression, options: SaveOptions
) -> Save:
    file = _native.display_name(os.fsdecode(path))
    encoder = _state.Encoder(state, file)
    entries, stored = [], {}
    first_names: dict[object, str] = {}
    for name, (tensor, leaf) in encoder.tensors.items():
        # First, since it refuses the tensors that have no address.
        entry = _entry(name, tensor, file)
        if order := _axis_order(tensor):
            leaf["order"] = order
        if (first := first_names.setdefault(_identity(tensor), name)) == name:
            entries.append(entry)
            stored[name] = tensor
        else:
            leaf["tied_to"] = first
    for name, holder in _views(stored).items():
        view, offset = stored[name], stored[holder].storage_offset()
        tie = {"tied_to": holder, "view": (view.storage_offset() - offset, view.stride())}
        encoder.tensors[name][1].update(tie)
    metadata = {**(metadata or {}), _state.KEY: encoder.text()}
    return Save(lambda _, __: entries, {}, path, metadata, compression, options)


def _entry(name: str, tensor: Any, file: str) -> Entry:
    return (_numpy.entry if isinstance(tensor, np.ndarray) else _torch.entry)(name, tensor, file)


def _axis_order(tensor: Any) -> list[int] | None:
    """The axes by falling stride, unless the tensor is row-major or broadcast.

    A fused optimizer takes its state to lie as the parameter does, and on the CPU does not check.
    """
    if isinstance(tensor, np.ndarray) or tensor.is_contiguous() or 0 in tensor.stride():
        return None
    order = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
    return None if order == sorted(order) else order


def _in_order(tensor: torch.Tensor, order: list[int]) -> torch.Tensor:
    """Another tool may have given the name a tensor that the order does not fit."""
    if sorted(order) != list(range(tensor.ndim)):
        return tensor
    laid_out = _torch.as_integers(tensor).permute(order).contiguous()
    return laid_out.permute([order.index(axis) for axis in range(tensor.ndim)]).view(tensor.dtype)


def _identity(tensor: Any) -> object:
    """Equal for two tensors that are the same values in the same memory."""
    if isinstance(tensor, np.ndarray) or not tensor.numel() or not _torch.has_values(tensor):
        return id(tensor)
    signs = tensor.is_conj(), tensor.is_neg()
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), signs


def _views(tensors: Mapping[str, Any]) -> dict[str, str]:
    """For each tensor that is a part or another arrangement of a contiguous one, that one's name."""
    views: dict[str, str] = {}
    for group in _tied.overlapping(tensors):
        holders = (name for name in _tied.holders(tensors, group) if _torch.is_plain(tensors[name]))
        if (holder := next(holders, None)) is not None:
            alike = (name for name in group if tensors[name].dtype == tensors[holder].dtype)
            views.update((name, holder) for name in alike if name != holder)
    return views


def _read(model: _native.Reader, leaves: list[Leaf], loader: _torch.Loader) -> dict[str, Any]:
    kinds = {leaf["name"]: leaf.get("kind") for leaf in leaves}
    ties = [
        leaf
        for leaf in leaves
        if "tied_to" in leaf
        and _family(kinds.get(leaf["tied_to"], "")) == _family(leaf.get("kind"))
    ]
    twins = {
        leaf["name"]
        for leaf in ties
        if "view" not in leaf and model.same_bytes(leaf["name"], leaf["tied_to"])
    } - {leaf["tied_to"] for leaf in ties}
    # In stored order, which a disk reads fastest.
    wanted = [name for name in model.stored_names() if name in kinds and name not in twins]
    tensors = read_named(model, loader, (it for it in wanted if _family(kinds[it]) == "torch"))
    for leaf in leaves:
        if "order" in leaf and (name := leaf["name"]) in tensors:
            tensors[name] = _in_order(tensors[name], leaf["order"])
    if arrays := [name for name in wanted if kinds[name] == "numpy"]:
        tensors |= read_named(model, _numpy.Loader(copy=True), arrays)
    tensors |= {it: _sparse(model, it).to(loader.device) for it in wanted if kinds[it] == "sparse"}

    # One that is a view goes first, since another may be its twin.
    for leaf in sorted(ties, key=lambda leaf: "view" not in leaf):
        name, holder = leaf["name"], tensors[leaf["tied_to"]]
        tensors[name] = holder if name in twins else _tie(tensors[name], holder, leaf.get("view"))
    return tensors | _with_gradients(leaves, tensors)


def _with_gradients(leaves: list[Leaf], tensors: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """The parameters, and the tensors whose gradient was tracked. Tied ones are one object."""
    made: dict[tuple[int, bool, bool], torch.Tensor] = {}
    named = {}
    for leaf in leaves:
        is_parameter, tracked = leaf.get("kind") == "parameter", "requires_grad" in leaf
        if (is_parameter or tracked) and isinstance(tensor := tensors[leaf["name"]], torch.Tensor):
            tracked &= tensor.is_floating_point() or tensor.is_complex()
            if (key := (id(tensor), is_parameter, tracked)) not in made:
                plain = tensor.detach().requires_grad_(tracked)
                made[key] = torch.nn.Parameter(plain, tracked) if is_parameter else plain
            named[leaf["name"]] = made[key]
    return named


def _family(kind: str | None) -> str | None:
    return "torch" if kind in (None, "parameter") else kind


def _tie(own: Any, holder: Any, view: tuple[int, list[int]] | None) -> Any:
    """The file has both, and a tool that knows nothing of ties may have changed one."""
    if isinstance(own, np.ndarray):
        is_same = (own.dtype, own.shape) == (holder.dtype, holder.shape)
        return holder if is_same and own.tobytes() == holder.tobytes() else own
    if view is not None:
        try:
            holder = holder.as_strided(own.shape, view[1], holder.storage_offset() + view[0])
        except (RuntimeError, TypeError):
            return own
    if (own.dtype, own.shape, own.layout) != (holder.dtype, holder.shape, torch.strided):
        return own
    ours, theirs = (it.contiguous().as_strided([it.numel()], [1]) for it in (own, holder))
    is_same = own.is_meta or torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8))
    return holder if is_same else own


def _sparse(model: _native.Reader, name: str) -> torch.Tensor:
    layout, shape = model.describe(name)["format"], model.header(name)[1]
    parts = {role: _torch.from_native(it).view(-1) for role, it in model.read_components(name)}
    if layout == "sparse_coo":
        coords = parts["coords"].view(len(shape), len(parts["values"]))
        return torch.sparse_coo_tensor(coords, parts["values"], shape, check_invariants=True)
    if layout == "sparse_csr":
        rows = parts["indptr"], parts["indices"], parts["values"]
        return torch.sparse_csr_tensor(*rows, shape, check_invariants=True)
    raise ZTensorError(f"{model.name}: tensor {name!r} is {layout}, which only `Reader` gives")
