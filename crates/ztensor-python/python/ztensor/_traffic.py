"""What loads from URLs have cost."""

from typing import NamedTuple

from . import _native


class Traffic(NamedTuple):
    """HTTP requests, with redirects and retries, and the bytes of their replies."""

    requests: int
    bytes: int


def traffic() -> Traffic:
    """All that this process has fetched so far."""
    return Traffic(*_native.traffic())
