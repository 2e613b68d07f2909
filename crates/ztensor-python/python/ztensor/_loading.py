"""Reads tensors and slices into either framework."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

from . import _dtypes, _native
from ._errors import InvalidArgumentError, ZTensorError, warn
from ._indexing import Index, Selection, Wanted

StrPath = str | os.PathLike[str]
IoMode = Literal["auto", "buffered", "direct"]


class Loader(Protocol):
    """A framework, with the device and the choice between views and copies."""

    # It gives values of under eight bits a byte each, and not packed as they are stored.
    unpacks: bool

    def read(self, model: _native.Reader, wanted: Sequence[Wanted]) -> list[Any]: ...

    def pick(self, box: Any, steps: Sequence[int]) -> Any:
        """The values at these steps along each axis, contiguous."""


def open_model(
    path: StrPath,
    io_mode: IoMode,
    read_ahead: bool = True,
    select: str | None = None,
    dtype: object = None,
) -> _native.Reader:
    cast = None if dtype is None else _dtypes.name_of(dtype)
    # To the native reader, `bytes` are a file's content.
    return _native.Reader(os.fsdecode(path), read_ahead, io_mode, select or "", cast)


def open_bytes(data: bytes) -> _native.Reader:
    return _native.Reader(data if isinstance(data, bytes) else bytes(memoryview(data)), False)


def wants_copies(copy: bool | None, backend: str | None) -> bool:
    """Views need a word for them, and none against. `backend` is safetensors' way to choose."""
    if backend not in (None, "mmap", "pread"):
        raise InvalidArgumentError(f"a backend is 'mmap' or 'pread', not {backend!r}")
    if copy is None:
        return backend != "mmap"
    return bool(copy) or backend == "pread"


def readable_names(model: _native.Reader) -> list[str]:
    """All tensors in stored order, for a call that loads a whole model."""
    names = model.stored_names()
    if skipped := model.skipped():
        name, reason = skipped[0]
        more = f" ({len(skipped)} in all; see `Reader.skipped`)" if len(skipped) > 1 else ""
        if not names:
            raise ZTensorError(f"{model.name}: no entry can be read. {name!r}: {reason}{more}")
        warn(f"{model.name}: {name!r} is left out, because it cannot be read: {reason}{more}")
    return names


def read_all(model: _native.Reader, loader: Loader) -> dict[str, Any]:
    names = readable_names(model)
    return dict(zip(names, loader.read(model, names), strict=True))


def read_named(model: _native.Reader, loader: Loader, names: Iterable[str]) -> dict[str, Any]:
    unique = list(dict.fromkeys(names))
    return dict(zip(unique, loader.read(model, unique), strict=True))


def read_slice(model: _native.Reader, loader: Loader, name: str, index: Index) -> Any:
    selection = model.select(name, index, loader.unpacks)
    [tensor] = loader.read(model, [selection[0] if selection else name])
    return _selected(loader, tensor, selection, index)


def read_slices(
    model: _native.Reader, loader: Loader, indices: Mapping[str, Index]
) -> dict[str, Any]:
    selections = {name: model.select(name, it, loader.unpacks) for name, it in indices.items()}
    tensors = loader.read(model, [it[0] if it else name for name, it in selections.items()])
    return {
        name: _selected(loader, tensor, selection, indices[name])
        for (name, selection), tensor in zip(selections.items(), tensors, strict=True)
    }


def _selected(loader: Loader, tensor: Any, selection: Selection | None, index: Index) -> Any:
    if selection is None:
        return tensor[index]
    _, shape, steps = selection
    if shape is not None:
        tensor = tensor.reshape(shape)
    return tensor if steps is None else loader.pick(tensor, steps)
