"""Whole models as dicts of torch tensors, with the functions of `safetensors.torch`.

Quantized blocks, and packed types that torch lacks, come as bytes.
"""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Unpack

import torch

from . import _model_loading, _tied, _torch
from ._checkpoint import load_checkpoint, save_checkpoint, save_checkpoint_async
from ._errors import InvalidArgumentError
from ._loading import IoMode, StrPath, open_bytes, open_model, read_all, wants_copies
from ._safe_open import safe_open
from ._saving import Compression, Entry, Metadata, Save, SaveOptions
from ._torch import Device

__all__ = [
    "load",
    "load_checkpoint",
    "load_file",
    "load_model",
    "safe_open",
    "save",
    "save_checkpoint",
    "save_checkpoint_async",
    "save_file",
    "save_file_async",
    "save_model",
    "save_model_async",
    "storage_ptr",
    "storage_size",
]

Tensors = Mapping[str, torch.Tensor]


def load_file(
    filename: StrPath,
    device: Device = "cpu",
    copy: bool | None = None,
    *,
    backend: str | None = None,
    select: str | None = None,
    dtype: object = None,
    io_mode: IoMode = "auto",
) -> dict[str, torch.Tensor]:
    """Every tensor of a file in any format, a shard index or a model's folder.

    The tensors own their memory, and stored checksums are checked. On the CPU, `copy=False`, or
    `backend="mmap"`, asks for views of the file. `Reader` describes those, and `io_mode`,
    and `safe_open` describes `select` and `dtype`.
    """
    loader = _torch.Loader(device, wants_copies(copy, backend))
    return read_all(open_model(filename, io_mode, select=select, dtype=dtype), loader)


def load(data: bytes, device: Device = "cpu") -> dict[str, torch.Tensor]:
    """Every tensor of a file's content, in any format."""
    return read_all(open_bytes(data), _torch.Loader(device, copy=True))


def load_model(
    model: torch.nn.Module,
    filename: StrPath,
    strict: bool = True,
    device: Device = "cpu",
    copy: bool | None = None,
    *,
    backend: str | None = None,
    select: str | None = None,
    io_mode: IoMode = "auto",
) -> tuple[list[str], list[str]]:
    """Loads a file into `model`, and returns the missing and the unexpected names.

    One name of a tied weight is enough. A second is unexpected only if its values differ. With
    `strict`, any missing or unexpected name is an error.

    The file is read straight into the parameters and buffers. `device`, `copy` and `backend` apply
    only to what a module with loading code of its own is handed.
    """
    loader = _torch.Loader(device, wants_copies(copy, backend))
    return _model_loading.load_model(
        model, open_model(filename, io_mode, select=select), loader, strict
    )


def save_file(
    tensors: Tensors,
    filename: StrPath,
    metadata: Metadata = None,
    compression: Compression = False,
    **options: Unpack[SaveOptions],
) -> None:
    """Saves as `.zt`, safetensors, GGUF or npz, by the extension. Other names get safetensors.

    The file appears whole or not at all. The tensors may be on any device, and need not be
    contiguous. Tensors that share memory are refused: `save_model` takes those. `compression` is
    for `.zt`: `True` for zstd, a level of zstd, or `"planes"`. `SaveOptions` lists the other
    keywords.
    """
    metadata = _marked(metadata, options)
    Save(_untied_entries, tensors, filename, metadata, compression, options).to_file()


def save_file_async(
    tensors: Tensors,
    filename: StrPath,
    metadata: Metadata = None,
    compression: Compression = False,
    **options: Unpack[SaveOptions],
) -> Future[None]:
    """As `save_file`, but it returns once it has copied the tensors, which may then change."""
    metadata = _marked(metadata, options)
    return Save(_untied_entries, tensors, filename, metadata, compression, options).in_background()


def save(
    tensors: Tensors,
    metadata: Metadata = None,
    compression: Compression = False,
    **options: Unpack[SaveOptions],
) -> bytes:
    """As `save_file`, to bytes. They are safetensors, unless the options ask for more."""
    return Save(_untied_entries, tensors, None, metadata, compression, options).to_bytes()


def save_model(
    model: torch.nn.Module,
    filename: StrPath,
    metadata: Metadata = None,
    force_contiguous: bool = True,
    *,
    compression: Compression = False,
    **options: Unpack[SaveOptions],
) -> None:
    """As `save_file`, for a model's state. A tied weight is saved once, for `load_model` to restore.

    The metadata gains each name that was left out, with the name that was kept. `force_contiguous`
    changes nothing, since any tensor can be saved.
    """
    _model_save(model, filename, metadata, compression, options).to_file()


def save_model_async(
    model: torch.nn.Module,
    filename: StrPath,
    metadata: Metadata = None,
    *,
    compression: Compression = False,
    **options: Unpack[SaveOptions],
) -> Future[None]:
    """As `save_model`, but it returns once it has copied the state, and training can go on."""
    return _model_save(model, filename, metadata, compression, options).in_background()


def storage_ptr(tensor: torch.Tensor) -> int:
    """The address of the tensor's storage."""
    return tensor.untyped_storage().data_ptr()


def storage_size(tensor: torch.Tensor) -> int:
    """The bytes in the tensor's storage."""
    return tensor.untyped_storage().nbytes()


def _entries(tensors: Tensors, file: str) -> list[Entry]:
    return [_torch.entry(name, tensor, file) for name, tensor in tensors.items()]


def _untied_entries(tensors: Tensors, file: str) -> list[Entry]:
    entries = _entries(tensors, file)
    if groups := _tied.overlapping(tensors):
        raise InvalidArgumentError(
            f"{file}: some tensors share memory, which they would not once loaded: {groups}. "
            "Use `save_model` for a model with tied weights, or save clones"
        )
    return entries


def _marked(metadata: Metadata, options: SaveOptions, for_transformers: bool = False) -> Metadata:
    """transformers and accelerate, which shards are meant for, need this key in every file."""
    if for_transformers or options.get("max_shard_size") is not None:
        return {"format": "pt", **(metadata or {})}
    return metadata


def _model_save(
    model: torch.nn.Module,
    filename: StrPath,
    metadata: Metadata,
    compression: Compression,
    options: SaveOptions,
) -> Save:
    state = model.state_dict()
    left_out = _tied.left_out(model, state)
    tensors = {name: tensor for name, tensor in state.items() if name not in left_out}
    for_transformers = hasattr(model, "save_pretrained")
    metadata = _marked({**left_out, **(metadata or {})} or metadata, options, for_transformers)
    return Save(_entries, tensors, filename, metadata, compression, options)
