"""Our Python package and upstream's are both called `ztensor`. This tells them apart."""

import importlib.metadata
import importlib.util
import sys
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

NAME = "ztensor"
# Where `ztbench peers install` puts ours, out of the way of upstream's.
OUR_FOLDER = Path(sys.prefix, "ztbench-ztensor")
# Only our package has this among its keywords.
OUR_KEYWORD = "ztbench"

# The modules of the one that was imported and is not chosen now. Neither can be imported twice.
_set_aside: dict[bool, dict[str, ModuleType]] = {}


@cache
def find(ours: bool) -> importlib.metadata.Distribution | None:
    for found in importlib.metadata.distributions(name=NAME, path=[*sys.path, str(OUR_FOLDER)]):
        if (OUR_KEYWORD in "".join(found.metadata.get_all("Keywords") or [])) == ours:
            return found
    return None


def choose(ours: bool) -> None:
    """Makes `import ztensor` give this one, which must be installed."""
    if present := sys.modules.get(NAME):
        names = [name for name in sys.modules if name.partition(".")[0] == NAME]
        _set_aside[_is_ours(present)] = {name: sys.modules.pop(name) for name in names}
    if ours in _set_aside:
        sys.modules.update(_set_aside.pop(ours))
        return
    installed = find(ours)
    # An editable install has its code elsewhere on the path.
    spec = installed and PathFinder.find_spec(NAME, [str(installed.locate_file("")), *sys.path])
    if not (spec and spec.loader):
        raise ModuleNotFoundError(f"No module named {NAME!r}")
    module = sys.modules[NAME] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        if _is_ours(module) != ours:
            raise ImportError(f"{spec.origin} is the other package of this name")
    except BaseException:
        del sys.modules[NAME]
        raise


def _is_ours(package: ModuleType) -> bool:
    return hasattr(package, "safe_open")
