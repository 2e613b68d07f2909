"""The runner's side of the protocol, and a dataset with the tensors that trip libraries up."""

import json
import subprocess
import sys
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np

PYTHON_WORKER = [sys.executable, str(Path(__file__).parents[1])]
DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i64": np.int64,
    "i32": np.int32,
    "i8": np.int8,
    "u8": np.uint8,
    "bool": np.bool_,
}
ORDINARY = [
    ("embed.weight", "f32", (300, 40)),
    ("layers.0.norm", "f16", (300,)),
    ("layers.0.conv", "i8", (300, 2, 3)),
    ("steps", "i64", (7,)),
]


class Worker:
    def __init__(self, command=PYTHON_WORKER):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(self, op, **fields):
        self.process.stdin.write(json.dumps({"op": op, **fields}, default=str).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def describe(self):
        return {c["name"]: c for c in self.ask("describe", protocol=1)["contenders"]}

    def sample(self, **job):
        reply = self.ask("prepare", **job)
        return self.ask("go") if reply["reply"] == "ready" else reply

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()


class Dataset:
    def __init__(self, folder, tensors):
        self.folder = Path(folder)
        self.manifest = self.folder / "manifest.json"
        self.arrays, self.digests, entries = {}, [], []
        rng = np.random.default_rng(1)
        with open(self.folder / "spool", "wb") as spool:
            for name, dtype, shape in tensors:
                array = np.array(rng.uniform(0, 100, shape)).astype(DTYPES[dtype])
                self.arrays[name] = array
                self.digests.append(digest(name, dtype, array))
                place = {"offset": spool.tell(), "length": spool.write(array.tobytes())}
                entries.append({"name": name, "dtype": dtype, "shape": shape, **place})
        self.manifest.write_text(json.dumps({"spool": spool.name, "tensors": entries}))

    def job(self, contender, **settings):
        """What the write and the reads of one file share."""
        folder = self.folder / "-".join([contender["name"], *settings.values()])
        folder.mkdir()
        return {
            "contender": contender["name"],
            "path": folder / f"data.{contender['extension']}",
            "manifest": self.manifest,
            "chunk_bytes": 4096,
            **settings,
        }


def digest(name, dtype, array):
    crc32 = zlib.crc32(array.tobytes())
    return {"name": name, "dtype": dtype, "shape": list(array.shape), "crc32": crc32}
