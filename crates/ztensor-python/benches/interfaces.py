"""Races each public way to open, load, slice and save against the usual library's way.

Files are warm. Both sides give the same thing, which is checked, and a time includes freeing it.
Where the usual library has several ways, the quickest counts. A ratio is its time over ours.
"""

import argparse
import gc
import json
import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import gguf
import h5py
import numpy as np
import onnx
import safetensors
import safetensors.numpy
import safetensors.torch
import torch
import zarr

import ztensor
import ztensor.numpy
import ztensor.torch

Arrays = dict[str, Any]
Call = Callable[[], Any]

SHAPES = {
    "tiny": [(8, 16)] * 8,  # 4 KiB
    "adapter": [(16, 256), (256, 16)] * 500,  # 16 MiB
    "many": [(16, 16)] * 50_000,  # 49 MiB
    "model": [(1024, 1024), (1024,), (4096, 768), (768,)] * 16,  # 256 MiB
    "single": [(16384, 16384)],  # 1 GiB
}
# A quick call is repeated until a sample lasts this long.
MIN_SAMPLE_SECONDS = 0.005
SHARDS = 4
INDEX = "model.safetensors.index.json"


@dataclass
class Case:
    name: str
    ours: Call
    theirs: list[Call]
    # Turns what a call gives into something to compare.
    outcome: Callable[[Any], Any] = lambda given: given


