"""A tensor of any layout with all that its file says about it, whatever the framework."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _dtypes, _native, _numpy
from ._errors import InvalidArgumentError, ZTensorError
from ._numpy import Array
from ._saving import Entry, Part

if TYPE_CHECKING:
    from torch import Tensor as TorchTensor

    from ._torch import Device

_INDEX_ROLES = {"sparse_csr": ("indices", "indptr"), "sparse_coo": ("coords",)}
_DLPACK_CPU = (1, 0)


@dataclass(eq=False, repr=False, slots=True)
class TensorMetadata:
    """What a file says about one tensor."""

    name: str
    dtype: str
    """How its values are stored, by numpy's name: `"uint8"` for 8-bit floats and for blocks."""
    shape: list[int]
    """In values, also for quantized blocks."""
    format: str
    """`"dense"`, `"sparse_csr"`, `"sparse_coo"`, a kind of block such as `"gguf.q4_k"`, or other."""
    _: KW_ONLY
    type: str | None = None
    """What the stored values stand for, such as `"f8_e4m3fn"`, `"complex64"` or `"gguf.q4_k"`."""
    components: dict[str, dict[str, Any]] | None = None
    """The `dtype`, `type`, `offset`, stored `length` and `encoding` of each array, by its role."""
    attributes: dict[str, Any] | None = None
    viewable: bool = False
    """Whether a read with `copy=False` gives a view of the file."""

    def __repr__(self) -> str:
        logical = f" type={self.type!r}" if self.type else ""
        return (
            f"<TensorMetadata name={self.name!r} shape={self.shape} dtype={self.dtype!r}{logical}>"
        )


