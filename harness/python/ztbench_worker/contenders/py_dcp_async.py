"""`py_dcp` in the scenario `checkpoint`, saving in the background."""

from .checkpoint.py_dcp import Contender

__all__ = ["Contender"]
