"""The scenario `startup`: a new interpreter loads a model of transformers, and runs it once."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from . import contenders, namesakes
from .counters import now
from .protocol import Failed, Job, Message, Skipped, Unsupported

LONGEST_COMPLAINT = 600


@dataclass(frozen=True)
class Way:
    """How to get `model`, given `path`, the model's `{cls}` and its `{dtype}`."""

    loader: str
    load: str = "model = {cls}.from_pretrained(path, dtype={dtype})"
    before_imports: str = ""
    imports: str = ""
    # What it needs beside transformers, as pip names it.
    package: str | None = None
    reads: tuple[str, ...] = ("safetensors", "torch")


WAYS = {
    "py_transformers": Way("Python transformers"),
    "py_transformers_prefetch": Way(
        "Python transformers with ztensor.prefetch",
        before_imports="import ztensor; fetching = ztensor.prefetch(path)",
        package=namesakes.NAME,
    ),
    "py_transformers_zt": Way(
        "Python ztensor.transformers",
        imports="import ztensor.transformers",
        load="model = ztensor.transformers.from_pretrained({cls}, path, dtype={dtype})",
        package=namesakes.NAME,
        reads=("*",),
    ),
    "py_transformers_runai": Way(
        "Python transformers with Run:ai Model Streamer",
        imports="import pathlib; from runai_model_streamer import SafetensorsStreamer",
        load="streamer = SafetensorsStreamer().__enter__(); "
        "streamer.stream_files([str(pathlib.Path(path, it)) for it in {files}], owned=True); "
        "model = {cls}.from_pretrained(None, config={cls}.config_class.from_pretrained(path), "
        "state_dict=dict(streamer.get_tensors()), dtype={dtype})",
        package="runai-model-streamer",
        reads=("safetensors",),
    ),
}

# Nothing of the worker is imported before the last mark.
PROGRAM = """
import sys, time
path, marks = sys.argv[1], []
{}
marks.append(time.clock_gettime_ns(time.CLOCK_MONOTONIC))
{}
marks.append(time.clock_gettime_ns(time.CLOCK_MONOTONIC))
{}
marks.append(time.clock_gettime_ns(time.CLOCK_MONOTONIC))
sys.path.append(sys.argv[2])
from ztbench_worker.started import report
report(model, marks, *sys.argv[3:])
"""


def describe(names: list[str]) -> list[Message]:
    """Only those that are asked for, since no other scenario has a use for them."""
    described = []
    for name in filter(names.__contains__, WAYS):
        way, is_stock = WAYS[name], WAYS[name].package is None
        is_ours = way.package == namesakes.NAME
        package = way.package or "transformers"
        described.append(
            {
                "name": name,
                "library": "Python ztensor (ztbench)" if is_ours else f"Python {package}",
                "version": contenders.version(package, is_ours) or "",
                "format": "safetensors",
                "loader": way.loader,
                "role": "ours" if is_ours else "rival",
                "reads": way.reads,
                "usual_rank": 1 if is_stock else None,
                "scenarios": ["startup"],
                "casts": True,
                "has_backend": True,
                "own_backend": "torch",
                "only_own_backend": True,
                "unavailable": _missing(way),
            }
        )
    return described


class Startup:
    def __init__(self, job: Job) -> None:
        self.job, way = job, WAYS[job.contender]
        if reason := _missing(way):
            raise Skipped(reason)
        if job.scenario != "startup" or job.as_is is None or job.device != "cpu":
            raise Unsupported("it only starts a model as it is, on the CPU")
        self.folder = job.path if job.path.is_dir() else job.path.parent
        config = _config(self.folder)
        cls = config["architectures"][0]
        files = [os.path.relpath(it, self.folder) for it in job.as_is if it.suffix != ".json"]
        dtype = f"torch.{job.cast.replace('f', 'float')}" if job.cast else "'auto'"
        imports = [way.before_imports, f"import torch; from transformers import {cls}", way.imports]
        self.stages = [
            "; ".join(filter(None, imports)),
            way.load.format(cls=cls, dtype=dtype, files=files),
            f"output = torch.no_grad()(model)({_inputs(config)})",
        ]
        self.environment = dict(os.environ)
        if way.package == namesakes.NAME and (ours := namesakes.find(True)):
            paths = [str(ours.locate_file("")), os.environ.get("PYTHONPATH", "")]
            self.environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    def take(self) -> None:
        replies, their_end = os.pipe()
        arguments = [self.folder, Path(__file__).parents[1], their_end, self.job.manifest]
        command = [sys.executable, "-P", "-c", PROGRAM.format(*self.stages), *map(str, arguments)]
        self.complaints = self.job.manifest.with_name(f"startup-{os.getpid()}.log")
        with self.complaints.open("wb") as log:
            start = now()
            self.process = subprocess.Popen(
                [*command, self.job.cast or ""],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[their_end],
                env=self.environment,
            )
        os.close(their_end)
        self.replies = os.fdopen(replies, "rb")
        self.measured = self.receive()
        imported, loaded, end = self.measured.pop("marks")
        self.measured |= {
            "start_ns": start,
            "total_ns": end - start,
            "open_ns": imported - start,
            "read_ns": loaded - imported,
            "touch_ns": end - loaded,
            "call": "; ".join(self.stages),
        }

    def report(self) -> Message:
        assert self.process.stdin
        self.process.stdin.close()
        report = self.measured | self.receive()
        self.process.wait()
        self.complaints.unlink()
        return report

    def receive(self) -> Message:
        if line := self.replies.readline():
            message: Message = json.loads(line)
            return message
        status, words = self.process.wait(), self.complaints.read_text(errors="replace").split()
        raise Failed(f"the start-up ended with {status}: {' '.join(words)[-LONGEST_COMPLAINT:]}")


def _config(folder: Path) -> Message:
    try:
        config: Message = json.loads((folder / "config.json").read_bytes())
    except FileNotFoundError:
        raise Unsupported("the model's folder has no config.json") from None
    # The name goes into a program.
    if not str(next(iter(config.get("architectures") or []), "")).isidentifier():
        raise Unsupported("config.json names no class under `architectures`")
    return config


def _inputs(config: Message) -> str:
    """The arguments of the shortest forward pass that the model takes."""
    token, zeros = "torch.ones(1, 1, dtype=torch.long)", "torch.zeros(1, {}, dtype=model.dtype)"
    if "num_mel_bins" in config:
        shape = "model.config.num_mel_bins, 2 * model.config.max_source_positions"
        first = f"input_features={zeros.format(shape)}"
    elif "conv_dim" in config:
        first = f"input_values={zeros.format(16000)}"
    elif "num_channels" in config:
        side = "getattr(model.config, 'image_size', 224)"
        first = f"pixel_values={zeros.format(f'model.config.num_channels, *[{side}] * 2')}"
    else:
        first = "input_ids=torch.arange(8)[None]"
    return first + f", decoder_input_ids={token}" * bool(config.get("is_encoder_decoder"))


def _missing(way: Way) -> str | None:
    for package in filter(None, ["torch", "transformers", way.package]):
        if contenders.version(package, ours=True) is None:
            return f"{package} is not installed in this Python; see `ztbench peers install --torch`"
    return None