class Dataset:
    """Its files are written when they are first asked for, each by its format's own library."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder / name
        self.folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def arrays(self) -> Arrays:
        rng = np.random.default_rng(0)
        return {
            f"layers.{index}.weight": rng.random(shape, np.float32)
            for index, shape in enumerate(SHAPES[self.name])
        }

    @cached_property
    def tensors(self) -> Arrays:
        return as_torch(self.arrays)

    @cached_property
    def content(self) -> bytes:
        return self.file("safetensors").read_bytes()

    def module(self) -> torch.nn.Module:
        model = torch.nn.Module()
        model.layers = torch.nn.ModuleList(torch.nn.Module() for _ in self.tensors)
        for layer, tensor in zip(model.layers, self.tensors.values(), strict=True):
            layer.weight = torch.nn.Parameter(torch.zeros_like(tensor))
        return model

    def file(self, kind: str) -> Path:
        if not (path := self.folder / f"model.{kind}").exists():
            WRITERS[kind](self.arrays, partial_path := path.with_name(f"partial.{kind}"))
            partial_path.rename(path)
            os.sync()
        # Our own writer passes the page cache by.
        for file in path.rglob("*") if path.is_dir() else [path]:
            if file.is_file():
                with file.open("rb", buffering=0) as stream:
                    while stream.read(1 << 24):
                        pass
        return path

    def out(self, kind: str) -> Path:
        return self.folder / f"out.{kind}"


def as_torch(arrays: Arrays) -> Arrays:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def cast(tensors: Arrays, dtype: torch.dtype) -> Arrays:
    return {name: tensor.to(dtype) for name, tensor in tensors.items()}


def training_state(tensors: Arrays) -> Arrays:
    items = list(tensors.items())
    half = len(items) // 2
    moments = {index: {"step": 9, "exp_avg": it} for index, (_, it) in enumerate(items[half:])}
    return {"model": dict(items[:half]), "optimizer": {"state": moments}, "epoch": 3}


def cloned(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: cloned(value) for key, value in state.items()}
    return state.clone() if isinstance(state, torch.Tensor) else state


def to_disk(*paths: Path) -> None:
    for path in paths:
        os.fsync(handle := os.open(path, os.O_RDONLY))
        os.close(handle)


def write_shards(tensors: Arrays, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    names, places = list(tensors), {}
    for index in range(SHARDS):
        file = f"model-{index + 1:05}-of-{SHARDS:05}.safetensors"
        held = names[index * len(names) // SHARDS : (index + 1) * len(names) // SHARDS]
        safetensors.torch.save_file({name: tensors[name] for name in held}, folder / file)
        places |= dict.fromkeys(held, file)
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}))


def read_shards(folder: Path, read: Callable[[Path], Arrays]) -> Arrays:
    files = set(json.loads((folder / INDEX).read_text())["weight_map"].values())
    return {name: it for file in sorted(files) for name, it in read(folder / file).items()}


def write_hdf5(arrays: Arrays, path: Path) -> None:
    with h5py.File(path, "w") as file:
        file.update(arrays)


def read_hdf5(path: Path) -> Arrays:
    with h5py.File(path) as file:
        return {name: dataset[()] for name, dataset in file.items()}


def write_gguf(arrays: Arrays, path: Path) -> None:
    writer = gguf.GGUFWriter(path, "bench")
    for name, array in arrays.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_onnx(arrays: Arrays, path: Path) -> None:
    weights = [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], weights)), path)


def read_onnx(path: Path) -> Arrays:
    return {it.name: onnx.numpy_helper.to_array(it) for it in onnx.load(path).graph.initializer}


def write_zarr(arrays: Arrays, path: Path) -> None:
    group = zarr.open_group(path, mode="w")
    for name, array in arrays.items():
        group.create_array(name, data=array)


def write_pickle(arrays: Arrays, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(arrays, file, protocol=5)


def read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


WRITERS: dict[str, Callable[[Arrays, Path], object]] = {
    "safetensors": safetensors.numpy.save_file,
    "zt": ztensor.numpy.save_file,
    "pt": lambda arrays, path: torch.save(as_torch(arrays), path),
    "state.pt": lambda arrays, path: torch.save(training_state(as_torch(arrays)), path),
    "bf16.safetensors": lambda arrays, path: safetensors.torch.save_file(
        cast(as_torch(arrays), torch.bfloat16), path
    ),
    "shards": lambda arrays, path: write_shards(as_torch(arrays), path),
    "npz": lambda arrays, path: np.savez(path, **arrays),
    "deflated.npz": lambda arrays, path: np.savez_compressed(path, **arrays),
    "npy": lambda arrays, path: np.save(path, *arrays.values()),
    "pkl": write_pickle,
    "h5": write_hdf5,
    "gguf": write_gguf,
    "onnx": write_onnx,
    "zarr": write_zarr,
}
# Each with the sets that its library reads in reasonable time.
USUAL = ("tiny", "adapter", "model")
READERS: dict[str, tuple[Callable[[Path], Arrays], tuple[str, ...]]] = {
    "npz": (lambda path: dict(np.load(path)), USUAL),
    "deflated.npz": (lambda path: dict(np.load(path)), ("tiny", "adapter")),
    "npy": (lambda path: {"data": np.load(path)}, ("single",)),
    "pkl": (read_pickle, USUAL),
    "h5": (read_hdf5, USUAL),
    "gguf": (
        lambda path: {it.name: np.array(it.data) for it in gguf.GGUFReader(path).tensors},
        USUAL,
    ),
    "onnx": (read_onnx, USUAL),
    "zarr": (
        lambda path: {k: v[...] for k, v in zarr.open_group(path).arrays()},
        ("tiny", "model"),
    ),
}


def each(
    opener: Any, path: Path, framework: str, take: Callable[..., Any], **options: Any
) -> Arrays:
    with opener(path, framework, **options) as file:
        return {name: take(file, name) for name in file.keys()}  # noqa: SIM118


def owned_ways(path: Path, framework: str, take: Callable[..., Any]) -> list[Call]:
    """safetensors' two backends. Its mapping gives torch views, which then need a copy."""

    def copied(file: Any, name: str) -> Any:
        taken = take(file, name)
        return taken.clone(memory_format=torch.contiguous_format) if framework == "pt" else taken

    def read(file: Any, name: str) -> Any:
        taken = take(file, name)
        return taken.contiguous() if framework == "pt" else taken

    way = partial(each, safetensors.safe_open, path, framework)
    return [partial(way, copied), partial(way, read, backend="pread")]


def touched(views: Arrays) -> Arrays:
    """Takes the page faults of the large ones, which a view only puts off."""
    for view in views.values():
        if view.nbytes >= 1 << 20:
            view.numpy().reshape(-1)[::1024].max()
    return views


def whole(file: Any, name: str) -> Any:
    return file.get_tensor(name)


