"""Arrays of any library that speaks DLPack, in the types that numpy lacks too."""

import ctypes
from typing import Any

import numpy as np

from .arrays import Array

UNSIGNED = 1
# By DLPack's code for the type.
EXTRA_TYPES = {
    4: "bf16",
    10: "f8_e4m3fn",
    11: "f8_e4m3fnuz",
    12: "f8_e5m2",
    13: "f8_e5m2fnuz",
    14: "f8_e8m0",
}
# In a `DLTensor` the code follows a pointer, the device's two integers, and the rank.
CODE_OFFSET = ctypes.sizeof(ctypes.c_void_p) + 12

_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Exported:
    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule


def to_numpy(value: Any) -> tuple[Array, str | None]:
    """Shares the memory. A type that numpy lacks comes as unsigned integers, and with its name."""
    try:
        return np.from_dlpack(value), None
    except (RuntimeError, BufferError):
        capsule = value.__dlpack__()
        code = ctypes.c_uint8.from_address(_contents(capsule, b"dltensor") + CODE_OFFSET)
        if (real := EXTRA_TYPES.get(code.value)) is None:
            raise
    code.value = UNSIGNED
    return np.from_dlpack(_Exported(capsule)), real
