"""Saves a whole model, from either framework."""

import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Literal, TypedDict

from . import _dtypes, _native
from ._errors import InvalidArgumentError, warn

# A tensor that has to be gathered, or fetched from a device, is saved in pieces of this size.
PIECE_BYTES = 16 << 20

Compression = bool | int | Literal["planes"] | None
Checksum = Literal["none", "crc32c", "sha256"] | None
Metadata = Mapping[str, Any] | None


class SaveOptions(TypedDict, total=False):
    """The keywords that every function that saves takes."""

    format: Literal["zt", "safetensors", "gguf", "npz"] | None
    """By default that of the last tensor extension in the name. Any other name, and bytes, get
    safetensors, or `.zt` if compression, a checksum or metadata that is not text is given."""
    checksum: Checksum
    """Stored with each tensor of a `.zt` file. By default `"crc32c"` if it is compressed."""
    max_shard_size: int | str | None
    """Writes safetensors as shards and an index. In bytes, or as `"5GB"` or `"500MiB"`."""
    sync: bool
    """Whether to wait until the file is on disk, as is the default."""


_DEFAULTS = SaveOptions(format=None, checksum=None, max_shard_size=None, sync=True)


# The role, the storage type, the logical type and the data. That is a buffer, or for a dense tensor
# a function that gives buffers one after the other.
Part = tuple[str, str, str | None, object]
# A tensor as the native layer takes it: the name, the shape, the format, the parts, the attributes.
Entry = tuple[str, Sequence[int], str, list[Part], dict[str, Any] | None]


def dense_entry(name: str, shape: Sequence[int], kind: str, data: object) -> Entry:
    storage_type, logical_type = _dtypes.stored_as(kind)
    return name, shape, "dense", [("data", storage_type, logical_type, data)], None


class Save:
    """A model that is checked and ready to be written, once."""

    def __init__(
        self,
        describe: Callable[[Mapping[str, Any], str], list[Entry]],
        tensors: Mapping[str, Any],
        path: str | os.PathLike[str] | None,
        metadata: Metadata,
        compression: Compression,
        options: SaveOptions,
    ) -> None:
        """`describe` is given the tensors and the file's name. Bytes have no `path`."""
        self.path = "<bytes>" if path is None else os.fsdecode(path)
        self.name = name = _native.display_name(self.path)
        if not isinstance(tensors, Mapping):
            kind = type(tensors).__name__
            raise InvalidArgumentError(f"{name}: the tensors must be a dict, not a {kind}")
        for key in tensors:
            if not isinstance(key, str):
                raise TypeError(f"{name}: a tensor's name must be a str, not {key!r}")
        if unknown := sorted(options.keys() - _DEFAULTS.keys()):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        choices = {**_DEFAULTS, **options, "compression": compression}
        if isinstance(size := options.get("max_shard_size"), str):
            choices["max_shard_size"] = _parse_size(size)
        attributes = None if metadata is None else dict(metadata)
        self.native = _native.Save(name, describe(tensors, name), attributes, choices)

    def to_file(self) -> None:
        _warn(self.name, self.native.to_file(self.path))

    def to_bytes(self) -> bytes:
        data, notes = self.native.to_bytes()
        _warn(self.name, notes)
        return data

    def in_background(self) -> Future[None]:
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        arguments = (self.native.in_background(self.path), self.name, future)
        if not _start_thread(arguments):
            _finish(*arguments)
        return future


def release_snapshot_memory() -> None:
    """Frees the memory that background saves keep for the next one."""
    _native.release_snapshot_memory()


def _start_thread(arguments: tuple[_native.BackgroundSave, str, Future[None]]) -> bool:
    """Fails once the interpreter no longer waits for new threads, as in a handler of `atexit`."""
    if sys.is_finalizing() or not threading.main_thread().is_alive():
        return False
    try:
        threading.Thread(target=_finish, args=arguments, name="ztensor-save", daemon=False).start()
    except RuntimeError:
        return False
    return True


def _finish(saving: _native.BackgroundSave, name: str, future: Future[None]) -> None:
    try:
        _warn(name, saving.wait())
    except BaseException as error:  # noqa: BLE001 - it goes to the future
        # Nobody may ever ask the future, and a lost checkpoint must not go unnoticed.
        logging.getLogger("ztensor").error("a background save failed: %s", error)
        future.set_exception(error)
    else:
        future.set_result(None)


def _warn(name: str, notes: list[str]) -> None:
    for note in notes:
        warn(f"{name}: {note}")


def _parse_size(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(I?))?B?", text.upper())):
        raise InvalidArgumentError(f"a size is written as '5GB' or '500MiB', not {text!r}")
    unit: int = (1024 if match[3] else 1000) ** " KMGT".index(match[2] or " ")
    return int(float(match[1]) * unit)
