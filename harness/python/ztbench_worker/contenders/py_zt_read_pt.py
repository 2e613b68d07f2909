"""Our Python package, on a torch file."""

from ..backends import Tensors
from . import py_zt


class Contender(py_zt.Contender):
    def write(self, tensors: Tensors) -> None:
        """Only the rehearsal's tiny file. The package writes no torch files, so it holds `.zt`."""
        self.path.write_bytes(self.library.save(tensors))
