"""Writes a `.zt` file one tensor at a time, and edits one."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike

from . import _native, _numpy, _tensor
from ._errors import warn
from ._loading import StrPath
from ._saving import Checksum, Compression
from ._tensor import Tensor

if TYPE_CHECKING:
    import torch


class Writer:
    """Writes a `.zt` file, one tensor at a time.

    The file appears whole when `finish` is called, or when a `with` block ends without an
    exception. Until then, and after any failure, the path holds what it held before.

    `compress` is `True` for zstd, a level of zstd, or `"planes"` for byte planes. A compressed
    tensor gets the checksum `"crc32c"`, unless `checksum` says otherwise.
    """

    _is_open = False

    def __init__(self, path: StrPath) -> None:
        self._start(path, append=False)

    @classmethod
    def append(cls, path: StrPath) -> Self:
        """A writer that starts with all that the `.zt` file at `path` holds."""
        writer = cls.__new__(cls)
        writer._start(path, append=True)
        return writer

    def _start(self, path: StrPath, append: bool) -> None:
        self._native = _native.Writer(os.fsdecode(path), append)
        self._path, self._is_open = _native.display_name(os.fsdecode(path)), True
        self._process = os.getpid()

    def write(
        self, name: str, data: Tensor, *, compress: Compression = None, checksum: Checksum = None
    ) -> None:
        """Adds a tensor of any layout, with its attributes."""
        if not isinstance(data, Tensor):
            raise TypeError(f"`write` takes a ztensor.Tensor, not a {type(data).__name__}")
        self._native.add(_tensor.entry(name, data, self._path), compress, checksum)

    def write_numpy(
        self,
        name: str,
        data: ArrayLike,
        *,
        compress: Compression = None,
        checksum: Checksum = None,
    ) -> None:
        """Adds an array, contiguous or not."""
        self._native.add(_numpy.entry(name, data, self._path), compress, checksum)

    def write_torch(
        self,
        name: str,
        data: "torch.Tensor",
        *,
        compress: Compression = None,
        checksum: Checksum = None,
    ) -> None:
        """Adds a torch tensor from any device, contiguous or not."""
        from . import _torch

        self._native.add(_torch.entry(name, data, self._path), compress, checksum)

    def add(
        self, name: str, data: ArrayLike, compress: Compression = None, checksum: Checksum = None
    ) -> None:
        """The same as `write_numpy`."""
        self.write_numpy(name, data, compress=compress, checksum=checksum)

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        """Sets items of the file's own metadata."""
        self._native.set_attributes(dict(attributes))

    def finish(self) -> int:
        """Completes the file, waits until it is on disk, and returns its size in bytes."""
        self._is_open = False
        return self._native.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            if self._is_open and kind is None:
                self.finish()
        finally:
            self._is_open = False
            self._native.discard()

    def __del__(self) -> None:
        if self._is_open and self._process == os.getpid():
            warn(f"{self._path}: nothing was saved, since its writer was dropped before `finish`")

    def __repr__(self) -> str:
        return f"<ztensor.Writer ({'open' if self._is_open else 'finished'})>"


def remove_tensors(input: StrPath, output: StrPath, names: Sequence[str]) -> None:
    """Writes the `.zt` file `input` to `output` without the named tensors. They may be one path."""
    _native.remove_tensors(input, output, names)


def replace_tensor(path: StrPath, name: str, data: "ArrayLike | torch.Tensor") -> None:
    """Gives a dense tensor of a `.zt` file new values, of its type and in its shape or flat.

    `bytes` are stored as they are. The file is replaced as a whole, so views of it keep the old
    values.
    """
    file = _native.display_name(os.fsdecode(path))
    if isinstance(data, bytes | bytearray):
        _native.replace_tensor(path, name, data)
    elif hasattr(data, "untyped_storage"):
        from . import _torch

        tensor: Any = data
        _native.replace_values(path, _torch.entry(name, tensor, file))
    else:
        _native.replace_values(path, _numpy.entry(name, data, file))
