"""Python's libraries and ours read each other's files. ZTBENCH and ZT name our binaries."""

import hashlib
import json
import os
import subprocess
import tempfile
import unittest

from client import ORDINARY, Dataset, Worker

# The Python contender that has the same format as each Rust one. The Rust `pickle` is left out:
# it stores byte strings, not arrays.
COUNTERPARTS = [
    ("ztensor", "py_ztensor"),
    ("ztensor_crc32c", "py_ztensor"),
    ("ztensor_zstd", "py_ztensor"),
    ("safetensors", "py_safetensors"),
    ("hdf5", "py_h5py"),
    ("gguf", "py_gguf"),
    ("npz", "py_npz"),
    ("npy", "py_npy"),
    ("onnx", "py_onnx"),
    ("torch", "py_torch"),
    ("zarr", "py_zarr"),
    ("zarr_zstd", "py_zarr"),
    ("zarr", "py_tensorstore"),
    ("zarr_zstd", "py_tensorstore"),
]


def zt(*args):
    return subprocess.run([os.environ["ZT"], *args], check=True, stdout=subprocess.PIPE).stdout


class InteropTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.python = cls.enterClassContext(Worker())
        with Worker([os.environ["ZTBENCH"], "worker"]) as rust:
            cls.contenders = cls.python.describe() | rust.describe()
        if cls.contenders["py_torch"]["unavailable"]:
            del cls.contenders["py_torch"]

    def dataset(self):
        return Dataset(self.enterContext(tempfile.TemporaryDirectory()), ORDINARY)

    def done(self, job):
        if job["contender"].startswith("py_"):
            reply = self.python.sample(**job)
        else:
            with Worker([os.environ["ZTBENCH"], "worker"]) as rust:
                reply = rust.sample(**job)
        self.assertEqual(reply["reply"], "done", reply)
        return reply

    def write(self, data, writer):
        job = data.job(self.contenders[writer])
        self.done({**job, "action": "write"})
        return job

    def check_read(self, data, job, reader):
        reply = self.done({**job, "contender": reader, "action": "read", "scenario": "full_load"})
        self.assertCountEqual(reply["tensors"], data.digests)

    def test_contenders_read_their_counterparts_files(self):
        for pair in COUNTERPARTS:
            for writer, reader in (pair, pair[::-1]) if pair[1] in self.contenders else ():
                with self.subTest(writer=writer, reader=reader):
                    data = self.dataset()
                    self.check_read(data, self.write(data, writer), reader)

    def test_our_library_reads_what_python_writes(self):
        data = self.dataset()
        expected = [
            (list(array.shape), hashlib.sha256(array.tobytes()).hexdigest())
            for array in data.arrays.values()
        ]
        for writer, contender in self.contenders.items():
            if not writer.startswith("py_") or contender["extension"] == "zarr":
                continue
            with self.subTest(writer):
                path = self.write(data, writer)["path"]
                found = {}
                for file in path.iterdir() if path.is_dir() else [path]:
                    tensors = json.loads(zt("info", "--json", "--sha256", file))["tensors"]
                    found |= {file.stem: tensors.popitem()[1]} if path.is_dir() else tensors
                self.assertCountEqual(found, data.arrays)
                got = [(found[name]["shape"], found[name]["sha256"]) for name in data.arrays]
                self.assertEqual(got, expected)

    def test_upstream_reads_what_zt_converts(self):
        data = self.dataset()
        job = self.write(data, "py_safetensors")
        for options in [], ["--zstd", "3"], ["--checksum", "sha256"]:
            with self.subTest(options=options):
                converted = data.folder / f"converted{''.join(options)}.zt"
                zt("convert", job["path"], "-o", converted, *options)
                self.check_read(data, {**job, "path": converted}, "py_ztensor")
