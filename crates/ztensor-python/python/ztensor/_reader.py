"""An open model, with the methods of upstream's reader."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, overload

from . import _attributes, _filling, _native, _numpy, _tensor
from ._errors import InvalidArgumentError
from ._indexing import Index
from ._loading import IoMode, Loader, StrPath, open_model, read_named, read_slices
from ._numpy import Array
from ._tensor import Tensor, TensorMetadata

if TYPE_CHECKING:
    import torch

    from ._torch import Device

# Not `Sequence[str]`, which one name is too.
Names = list[str] | tuple[str, ...]


class Reader:
    """A file in any format, a shard index or a model's folder. Opening reads only headers.

    A read gives new memory, and checks stored checksums. With `copy=False` it gives writable,
    copy-on-write views of the file, which nothing may then write into. Where the file holds no
    plain values to view, it copies, with a `CopyWarning`. Either result outlives the reader.
    Threads can share a reader.

    With `read_ahead`, a thread fetches new views from the disk, and a program that goes through a
    cold model one tensor at a time has the following tensors read ahead.

    `io_mode` says whether cold copies are read through the page cache: always with `"buffered"`,
    never with `"direct"`, and with `"auto"` where that costs no time.
    """

    def __init__(self, path: StrPath, *, read_ahead: bool = True, io_mode: IoMode = "auto") -> None:
        model = open_model(path, io_mode, read_ahead)
        self._name = model.name
        self._open: _native.Reader | None = model

    @property
    def _model(self) -> _native.Reader:
        if (model := self._open) is None:
            raise InvalidArgumentError(f"{self._name}: the reader is closed")
        return model

    @property
    def format(self) -> str:
        """Such as `"zt"` or `"gguf"`. As in upstream's package, a torch file is a `"pickle"`."""
        name = self._model.format
        return "pickle" if name == "torch" else name

    @property
    def attributes(self) -> dict[str, Any]:
        """The model's own metadata. Saved as GGUF, each value has the type that it had."""
        return _attributes.read(self._model)

    @property
    def skipped(self) -> dict[str, str]:
        """The entries that cannot be read as tensors, each with the reason."""
        return dict(self._model.skipped())

    def keys(self) -> list[str]:
        """The tensors' names, sorted."""
        return self._model.sorted_names()

    @overload
    def metadata(self, name: str) -> TensorMetadata: ...
    @overload
    def metadata(self, name: Names) -> list[TensorMetadata]: ...
    def metadata(self, name: str | Names) -> TensorMetadata | list[TensorMetadata]:
        """What the file says about a tensor, or about each of a list."""
        if isinstance(name, str):
            return _tensor.describe(self._model, name)
        return [_tensor.describe(self._model, one) for one in _names(name)]

    @overload
    def read_numpy(self, name: str, *, copy: bool = True) -> Array: ...
    @overload
    def read_numpy(
        self, name: Names | Mapping[str, Index], *, copy: bool = True
    ) -> dict[str, Array]: ...
    def read_numpy(self, name: str | Names | Mapping[str, Index], *, copy: bool = True) -> Any:
        """One dense tensor for a name, or for a list of names a dict in the order of the file.

        A dict from names to indices, such as `{"w": numpy.s_[:, :64]}`, gives those slices. One call
        for many tensors or slices is quicker than one for each.
        """
        return self._read(_numpy.Loader(copy), name)

    @overload
    def read_torch(
        self, name: str, *, copy: bool = True, device: "Device" = "cpu"
    ) -> "torch.Tensor": ...
    @overload
    def read_torch(
        self, name: Names | Mapping[str, Index], *, copy: bool = True, device: "Device" = "cpu"
    ) -> "dict[str, torch.Tensor]": ...
    def read_torch(
        self,
        name: str | Names | Mapping[str, Index],
        *,
        copy: bool = True,
        device: "Device" = "cpu",
    ) -> Any:
        """As `read_numpy`, as torch tensors on `device`."""
        from . import _torch

        return self._read(_torch.Loader(device, copy), name)

    def read_tensors(self, names: Sequence[str], *, copy: bool = True) -> dict[str, Array]:
        """As `read_numpy` with a list."""
        return self.read_numpy(list(names), copy=copy)

    @overload
    def read(self, name: str, *, copy: bool = True) -> Tensor: ...
    @overload
    def read(self, name: Names, *, copy: bool = True) -> dict[str, Tensor]: ...
    def read(self, name: str | Names, *, copy: bool = True) -> Tensor | dict[str, Tensor]:
        """A tensor of any layout, sparse and quantized too, or a dict of them for a list."""
        if isinstance(name, str):
            return _tensor.read(self._model, [name], copy)[name]
        return _tensor.read(self._model, self._model.by_offset(_names(name)), copy)

    def read_into(
        self,
        name: "str | Mapping[str, Array | torch.Tensor]",
        dst: "Array | torch.Tensor | None" = None,
    ) -> None:
        """Fills `dst` with a tensor, or each value of a dict with the tensor of its name.

        A target is a numpy array, or a torch tensor on any device, of the tensor's shape. A
        contiguous one of the stored type is filled directly, and any other gets a converted copy.
        Floats do not go into integers, nor integers into a type that is too small for them.
        """
        if isinstance(name, str):
            if dst is None:
                raise TypeError("one name needs a `dst` to be read into")
            name = {name: dst}
        _filling.fill(self._model, name)

    def close(self) -> None:
        """Lets go of the files now. Tensors that were read stay valid."""
        self._open = None

    def __getitem__(self, name: str) -> Array:
        return self.read_numpy(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._model

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self._model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Leaves the reader open, since programs for upstream's package may go on using it."""

    def __repr__(self) -> str:
        state = "closed" if self._open is None else f"{self.format}, {len(self)} tensor(s)"
        return f"<ztensor.Reader [{state}]>"

    def _read(self, loader: Loader, name: str | Names | Mapping[str, Index]) -> Any:
        if isinstance(name, str):
            return loader.read(self._model, [name])[0]
        if isinstance(name, Mapping):
            return read_slices(self._model, loader, name)
        return read_named(self._model, loader, self._model.by_offset(_names(name)))


def open(path: StrPath, *, read_ahead: bool = True, io_mode: IoMode = "auto") -> Reader:
    """Opens a file, a shard index or a model's folder. The content tells the format."""
    return Reader(path, read_ahead=read_ahead, io_mode=io_mode)


def _names(names: Names) -> Names:
    if not isinstance(names, list | tuple) or not all(isinstance(it, str) for it in names):
        raise TypeError("tensors are named by a str, or by a list of them")
    return names
