"""Our Python package, on a GGUF file."""

from typing import ClassVar

from . import py_zt


class Contender(py_zt.Contender):
    # Only for the rehearsal's tiny file.
    format: ClassVar = "gguf"
