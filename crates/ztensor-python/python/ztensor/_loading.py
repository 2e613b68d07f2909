"""Reads tensors and slices into either framework."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

from . import _dtypes, _native
from ._errors import InvalidArgumentError, ZTensorError, warn
from ._indexing import WHOLE, Index, Selection, Wanted, is_basic, select

StrPath = str | os.PathLike[str]
IoMode = Literal["auto", "buffered", "direct"]


class Loader(Protocol):
    """A framework, with the device and the choice between views and copies."""

    # It gives values of under eight bits a byte each, and not packed as they are stored.
    unpacks: bool

    def read(self, model: _native.Reader, wanted: Sequence[Wanted]) -> list[Any]: ...

    def pick(self, box: Any, selection: Selection) -> Any:
        """What `selection` wants of its box, contiguous."""


def open_model(
    path: StrPath, io_mode: IoMode, read_ahead: bool = True, select: str | None = None
) -> _native.Reader:
    # To the native reader, `bytes` are a file's content.
    return _native.Reader(os.fsdecode(path), read_ahead, io_mode, select or "")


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


def read_slices(
    model: _native.Reader, loader: Loader, indices: Mapping[str, Index]
) -> dict[str, Any]:
    selections = {name: _select(model, loader, name, index) for name, index in indices.items()}
    wanted = [(name, it.box) if it else name for name, it in selections.items()]
    tensors = {}
    for (name, selection), tensor in zip(
        selections.items(), loader.read(model, wanted), strict=True
    ):
        if selection is None:
            tensors[name] = tensor if indices[name] is ... else tensor[indices[name]]
        elif not selection.rest:
            tensors[name] = tensor
        elif tensor.ndim == len(selection.box):
            tensors[name] = loader.pick(tensor, selection)
        else:
            raise InvalidArgumentError(f"{model.name}: the rows of {name!r} are not whole bytes")
    return tensors


def _select(model: _native.Reader, loader: Loader, name: str, index: Index) -> Selection | None:
    """`None` if the whole tensor has to be read, and the framework applies the index."""
    if index is ...:
        return None
    kind, shape = model.header(name)
    if kind in _dtypes.NARROW and loader.unpacks:
        return None
    try:
        selection = select(shape, index) if is_basic(index) else None
    except IndexError as error:
        raise IndexError(f"{model.name}: tensor {name!r} of shape {shape}: {error}") from None
    if _dtypes.is_packed(kind) and not (selection and _keeps_last_axis(selection)):
        raise InvalidArgumentError(
            f"{model.name}: tensor {name!r} holds packed {kind} values, "
            "so it takes only basic indices, and on its last axis only a plain range"
        )
    return selection


def _keeps_last_axis(selection: Selection) -> bool:
    kept = [item for item in selection.rest if item != 0]
    last = max((axis for axis, item in enumerate(kept) if item is not None), default=None)
    on_axes = [item for item in selection.rest if item is not None]
    return on_axes[-1:] in ([], [WHOLE]) and last not in selection.reversed_axes