def loads(data: Dataset) -> Iterator[Case]:
    path, st = data.file("safetensors"), safetensors
    for framework, ours, theirs in ("np", ztensor.numpy, st.numpy), ("pt", ztensor.torch, st.torch):
        ways = owned_ways(path, framework, whole)
        whole_ways = [ways[0], partial(theirs.load_file, path, backend="pread")]
        yield Case(f"load_file {framework}", partial(ours.load_file, path), whole_ways)
        if data.name != "single":
            yield Case(
                f"get_tensor {framework}",
                partial(each, ztensor.safe_open, path, framework, whole),
                ways,
            )
        if data.name in USUAL:
            yield Case(
                f"load bytes {framework}",
                partial(ours.load, data.content),
                [partial(theirs.load, data.content)],
            )
    yield Case(
        "load_file pt, views",
        lambda: touched(ztensor.torch.load_file(path, copy=False)),
        [lambda: touched(st.torch.load_file(path))],
    )

    def shape(file: Any, name: str) -> Any:
        return file.get_slice(name).get_shape()

    yield Case(
        "list shapes",
        partial(each, ztensor.safe_open, path, "np", shape),
        [partial(each, st.safe_open, path, "np", shape)],
    )
    if data.name not in USUAL:
        return

    def load_model(library: Any, model: torch.nn.Module) -> torch.nn.Module:
        library.load_model(model, path)
        return model

    ours, theirs = (partial(load_model, it, data.module()) for it in (ztensor.torch, st.torch))
    yield Case("load_model", ours, [theirs], lambda model: dict(model.state_dict()))

    for source, kind, dtype in (
        ("f32", "safetensors", torch.bfloat16),
        ("bf16", "bf16.safetensors", torch.float32),
    ):
        file = data.file(kind)
        yield Case(
            f"load_file pt, {source} to {str(dtype).removeprefix('torch.')}",
            partial(ztensor.torch.load_file, file, dtype=dtype),
            [lambda file=file, dtype=dtype: cast(st.torch.load_file(file), dtype)],
        )

    folder = data.file("shards")
    yield Case(
        "load_file pt, shards",
        partial(ztensor.torch.load_file, folder),
        [
            partial(read_shards, folder, lambda file: cloned(st.torch.load_file(file))),
            partial(read_shards, folder, partial(st.torch.load_file, backend="pread")),
        ],
    )

    # .zt has no other library in this process, so its rival is safetensors on that format's file.
    zt, targets = data.file("zt"), {name: np.zeros_like(it) for name, it in data.arrays.items()}

    def read_numpy() -> Arrays:
        reader = ztensor.open(zt)
        return reader.read_numpy(reader.keys())

    def copy_into() -> Arrays:
        for name, view in st.torch.load_file(path).items():
            np.copyto(targets[name], view.numpy())
        return targets

    def copy_into_by_torch() -> Arrays:
        for name, view in st.torch.load_file(path).items():
            torch.from_numpy(targets[name]).copy_(view)
        return targets

    def one_at_a_time() -> Arrays:
        reader = ztensor.open(zt)
        return {name: reader[name] for name in reader}

    yield Case("Reader.read_numpy .zt", read_numpy, owned_ways(path, "np", whole))
    yield Case("Reader[name] .zt", one_at_a_time, owned_ways(path, "np", whole))
    yield Case(
        "Reader.read_into .zt",
        lambda: ztensor.open(zt).read_into(targets) or targets,
        [copy_into, copy_into_by_torch],
    )


