"""`py_zt` in the scenario `checkpoint`, saving in the background."""

from .checkpoint.py_zt import Contender

__all__ = ["Contender"]
