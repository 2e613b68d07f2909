"""For formats that keep each tensor under its own name in a folder."""

import math
import os
from pathlib import Path
from urllib.parse import quote, unquote

from .arrays import Array

LONGEST_FILE_NAME = 255


def entry_name(tensor: str) -> str:
    """A file name that stays inside the folder, whatever the tensor is called."""
    name = quote(tensor, safe="")
    return "%2E" + name[1:] if name.startswith(".") else name


def tensor_names(folder: Path, suffix: str = "") -> list[str]:
    entries = sorted(entry for entry in os.listdir(folder) if entry != "zarr.json")
    return [unquote(entry.removesuffix(suffix)) for entry in entries]


def name_refusal(tensor: str, suffix: str = "") -> str | None:
    entry = entry_name(tensor) + suffix
    if entry in ("", "zarr.json") or len(entry) > LONGEST_FILE_NAME:
        return "its name cannot be a file name"
    return None


def chunk_shape(array: Array, chunk_bytes: int) -> tuple[int, ...]:
    """Whole rows, spread evenly, since Zarr pads the last chunk to full size."""
    if array.ndim == 0:
        return ()
    count, *row = (max(1, extent) for extent in array.shape)
    fitting = max(1, chunk_bytes // (math.prod(row) * array.itemsize))
    chunks = math.ceil(count / fitting)
    return (math.ceil(count / chunks), *row)