def slices(data: Dataset) -> Iterator[Case]:
    if data.name not in ("adapter", "model"):
        return
    path = data.file("safetensors")
    shapes = {name: array.shape for name, array in data.arrays.items()}
    for what, indices in {
        "one row": dict.fromkeys(shapes, np.s_[3:4]),
        "half the rows": {name: np.s_[: it[0] // 2] for name, it in shapes.items()},
        "half the columns": {name: np.s_[..., : it[-1] // 2] for name, it in shapes.items()},
    }.items():

        def part(file: Any, name: str, indices: Any = indices) -> Any:
            return file.get_slice(name)[indices[name]]

        def together(indices: Any = indices) -> Any:
            return ztensor.safe_open(path, "pt").get_slices(indices)

        theirs = owned_ways(path, "pt", part)
        yield Case(
            f"get_slice pt, {what}", partial(each, ztensor.safe_open, path, "pt", part), theirs
        )
        yield Case(f"get_slices pt, {what}", together, theirs)


def other_formats(data: Dataset) -> Iterator[Case]:
    for kind, (read, sets) in READERS.items():
        if data.name in sets:
            path = data.file(kind)
            yield Case(
                f"load_file .{kind}", partial(ztensor.numpy.load_file, path), [partial(read, path)]
            )
    if data.name in USUAL:
        path, state = data.file("pt"), data.file("state.pt")

        def ways(path: Path, part: Callable[[Any], Any] = lambda whole: whole) -> list[Call]:
            return [
                lambda: part(torch.load(path)),
                lambda: cloned(part(torch.load(path, mmap=True))),
            ]

        yield Case("load_file .pt", partial(ztensor.torch.load_file, path), ways(path))
        yield Case(
            "load_file .pt, select",
            partial(ztensor.torch.load_file, state, select="model"),
            ways(state, lambda whole: whole["model"]),
        )
        yield Case(
            "load_checkpoint .pt", partial(ztensor.torch.load_checkpoint, state), ways(state)
        )


def saves(data: Dataset) -> Iterator[Case]:
    """Neither side waits for the disk, unless the name says so."""

    def to_file(name: str, kind: str, what: Any, ours: Any, theirs: Any, **options: Any) -> Case:
        our_path = data.out(f"ours.{kind}")
        their_path = data.out("safetensors" if kind == "zt" else kind)
        return Case(
            name,
            lambda: ours(what, our_path, **{"sync": False} | options) or our_path,
            [lambda: theirs(what, their_path) or their_path],
            ztensor.numpy.load_file,
        )

    def durably(tensors: Arrays, path: Path) -> None:
        safetensors.torch.save_file(tensors, path)
        to_disk(path, path.parent)

    def write_each(arrays: Arrays, path: Path, sync: bool) -> None:
        with ztensor.Writer(path) as writer:
            for name, array in arrays.items():
                writer.add(name, array)

    st = safetensors
    for framework, ours, theirs in ("np", ztensor.numpy, st.numpy), ("pt", ztensor.torch, st.torch):
        values = data.arrays if framework == "np" else data.tensors
        if data.name in USUAL or framework == "np":
            yield to_file(
                f"save_file {framework}", "safetensors", values, ours.save_file, theirs.save_file
            )
        if data.name in USUAL:
            saved = partial(ours.save, values, format="safetensors")
            yield Case(
                f"save bytes {framework}", saved, [partial(theirs.save, values)], st.numpy.load
            )
    if data.name not in USUAL:
        return
    save_file, tensors = ztensor.torch.save_file, data.tensors
    yield to_file("save_file pt, to disk", "safetensors", tensors, save_file, durably, sync=True)
    yield to_file(
        "Writer .zt, to disk", "zt", data.arrays, write_each, lambda _, to: durably(tensors, to)
    )
    yield to_file(
        "save_model", "safetensors", data.module(), ztensor.torch.save_model, st.torch.save_model
    )
    yield to_file(
        "save_file_async pt, to disk",
        "safetensors",
        tensors,
        lambda what, to, sync: ztensor.torch.save_file_async(what, to).result(),
        lambda what, to: durably(cloned(what), to),
    )
    folder, state = data.out("shards"), training_state(tensors)
    our_folder, most = data.out("our-shards"), sum(it.nbytes for it in tensors.values()) // SHARDS
    options = {"max_shard_size": most * 21 // 20 + 1024, "sync": False}
    yield Case(
        "save_file pt, shards",
        lambda: save_file(tensors, our_folder / "model.safetensors", **options) or our_folder,
        [lambda: write_shards(tensors, folder) or folder],
        ztensor.numpy.load_file,
    )
    ours, theirs = data.out("state.safetensors"), data.out("state.pt")
    yield Case(
        "save_checkpoint",
        lambda: ztensor.torch.save_checkpoint(state, ours, sync=False) or ours,
        [lambda: torch.save(state, theirs) or theirs],
        ztensor.torch.load_checkpoint,
    )
    for kind in "npz", "gguf":
        yield to_file(
            f"save_file .{kind}", kind, data.arrays, ztensor.numpy.save_file, WRITERS[kind]
        )


def commands(zt: str, data: Dataset) -> Iterator[Case]:
    """`zt` pays for its process. Its rival runs in this one, and pays for no start and no import."""
    if data.name not in ("many", "model"):
        return
    path, out = data.file("safetensors"), data.out("safetensors")

    def run(*arguments: object) -> Call:
        return partial(
            subprocess.run,
            [zt, *map(str, arguments)],
            check=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def describe(file: Any, name: str) -> str:
        part = file.get_slice(name)
        return f"{name} {part.get_dtype()} {part.get_shape()}"

    def compare() -> None:
        first, second = (safetensors.torch.load_file(path) for _ in range(2))
        assert all(torch.equal(first[name], second[name]) for name in first)

    yield Case(
        "zt info",
        run("info", path),
        [partial(each, safetensors.safe_open, path, "np", describe)],
        lambda _: None,
    )
    yield Case("zt diff", run("diff", path, path), [compare], lambda _: None)
    if data.name == "model":
        source = data.file("pt")

        def convert() -> None:
            safetensors.torch.save_file(torch.load(source, mmap=True), out)
            to_disk(out, out.parent)

        ours = run("convert", source, "-o", out)
        yield Case(
            "zt convert .pt, to disk", ours, [convert], lambda _: ztensor.numpy.load_file(out)
        )


def is_same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, Mapping):
        return ours.keys() == theirs.keys() and all(is_same(ours[it], theirs[it]) for it in ours)
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, torch.Tensor):
        return ours.dtype == theirs.dtype and torch.equal(ours, theirs)
    return np.array_equal(ours, theirs)


def sample(call: Call, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def race(case: Case, budget: float) -> tuple[float, float]:
    """The median seconds of ours and of their quickest way, from rounds that take turns."""
    calls = [case.ours, *case.theirs]
    times: list[list[float]] = [[] for _ in calls]
    first = [sample(call, 1) for call in calls]
    repeats = [max(1, round(MIN_SAMPLE_SECONDS / it)) for it in first]
    # A way that is far behind their best cannot be their best.
    order = [0, *(at for at in range(1, len(calls)) if first[at] < 3 * min(first[1:]) + 0.001)]
    end = time.perf_counter() + budget
    while len(times[0]) < 3 or time.perf_counter() < end:
        order.reverse()
        for at in order:
            times[at].append(sample(calls[at], repeats[at]))
    ours, *theirs = (statistics.median(it) for it in times if it)
    return ours, min(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for 'CALL: SET'")
    parser.add_argument("--sets", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--zt", help="the zt binary; without it, commands are left out")
    parser.add_argument("--dir", type=Path, help="keeps the files here, for the next run")
    parser.add_argument("--budget", type=float, default=0.5, help="seconds for each case")
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--check-only", action="store_true", help="compare results, time nothing")
    step.add_argument("--time-only", action="store_true", help="time, and compare nothing")
    options = parser.parse_args()
    groups = [loads, slices, other_formats, saves]
    groups += [partial(commands, options.zt)] if options.zt else []
    # Otherwise each collection walks all that torch has imported.
    gc.freeze()

    rows = []
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        for data in (Dataset(it, options.dir or Path(scratch)) for it in options.sets):
            for case in (case for group in groups for case in group(data)):
                if not re.search(options.only, name := f"{case.name}: {data.name}"):
                    continue
                if not options.time_only:
                    expected = case.outcome(case.ours())
                    if not all(is_same(expected, case.outcome(way())) for way in case.theirs):
                        sys.exit(f"{name}: the results differ")
                    del expected
                if not options.check_only:
                    ours, theirs = race(case, options.budget)
                    rows.append((theirs / ours, ours, theirs, name))
    if rows:
        print(f"{'Ratio':>6} {'Ours, ms':>10} {'Usual, ms':>10}  Case")
        for ratio, ours, theirs, name in sorted(rows):
            print(f"{ratio:6.2f} {ours * 1e3:10.3f} {theirs * 1e3:10.3f}  {name}")
        mean, behind = (
            statistics.geometric_mean(it[0] for it in rows),
            sum(it[0] < 1 for it in rows),
        )
        print(f"{mean:6.2f} is the geometric mean of {len(rows)} cases. We are behind in {behind}.")


if __name__ == "__main__":
    main()
