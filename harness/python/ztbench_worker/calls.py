"""The line of Python that does what a sample timed.

A read needs only `path`, and leaves its result in `tensors`. A write needs both.
"""

import glob
import os
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from string import Template

from .arrays import NUMPY_NAMES
from .backends import Backend
from .nesting import FLATTEN_CODE
from .protocol import Index, Job

# A line spells out this many of the chosen tensors, since there may be thousands.
SHOWN = 3


@dataclass(frozen=True)
class Code:
    """A library's calls as source text.

    `$file` stands for the file, `$files` for a list of all shards, `$names` for the names to load
    and `$parts` for pairs of a name and an index. What follows `opened` may use `f`.
    """

    # Imports and settings.
    setup: str
    # What 8-bit floats need besides.
    float8_setup: str = ""
    # Statements that store `$tensors`.
    write: str = ""
    # The expression that becomes `f`.
    opened: str = ""
    # The expressions below give views, so that an owned load has to copy them.
    lazy: bool = False
    # `opened` gives containers within containers, and not a dict of tensors.
    nested: bool = False
    listing: str = "f"
    # Each of these gives a dict. Without `everything`, `chosen` gets the whole listing.
    everything: str | None = None
    chosen: str = "{k: f[k] for k in $names}"
    parts: str = "{k: f[k][i] for k, i in $parts}"
    # Statements that must come between opening and the result, and after it.
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class Call:
    job: Job
    code: Code
    files: list[Path]
    # The kinds of tensor that the library handles, and that the caller has.
    native: Backend
    backend: Backend
    # Those of the tensors' types that numpy has only through ml_dtypes.
    extra_types: set[str]

    def write(self) -> str:
        converted = self.conversion(self.backend, self.native, "stored")
        line = _join(self.code.setup, converted, self.code.write)
        return Template(line).substitute(file="path", tensors="stored" if converted else "tensors")

    def read(self, owned: bool, cast: str | None = None) -> str:
        code = self.code
        looped = len(self.files) > 1 and "$files" not in code.before
        choice, result, remark = self.request(looped)
        if cast:
            result = f"{{k: {self.cast(cast)} for k, v in {result}.items()}}"
        elif owned and code.lazy and self.job.scenario != "blocks":
            result = f"{{k: {self.copy()} for k, v in {result}.items()}}"
        converted = self.conversion(self.native, self.backend, "tensors")

        opened, flatten = code.opened, ""
        if code.nested and (result != "f" or looped or converted):
            opened, flatten = f"flat({opened})", FLATTEN_CODE
        if result == "f":
            opened, result = "", opened
        if looped:
            opening = f" for f in [{opened}]" if opened else ""
            result = f"{{k: v for p in $files{opening} for k, v in {result}.items()}}"
            opened = ""

        line = _join(
            "import ml_dtypes" if self.extra_types and self.native.name == "numpy" else "",
            "import torch" if cast and self.native.name == "torch" else "",
            code.setup,
            code.float8_setup if self.extra_types - {"bfloat16"} else "",
            "import pathlib" if self.files != [self.job.path] and not self.job.urls else "",
            flatten,
            "$choice" if choice else "",
            opened and f"f = {opened}",
            code.before,
            f"tensors = {result}",
            code.after,
            converted,
            self.collation(),
        )
        return self.fill(line, looped, choice) + remark

    def request(self, looped: bool) -> tuple[str, str, str]:
        """A statement that names what to load, the expression that loads it, and a comment."""
        job, code = self.job, self.code
        if job.scenario == "selective" and job.selection is not None:
            names = f"set(names) & set({code.listing})" if looped else "names"
            choice = f"names = {job.selection[:SHOWN]!r}"
            return choice, code.chosen.replace("$names", names), _remark(len(job.selection))
        if job.scenario == "tensor_parallel":
            parts, remark = dict(islice(job.slices.items(), SHOWN)), _remark(len(job.slices))
        elif job.scenario == "blocks":
            first = job.batches[0][0]
            parts = dict.fromkeys(first.tensors, (slice(first.start, first.end),))
            remark = "  # the first read"
        else:
            return "", code.everything or code.chosen.replace("$names", code.listing), ""
        listed = ", ".join(f"{name!r}: {_index(index)}" for name, index in parts.items())
        pairs = (
            f"[x for x in parts.items() if x[0] in {code.listing}]" if looped else "parts.items()"
        )
        return f"parts = {{{listed}}}", code.parts.replace("$parts", pairs), remark

    def copy(self) -> str:
        if self.native.name == "numpy":
            return "v.copy()"
        return "v.clone()" if self.native.device == "cpu" else f"v.to({self.native.device!r})"

    def cast(self, dtype: str) -> str:
        name, is_float = NUMPY_NAMES[dtype], "'float' in str(v.dtype) and v.itemsize > 1"
        if self.native.name == "numpy":
            return f"v.astype({name!r} if {is_float} else v.dtype)"
        return f"v.to(torch.{name} if {is_float} else v.dtype, copy=True)"

    def conversion(self, source: Backend, target: Backend, variable: str) -> str:
        if source.name == target.name:
            return ""
        imports = "import torch"
        if target.name == "torch":
            value = "torch.from_numpy(v)"
            if self.extra_types:
                value = (
                    "torch.from_numpy(v.view(f'i{v.itemsize}')).view(getattr(torch, v.dtype.name))"
                )
            if target.device != "cpu":
                value += f".to({target.device!r})"
        elif self.extra_types:
            imports = "import ml_dtypes, torch"
            integers = "v.view(getattr(torch, f'int{8 * v.itemsize}'))"
            value = f"{integers}.numpy(force=True).view(str(v.dtype).removeprefix('torch.'))"
        else:
            imports, value = "", "v.numpy(force=True)"
        return _join(imports, f"{variable} = {{k: {value} for k, v in tensors.items()}}")

    def collation(self) -> str:
        if self.job.scenario != "blocks":
            return ""
        if self.backend.name == "torch":
            return (
                "import torch; batch = torch.cat([v.float().flatten() for v in tensors.values()])"
            )
        return "import numpy; batch = numpy.concatenate([*tensors.values()], None, dtype='f4')"

    def fill(self, line: str, looped: bool, choice: str) -> str:
        """Fills the blanks in one pass, since a user's names may look like blanks."""
        path = self.job.path
        if self.files == [path]:
            file, files = "path", "[path]"
        elif self.job.urls:
            file, files = "p", repr([self.job.locate(it) for it in self.files])
        else:
            folder, code = (
                (path, "pathlib.Path(path)")
                if path.is_dir()
                else (path.parent, "pathlib.Path(path).parent")
            )
            names = [os.path.relpath(file, folder) for file in self.files]
            file = "p" if looped else f"({code} / {names[0]!r})"
            files = _listing(folder, code, names)
        blanks = {"file": file, "files": files, "choice": choice}
        return Template(line).substitute(blanks)


def _listing(folder: Path, code: str, names: list[str]) -> str:
    """The shards by a pattern where one fits them and nothing else, and otherwise by name."""
    pattern = re.sub(r"\d+(?=-of-)|(?<=[-_.])\d+(?=\.\w+$)", "*", glob.escape(names[0]), count=1)
    if sorted(folder.glob(pattern)) == sorted(folder / name for name in names):
        return f"sorted({code}.glob({pattern!r}))"
    return f"[{code} / name for name in {names!r}]"


def _index(index: Index) -> str:
    return repr(index) if isinstance(index, tuple) else "..."


def _remark(count: int) -> str:
    return f"  # the first {SHOWN} of {count} tensors" if count > SHOWN else ""


def _join(*statements: str) -> str:
    """Joins statements, and leaves out an import that an earlier one has done."""
    kept: list[str] = []
    for statement in "; ".join(filter(None, statements)).split("; "):
        if not (statement.startswith("import ") and statement in kept):
            kept.append(statement)
    return "; ".join(kept)
