"""The package's exceptions and warnings.

Upstream's package and safetensors raise different classes for the same fault. Each class here
derives from all of them, so that the `except` clauses of either kind of program still match.
"""

import os
import sys
import warnings


class ZTensorError(RuntimeError):
    """A file is damaged, or holds or is asked to hold something that is not supported."""


class TensorNotFoundError(ZTensorError, KeyError):
    """The model has no tensor of this name."""

    def __str__(self) -> str:
        # `KeyError` would show the message in quotes.
        return Exception.__str__(self)


class InvalidArgumentError(ZTensorError, ValueError):
    """A call does not fit its tensors or its file."""


SafetensorError = ZTensorError


class CopyWarning(UserWarning):
    """Views were asked for, and some tensors had to be copied."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Points at the line that called the package."""
    package, frame, level = os.path.dirname(__file__), sys._getframe(), 1
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == package:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
