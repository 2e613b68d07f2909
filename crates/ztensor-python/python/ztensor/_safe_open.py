"""An open model, with the methods of safetensors' `safe_open`."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from . import _attributes, _dtypes, _native, _numpy
from ._errors import InvalidArgumentError
from ._indexing import Index
from ._loading import (
    IoMode,
    Loader,
    StrPath,
    open_model,
    read_all,
    read_named,
    read_slice,
    read_slices,
    wants_copies,
)

if TYPE_CHECKING:
    from ._torch import Device


class safe_open:
    """Opens a file in any format, a shard index or a model's folder, as safetensors does its own.

    `framework` is `"pt"` or `"np"`. Tensors own their memory. On the CPU, `copy=False` or
    `backend="mmap"` gives views of the file, as `Reader` describes. Tensors and slices outlive the
    `with` block, and threads can share the object. `select` opens only the tensors under that
    key, such as `"state_dict"`, and without it in their names. `dtype` gives the floating-point
    tensors of 16 bits or more in that type, converted while they are read.
    """

    def __init__(
        self,
        filename: StrPath,
        framework: str,
        device: "Device" = "cpu",
        *,
        backend: str | None = None,
        copy: bool | None = None,
        select: str | None = None,
        dtype: object = None,
        read_ahead: bool = True,
        io_mode: IoMode = "auto",
    ) -> None:
        self._loader = _loader(framework, device, wants_copies(copy, backend))
        model = open_model(filename, io_mode, read_ahead, select, dtype)
        self._name = model.name
        self._open: _native.Reader | None = model

    @property
    def _model(self) -> _native.Reader:
        if (model := self._open) is None:
            raise InvalidArgumentError(f"{self._name}: the file is closed")
        return model

    def keys(self) -> list[str]:
        """The tensors' names, sorted."""
        return self._model.sorted_names()

    def offset_keys(self) -> list[str]:
        """The tensors' names, in stored order."""
        return self._model.stored_names()

    def metadata(self) -> dict[str, str] | None:
        """The model's metadata, or `None` if it has none. What is not text comes as JSON.

        Such a value gets its type back when it is saved as GGUF or `.zt`.
        """
        return _attributes.read_as_text(self._model)

    def get_tensor(self, name: str) -> Any:
        """One tensor."""
        return self._loader.read(self._model, [name])[0]

    def get_tensors(self, names: Iterable[str] | None = None) -> dict[str, Any]:
        """The named tensors, or all of them. That is quicker than one call for each."""
        if names is None:
            return read_all(self._model, self._loader)
        return read_named(self._model, self._loader, names)

    def get_slice(self, name: str) -> "TensorSlice":
        """A tensor that is read only as far as it is indexed."""
        return TensorSlice(self._model, self._loader, name)

    def get_slices(self, indices: Mapping[str, Index]) -> dict[str, Any]:
        """A part of each named tensor, in one read: `{"w": numpy.s_[:, :64], "bias": ...}`."""
        return read_slices(self._model, self._loader, indices)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._open = None


class TensorSlice:
    """A tensor that has not been read. Indexing it reads the part that the index selects."""

    __slots__ = ("_loader", "_model", "_name", "_shape", "_type")

    def __init__(self, model: _native.Reader, loader: Loader, name: str) -> None:
        self._model, self._loader, self._name = model, loader, name
        self._type, self._shape = model.header(name)

    def get_shape(self) -> list[int]:
        """The shape of the whole tensor. Like an index, it counts values, also of packed types."""
        return list(self._shape)

    def get_dtype(self) -> str:
        """The type by safetensors' name, such as `"BF16"`, or by GGUF's, such as `"Q4_K"`."""
        return _dtypes.safetensors_name(self._type)

    def __getitem__(self, index: Index) -> Any:
        return read_slice(self._model, self._loader, self._name, index)


def _loader(framework: str, device: "Device", copy: bool) -> Loader:
    if framework in ("pt", "torch", "pytorch"):
        from . import _torch

        return _torch.Loader(device, copy)
    if framework not in ("np", "numpy"):
        raise InvalidArgumentError(
            f"the framework is 'pt' or 'np', not {framework!r}; "
            "others take what `ztensor.open(path).read(name)` gives through DLPack"
        )
    if device not in ("cpu", None):
        raise InvalidArgumentError(f"numpy arrays cannot be on {device!r}")
    return _numpy.Loader(copy)
