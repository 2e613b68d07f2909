"""The runner's side of the protocol, and a dataset with the tensors that trip libraries up."""

import importlib.util
import json
import socket
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np

PYTHON_WORKER = [sys.executable, str(Path(__file__).parents[1])]
HAS_TORCH = importlib.util.find_spec("torch") is not None
BACKENDS = ["numpy", "torch"] if HAS_TORCH else ["numpy"]
FLOAT8 = {
    "f8_e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8_e5m2": ml_dtypes.float8_e5m2,
    "f8_e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8_e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f8_e8m0": ml_dtypes.float8_e8m0fnu,
}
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
    **FLOAT8,
}
ORDINARY = [
    ("embed.weight", "f32", (300, 40)),
    ("layers.0.norm", "f16", (300,)),
    ("layers.0.conv", "i8", (300, 2, 3)),
    ("steps", "i64", (7,)),
]


class Channel:
    def ask(self, op, **fields):
        self.requests.write(json.dumps({"op": op, **fields}, default=str).encode() + b"\n")
        self.requests.flush()
        return json.loads(self.replies.readline())

    def describe(self):
        """The contenders that load plain tensors."""
        described = self.ask("describe", protocol=2)["contenders"]
        return {c["name"]: c for c in described if c.get("scenarios") != ["checkpoint"]}

    def sample(self, **job):
        reply = self.ask("prepare", **job)
        return self.ask("go") if reply["reply"] == "ready" else reply

    def __enter__(self):
        return self


class Worker(Channel):
    def __init__(self, command=PYTHON_WORKER):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid, self.requests, self.replies = (
            self.process.pid,
            self.process.stdin,
            self.process.stdout,
        )

    def __exit__(self, *_):
        self.process.communicate()


class Forked(Channel):
    def __init__(self, parent, **request):
        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"{folder}/socket")
            listener.listen()
            reply = parent.ask("fork", socket=f"{folder}/socket", **request)
            assert reply["reply"] == "forked", reply
            self.pid = reply["pid"]
            with listener.accept()[0] as messages, listener.accept()[0] as errors:
                self.requests = self.replies = messages.makefile("rwb")
                self.errors = errors.makefile("rb")

    def __exit__(self, *_):
        self.requests.close()
        with self.errors:
            self.last_words = self.errors.read().decode()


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
                entry = {"name": name, "dtype": dtype, "shape": shape, **place}
                if dtype in FLOAT8:
                    entry |= {"dtype": "u8", "real": {"dtype": dtype, "shape": shape}}
                entries.append(entry)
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


def write(worker, contender, job):
    """Makes the file that the contender reads, which may be that of another."""
    writer = f"py_{contender['file_of']}" if contender["file_of"] else contender["name"]
    if writer == "py_torch" != contender["name"] and not HAS_TORCH:
        writer = "py_zt"  # The one other reader of torch files reads any format.
    return worker.sample(**{**job, "action": "write", "contender": writer})


def crc32(tensor):
    """Of a numpy array or a torch tensor."""
    if isinstance(tensor, np.ndarray):
        return zlib.crc32(tensor.tobytes())
    flat = tensor.detach().contiguous().reshape(-1)
    return zlib.crc32(flat.view(sys.modules["torch"].uint8).numpy().tobytes())
