"""A nested state, to and from the text in which the library keeps its tree."""

import json
import math
import struct
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
import torch
from torch.torch_version import TorchVersion

from . import _numpy
from ._errors import InvalidArgumentError

KEY = "ztensor.state"

# What the text says of a tensor: its `name`, and perhaps its `kind` and its tie.
Leaf = dict[str, Any]
Path = tuple[Any, ...]

_VERSION = 1
_MAX_DEPTH = 128
_FACTORIES = {None: None} | {it.__name__: it for it in (dict, list, set, int, float)}
_NUMPY_NUMBERS = {"bool", "bf16", "f16", "f32", "f64", "complex64", "complex128"} | {
    f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)
}


def name_of(path: Path) -> str:
    return ".".join(map(str, path)) if path else "data"


class Encoder:
    """Takes a state apart. A class that would not come back as it is is refused."""

    def __init__(self, state: object, file: str) -> None:
        self.file = file
        self.items: list[Any] = [_VERSION]
        # By name. A leaf can be changed until `text` is called.
        self.tensors: dict[str, tuple[Any, Leaf]] = {}
        self.clashes = 0
        self.add(state, ())

    def text(self) -> str:
        return json.dumps(self.items, ensure_ascii=False, separators=(",", ":"))

    def add(self, value: Any, path: Path) -> None:
        kind, put = type(value), self.items.append
        if kind in (torch.Tensor, torch.nn.Parameter, np.ndarray, np.memmap):
            put({"tensor": self.leaf(value, path)})
        elif value is None or kind is bool:
            put(value)
        elif kind is int:
            put(value if value.bit_length() < 64 else {"int": _int_bytes(value).hex()})
        elif kind is float:
            put(value if math.isfinite(value) else {"float": struct.pack("<d", value).hex()})
        elif kind in (str, TorchVersion):
            put(self.valid_text(value, path))
        elif kind is bytes:
            put({"bytes": value.hex()})
        elif kind in (list, tuple, dict):
            self.add_container(value, path)
        elif (parts := self.instance_parts(value, path)) is not None:
            put({"class": parts[0]})
            self.add(parts[1], path)
            self.add(parts[2], (*path, "_metadata"))
        else:
            self.refuse(path, f"only code could rebuild a {kind.__module__}.{kind.__qualname__}")

    def add_container(self, value: Any, path: Path) -> None:
        if len(path) >= _MAX_DEPTH:
            self.refuse(path[:4], f"it contains itself, or is nested over {_MAX_DEPTH} deep")
        self.items.append({type(value).__name__: len(value)})
        if not isinstance(value, dict):
            for index, item in enumerate(value):
                self.add(item, (*path, index))
            return
        for key, item in value.items():
            if type(key) not in (str, int) and not isinstance(key, np.integer):
                self.refuse(path, f"its key {key!r} is neither text nor an integer")
            self.add(key, path)
            self.add(item, (*path, key))

    def instance_parts(self, value: Any, path: Path) -> tuple[str, object, object] | None:
        """The class's name, the contents, and what else it keeps."""
        kind = type(value)
        if kind in (OrderedDict, Counter):
            return kind.__name__, dict(value), getattr(value, "_metadata", None)
        if kind is defaultdict and value.default_factory in _FACTORIES.values():
            return "defaultdict", dict(value), getattr(value.default_factory, "__name__", None)
        if kind is deque:
            return "deque", list(value), value.maxlen
        if kind is set:
            return "set", tuple(value), None
        if kind is complex:
            return "complex", (value.real, value.imag), None
        if kind is torch.Size:
            return "torch.Size", tuple(value), None
        if kind is torch.dtype:
            return "torch.dtype", str(value).removeprefix("torch."), None
        if kind is torch.device:
            index = () if value.index is None else (value.index,)
            return "torch.device", (value.type, *index), None
        if isinstance(value, np.generic):
            name = _numpy.type_name(np.asarray(value), f"{self.file}: {name_of(path)!r}")
            number = value.item()
            if name in _NUMPY_NUMBERS:
                parts = (number.real, number.imag) if isinstance(number, complex) else number
                return f"numpy.{name}", parts, None
        return None

    def leaf(self, tensor: Any, path: Path) -> Leaf:
        name = joined = name_of(path)
        while name in self.tensors or name == "__metadata__":
            self.clashes += 1
            name = f"{joined}#{self.clashes}"
        leaf: Leaf = {"name": name}
        if isinstance(tensor, np.ndarray):
            leaf["kind"] = "numpy"
        elif isinstance(tensor, torch.nn.Parameter):
            leaf["kind"] = "parameter"
        if getattr(tensor, "requires_grad", False):
            leaf["requires_grad"] = True
        self.tensors[name] = tensor, leaf
        return leaf

    def valid_text(self, text: str, path: Path) -> str:
        try:
            return text.encode().decode()
        except UnicodeError:
            self.refuse(path, "UTF-8 cannot hold its text")

    def refuse(self, path: Path, reason: str) -> NoReturn:
        place = "".join(f"[{key!r}]" for key in path)
        dotted = f" ({name_of(path)!r})" if len(path) > 1 else ""
        raise InvalidArgumentError(f"{self.file}: state{place}{dotted} cannot be saved: {reason}")


