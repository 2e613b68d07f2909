"""A model's metadata, with the types that GGUF needs to get back."""

import json
from typing import Any

from . import _native


class _Typed:
    """A value that a GGUF file stores in another type than a save would choose for it."""

    gguf_type: bytes


class _Int(_Typed, int):
    pass


class _Float(_Typed, float):
    pass


class _List(_Typed, list[Any]):
    pass


class _Text(str):
    """The JSON of a value. A save stores the value itself if its format can."""

    typed_value: Any


_TYPED: dict[type, Any] = {int: _Int, float: _Float, list: _List}


def read(model: _native.Reader) -> dict[str, Any]:
    """The type goes with the value, so that it survives a copy of the dict."""
    attributes = model.attributes()
    for key, gguf_type in model.unusual_gguf_types():
        if typed := _TYPED.get(type(attributes[key])):
            attributes[key] = typed(attributes[key])
            attributes[key].gguf_type = gguf_type
    return attributes


def read_as_text(model: _native.Reader) -> dict[str, str] | None:
    if not model.has_attributes():
        return None
    return {key: it if isinstance(it, str) else _as_text(it) for key, it in read(model).items()}


def _as_text(value: Any) -> str:
    text = _Text(json.dumps(_jsonable(value)))
    text.typed_value = value
    return text


def _jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_jsonable(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_jsonable(item) for item in value]
    return value.hex() if isinstance(value, bytes) else value