class Tensor:
    """A tensor as one or more numpy arrays, with its type, shape and attributes.

    A dense tensor has the component `data`, and so do quantized blocks. Sparse and other layouts
    have several, and need a `shape`. The fields mean what those of `TensorMetadata` do.

    Any library that has `from_dlpack` takes a dense one without a copy.
    """

    __slots__ = ("attributes", "components", "dtype", "format", "shape", "type")

    def __init__(
        self,
        components: Mapping[str, Array],
        *,
        shape: Sequence[int] | None = None,
        dtype: object = None,
        format: str = "dense",
        type: str | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(components, Mapping):
            raise TypeError("the components must be a dict of arrays")
        values = components.get(_main_role(format, list(components)))
        if shape is None:
            if values is None or format != "dense":
                raise ValueError("only a dense tensor with a 'data' component can omit its shape")
            shape = values.shape
        if dtype is None:
            if values is None:
                raise ValueError(f"the components of this {format} tensor lack its values")
            dtype = values.dtype
        self.components = dict(components)
        self.shape = list(shape)
        self.dtype = str(dtype)
        self.format = format
        self.type = type
        self.attributes = None if attributes is None else dict(attributes)

    def numpy(self) -> Array:
        """A dense tensor's values in their logical type, or its quantized blocks as bytes."""
        data, kind = self._data(), self.type
        if kind not in _dtypes.NAMES or data.dtype == _numpy.dtype_of(kind):
            return data
        stored = _numpy.as_bytes(np.ascontiguousarray(data))
        if kind in _dtypes.NARROW:
            return _numpy.unpack(stored, kind, self.shape)
        return stored.view(_numpy.dtype_of(kind)).reshape(self.shape)

    def torch(self, *, device: "Device" = "cpu") -> "TorchTensor":
        """As `numpy`, for torch. On the CPU the two share their memory."""
        from . import _torch

        array, kind = self._array()
        tensor = _torch.from_native(array)
        tensor = tensor.view(_torch.dtype_of(kind, array.element))
        return tensor.to(_torch.Loader(device).device)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device not in (None, _DLPACK_CPU):
            raise BufferError("this tensor is on the CPU")
        is_copied = bool(copy) or not _can_share(self._data())
        if is_copied and copy is False:
            raise BufferError("this tensor's array cannot be shared without a copy")
        array, _ = self._array(copy=is_copied)
        if max_version is None or max_version[0] < 1:
            return array.capsule(False)
        return array.versioned_capsule(is_copied)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __repr__(self) -> str:
        return f"<ztensor.Tensor shape={self.shape} dtype={self.dtype!r} format={self.format!r}>"

    def _data(self) -> Array:
        if not is_one_array(self.format) or "data" not in self.components:
            roles = list(self.components)
            raise ZTensorError(f"this {self.format} tensor is no single array, but {roles}")
        return self.components["data"]

    def _array(self, copy: bool = False) -> tuple[_native.Array, str]:
        """The native form, and the most exact name of the type."""
        data = self._data()
        own = _numpy.type_name(data, "this tensor")
        kind, stored = self.type or own, _numpy.stored_bytes(data, own)
        if copy or not _can_share(data):
            stored = stored.copy()
        if kind in _dtypes.COMPLEX or kind in _dtypes.USUAL_FLOAT8:
            return _native.Array(stored, kind, self.shape), kind
        shape = data.shape if stored.size == data.nbytes else stored.shape
        return _native.Array(stored, _dtypes.stored_as(own)[0], shape), kind


def is_one_array(format: str) -> bool:
    return format == "dense" or format.startswith("gguf.")


def describe(model: _native.Reader, name: str) -> TensorMetadata:
    fields = model.describe(name)
    for component in fields["components"].values():
        component["dtype"] = _dtypes.STORAGE[component["dtype"]]
    values = next(iter(fields["components"].values()))
    fields["attributes"] = fields["attributes"] or None
    return TensorMetadata(name, values["dtype"], type=values["type"], **fields)


def read(model: _native.Reader, names: Sequence[str], copy: bool) -> dict[str, Tensor]:
    described = [describe(model, name) for name in dict.fromkeys(names)]
    simple = [
        it.name for it in described if is_one_array(it.format) and len(it.components or ()) == 1
    ]
    arrays = dict(zip(simple, model.read(simple, copy), strict=True))
    tensors = {}
    for it in described:
        parts = [("data", arrays[it.name])] if it.name in arrays else model.read_components(it.name)
        components = {role: _as_stored(array) for role, array in parts}
        if it.name not in arrays and it.format == "dense" and it.type is None:
            components["data"] = components["data"].reshape(it.shape)
        tensors[it.name] = Tensor(
            components,
            shape=it.shape,
            dtype=it.dtype,
            format=it.format,
            type=it.type,
            attributes=it.attributes,
        )
    return tensors


def entry(name: str, tensor: Tensor, file: str) -> Entry:
    main = _main_role(tensor.format, list(tensor.components))
    parts: list[Part] = []
    for role, values in tensor.components.items():
        place = f"{file}: {role!r} of tensor {name!r}"
        array = _numpy.to_save(values, place)
        if role in _INDEX_ROLES.get(tensor.format, ()):
            if array.dtype.kind not in "iu":
                raise InvalidArgumentError(f"{place} holds {array.dtype}, not indices")
            array = array.astype(np.uint64, copy=False)
        kind = _numpy.type_name(array, place)
        storage, logical = _dtypes.stored_as(kind)
        # Blocks are named by the format.
        if role == main and tensor.type not in (None, tensor.format):
            logical = tensor.type
        parts.append((role, storage, logical, _numpy.stored_bytes(array, kind)))
    return name, tensor.shape, tensor.format, parts, tensor.attributes


def _main_role(format: str, roles: list[str]) -> str:
    """The component that holds the values."""
    if is_one_array(format) or not roles:
        return "data"
    usual = "values" if format in _INDEX_ROLES else "packed_weight"
    return usual if usual in roles or format in _INDEX_ROLES else roles[0]


def _can_share(array: Array) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.writeable and flags.aligned and array.dtype.isnative


def _as_stored(array: _native.Array) -> Array:
    element = array.element
    shape = (*array.shape, 2) if element in _dtypes.COMPLEX else array.shape
    return _numpy.over(array, shape, _dtypes.stored_as(element)[0])
