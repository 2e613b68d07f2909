"""Tensors inside nested containers, under the names that our reader gives them."""

from typing import Any

from .backends import Tensors

# `flatten` for a line that is to be pasted.
FLATTEN_CODE = (
    "flat = lambda x, *at: {'.'.join(map(str, at)) or 'data': x} if hasattr(x, 'shape') else "
    "{n: t for k, v in (x.items() if isinstance(x, dict) else enumerate(x) "
    "if isinstance(x, (list, tuple)) else ()) for n, t in flat(v, *at, k).items()}"
)


def is_flat(loaded: Any, kind: type) -> bool:
    return isinstance(loaded, dict) and all(
        isinstance(key, str) and isinstance(value, kind) for key, value in loaded.items()
    )


def flatten(loaded: Any, kind: type) -> Tensors:
    """Each value of type `kind`, named by the keys and indices that lead to it."""
    found: Tensors = {}

    def visit(value: Any, keys: tuple[str, ...], parents: tuple[int, ...]) -> None:
        if isinstance(value, kind):
            found.setdefault(".".join(keys) if keys else "data", value)
        elif isinstance(value, dict | list | tuple) and id(value) not in parents:
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                visit(item, (*keys, str(key)), (*parents, id(value)))

    visit(loaded, (), ())
    return found
