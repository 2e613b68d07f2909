"""The package's exceptions.

Upstream's package and safetensors raise different classes for the same fault. Each class here
derives from all of them, so that the `except` clauses of either kind of program still match.
"""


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
