"""A model's metadata, with the types that GGUF needs to get back."""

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


_TYPED: dict[type, Any] = {int: _Int, float: _Float, list: _List}


def read(model: _native.Reader) -> dict[str, Any]:
    """The type goes with the value, so that it survives a copy of the dict."""
    attributes = model.attributes() or {}
    for key, gguf_type in model.unusual_gguf_types():
        if typed := _TYPED.get(type(attributes[key])):
            attributes[key] = typed(attributes[key])
            attributes[key].gguf_type = gguf_type
    return attributes
