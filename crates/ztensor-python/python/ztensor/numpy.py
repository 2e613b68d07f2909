"""Whole models as dicts of numpy arrays, with the functions of `safetensors.numpy`.

bf16 and floats of eight bits and under are the types of ml_dtypes. Quantized blocks come as bytes.
"""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Unpack

import numpy as np

from . import _numpy, _tensor
from ._errors import InvalidArgumentError
from ._loading import IoMode, StrPath, open_bytes, open_model, read_all, wants_copies
from ._numpy import Array
from ._safe_open import safe_open
from ._saving import Compression, Entry, Metadata, Save, SaveOptions
from ._tensor import Tensor

__all__ = ["load", "load_file", "safe_open", "save", "save_file", "save_file_async"]

Tensors = Mapping[str, Array | Tensor]


def load_file(
    filename: StrPath,
    copy: bool | None = None,
    *,
    backend: str | None = None,
    select: str | None = None,
    dtype: object = None,
    io_mode: IoMode = "auto",
) -> dict[str, Array]:
    """Every tensor of a file in any format, a shard index or a model's folder.

    The arrays own their memory, and stored checksums are checked. `copy=False`, or
    `backend="mmap"`, asks for views of the file. `Reader` describes those, and `io_mode`,
    and `safe_open` describes `select` and `dtype`.
    """
    loader = _numpy.Loader(wants_copies(copy, backend))
    return read_all(open_model(filename, io_mode, select=select, dtype=dtype), loader)


def load(data: bytes) -> dict[str, Array]:
    """Every tensor of a file's content, in any format."""
    return read_all(open_bytes(data), _numpy.Loader(copy=True))


def save_file(
    tensors: Tensors | None = None,
    filename: StrPath | None = None,
    metadata: Metadata = None,
    compression: Compression = False,
    *,
    tensor_dict: Tensors | None = None,
    **options: Unpack[SaveOptions],
) -> None:
    """Saves as `.zt`, safetensors, GGUF or npz, by the extension. Other names get safetensors.

    The file appears whole or not at all. `compression` is for `.zt`: `True` for zstd, a level of
    zstd, or `"planes"`. `tensor_dict` is safetensors' name for `tensors`. `SaveOptions` lists the
    other keywords.
    """
    if filename is None:
        raise TypeError("save_file() needs a filename")
    given = _either(tensors, tensor_dict)
    Save(_entries, given, filename, metadata, compression, options).to_file()


def save_file_async(
    tensors: Tensors,
    filename: StrPath,
    metadata: Metadata = None,
    compression: Compression = False,
    **options: Unpack[SaveOptions],
) -> Future[None]:
    """As `save_file`, but it returns once it has copied the arrays, which may then change."""
    return Save(_entries, tensors, filename, metadata, compression, options).in_background()


def save(
    tensors: Tensors | None = None,
    metadata: Metadata = None,
    compression: Compression = False,
    *,
    tensor_dict: Tensors | None = None,
    **options: Unpack[SaveOptions],
) -> bytes:
    """As `save_file`, to bytes. They are safetensors, unless the options ask for more."""
    given = _either(tensors, tensor_dict)
    return Save(_entries, given, None, metadata, compression, options).to_bytes()


def _either(tensors: Tensors | None, tensor_dict: Tensors | None) -> Tensors:
    if tensors is not None and tensor_dict is None:
        return tensors
    if tensors is None and tensor_dict is not None:
        return tensor_dict
    raise TypeError("give the tensors once, as `tensors` or as `tensor_dict`")


def _entries(tensors: Tensors, file: str) -> list[Entry]:
    def entry(name: str, value: object) -> Entry:
        if isinstance(value, (np.ndarray, np.generic)):
            return _numpy.entry(name, value, file)
        if isinstance(value, Tensor):
            return _tensor.entry(name, value, file)
        raise InvalidArgumentError(f"{file}: {name!r} is a {type(value).__name__}, not an array")

    return [entry(name, value) for name, value in tensors.items()]