def _int_bytes(value: int) -> bytes:
    return value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)


class Decoder:
    """Puts a state together from a text that the library has checked."""

    def __init__(self, text: str) -> None:
        self.items: list[Any] = json.loads(text)[1:]
        # The path and the reason of each part that is left out.
        self.skipped: list[tuple[str, str]] = []

    def leaves(self) -> Iterator[Leaf]:
        for item in self.items:
            if type(item) is dict:
                yield from [item["tensor"]] if "tensor" in item else []
                yield from ({"name": it} for it in item.get("skipped", {}).get("tensors", ()))

    def state(self, tensors: Mapping[str, Any]) -> Any:
        self.rest, self.tensors = iter(self.items), tensors
        return _or_none(self.node(()))

    def node(self, path: Path) -> Any:
        if type(item := next(self.rest)) is not dict:
            return item
        [(tag, content)] = item.items()
        if tag == "tensor":
            return self.tensors[content["name"]]
        if tag == "dict":
            entries = ((key := self.node(path), self.node((*path, key))) for _ in range(content))
            return {key: value for key, value in entries if value is not _LEFT_OUT}
        if tag in ("list", "tuple"):
            items = [_or_none(self.node((*path, index))) for index in range(content)]
            return items if tag == "list" else tuple(items)
        if tag == "class":
            return self.instance(content, self.node(path), _or_none(self.node(path)), path)
        if tag == "skipped":
            return self.left_out(content, name_of(path) if path else "")
        data = bytes.fromhex(content)
        if tag == "int":
            return int.from_bytes(data, "little", signed=True)
        return struct.unpack("<d", data)[0] if tag == "float" else data

    def left_out(self, skipped: dict[str, Any], name: str) -> Any:
        """An object that held tensors becomes a dict of them, as a module's state dict is."""
        self.skipped.append((name or "(top level)", skipped["reason"]))
        inside = {
            "data" if it == name else it.removeprefix(f"{name}."): self.tensors[it]
            for it in skipped.get("tensors", ())
        }
        return inside or _LEFT_OUT

    def instance(self, name: str, value: Any, extra: Any, path: Path) -> Any:
        if (number := name.removeprefix("numpy.")) in _NUMPY_NUMBERS:
            kind = _numpy.dtype_of(number).type
            return kind(complex(*value) if isinstance(value, tuple) else value)
        if name not in _CLASSES:
            self.skipped.append((name_of(path), f"its class {name!r} is unknown; it is left plain"))
            return value
        return _CLASSES[name](value, extra)


_LEFT_OUT = object()


def _or_none(value: object) -> object:
    return None if value is _LEFT_OUT else value


def _with_metadata(mapping: Any, metadata: object) -> object:
    if metadata is not None:
        mapping._metadata = metadata
    return mapping


def _dtype(name: str, _: object) -> torch.dtype:
    if not isinstance(dtype := vars(torch).get(name), torch.dtype):
        raise TypeError(f"this torch has no type {name!r}")
    return dtype


_CLASSES: dict[str, Callable[[Any, Any], object]] = {
    "OrderedDict": lambda value, extra: _with_metadata(OrderedDict(value), extra),
    "Counter": lambda value, extra: _with_metadata(Counter(value), extra),
    "defaultdict": lambda value, extra: defaultdict(_FACTORIES[extra], value),
    "deque": deque,
    "set": lambda value, _: set(value),
    "complex": lambda value, _: complex(*value),
    "torch.Size": lambda value, _: torch.Size(value),
    "torch.dtype": _dtype,
    "torch.device": lambda value, _: torch.device(*value),
}
