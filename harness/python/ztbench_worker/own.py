"""The user's own functions: where they are, and what to say when they fail."""

import importlib
import importlib.metadata
import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from .protocol import Failed

WORKER = str(Path(__file__).parents[1])
MOST_FRAMES = 12
LONGEST_MESSAGE = 600


@dataclass(frozen=True)
class Target:
    """`module:function`. A module that is named by its file has that file's path."""

    module: str
    function: str
    file: str | None

    def __str__(self) -> str:
        return f"{self.module}:{self.function}"

    def code(self) -> str:
        """A statement that defines the function's name."""
        name = self.function.partition(".")[0]
        if self.file:
            return f"import runpy; {name} = runpy.run_path({self.module!r})[{name!r}]"
        return f"from {self.module} import {name}"


@dataclass(frozen=True)
class Own:
    """What the runner says of the contender, in this worker's one argument."""

    name: str
    load: Target
    save: Target | None
    # The format that the user named, and the contender that writes its file unless `save` does.
    reads: str | None
    file_of: str | None
    # The folder in which the runner has put a tiny file of its format.
    rehearsal: str | None
    # What comes first on the import path.
    paths: list[str]
    # For a revision: the repository, and the folder of its copy and of what was installed for it.
    repository: str | None
    copy: str | None


@cache
def current() -> Own:
    """Only for a worker that serves the user's functions."""
    fields = json.loads(sys.argv[1])
    targets = {key: fields[key] and Target(**fields[key]) for key in ("load", "save")}
    return Own(**fields | targets)


@cache
def find(target: Target) -> Callable[..., Any]:
    # The user's folder is only read.
    sys.dont_write_bytecode = True
    module = call(f"importing {target.module}", _import, target)
    try:
        function: Callable[..., Any] = reduce(getattr, target.function.split("."), module)
    except AttributeError:
        names = [name for name, it in vars(module).items() if callable(it) and name[0] != "_"]
        has = f"; it has {', '.join(names[:10])}" if names else ""
        raise Failed(f"{target.module} has no `{target.function}`{has}") from None
    if not callable(function):
        raise Failed(f"{target} is of type {type(function).__name__}, not a function")
    return function


def call(what: object, function: Callable[..., Any], *arguments: Any) -> Any:
    """Whatever `function` raises becomes the reason of a failure, with its traceback."""
    try:
        return function(*arguments)
    except Failed:
        raise
    except BaseException as error:  # noqa: BLE001 - `sys.exit` and a Rust panic are no Exception
        raise Failed(f"{what} raised {_explain(error)}") from None


def version(target: Target) -> str:
    """That of the package that holds the function, if it has one."""
    package = _import(target).__name__.partition(".")[0]
    if isinstance(declared := getattr(sys.modules[package], "__version__", None), str):
        return declared
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return ""


def tiny_file() -> Path | None:
    folder = current().rehearsal
    return next(Path(folder).glob("*"), None) if folder else None


def check_origin() -> None:
    """Code from elsewhere would be the same in every revision, and would clear any change."""
    own = current()
    if not (own.copy and own.repository):
        return
    modules = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    files = [file for module in modules if isinstance(file := module.get("__file__"), str)]
    named = [target.file for target in (own.load, own.save) if target]
    elsewhere = (own.copy, WORKER, os.path.dirname(os.__file__))
    for file in files:
        is_installed = "/site-packages/" in file or file.startswith(elsewhere)
        if file.startswith(own.repository + "/") and not is_installed and file not in named:
            raise Failed(
                f"{os.path.relpath(file, own.repository)} was imported from the working tree "
                "and not from the revision's copy, as after `pip install -e`; see --install"
            )
    if not any(file.startswith(own.copy + "/") for file in files):
        raise Failed(
            f"{own.load} imports nothing of this repository, so every revision would run the "
            "same code; see --install"
        )


@cache
def _import(target: Target) -> ModuleType:
    if target.file is None:
        return importlib.import_module(target.module)
    own, file = current(), Path(target.file)
    # A file that a revision lacks comes from the working tree, and its neighbours must not.
    if not own.copy or file.is_relative_to(own.copy):
        root = next(it for it in file.parents if not (it / "__init__.py").exists())
        sys.path.insert(len(own.paths), str(root))
        if root != file.parent:
            dotted = ".".join(file.relative_to(root).with_suffix("").parts)
            return importlib.import_module(dotted.removesuffix(".__init__"))
    loaded = sys.modules.get(file.stem)
    if loaded and getattr(loaded, "__file__", None) == target.file:
        return loaded
    spec = importlib.util.spec_from_file_location(f"_{file.stem}" if loaded else file.stem, file)
    assert spec and spec.loader, "the runner names only Python source files"
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _explain(error: BaseException) -> str:
    """The error, and then its traceback without the worker's own frames."""
    lines = []
    for frame in traceback.extract_tb(error.__traceback__):
        if not frame.filename.startswith((WORKER, "<frozen", importlib.__path__[0])):
            lines += [f'  File "{_short(frame.filename)}", line {frame.lineno}, in {frame.name}']
            lines[-1] += f"\n    {frame.line}" if frame.line else ""
    text = f"{type(error).__name__}: {str(error)[:LONGEST_MESSAGE]}".removesuffix(": ")
    if isinstance(error, ModuleNotFoundError):
        text += " (--python chooses the interpreter)"
    if lines:
        text = "\n".join(
            [
                f"{text.removesuffix('.')}.",
                "Traceback (most recent call last):",
                *lines[-MOST_FRAMES:],
            ]
        )
    if error.__cause__ and error.__cause__ is not error:
        text += f"\nCaused by {_explain(error.__cause__)}"
    return text


def _short(file: str) -> str:
    """Relative to the import path, since results hold no absolute paths."""
    roots = [root for root in sys.path if root and file.startswith(root + "/")]
    return os.path.relpath(file, max(roots, key=len)) if roots else os.path.basename(file)
