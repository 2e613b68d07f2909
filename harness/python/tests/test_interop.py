"""Python's libraries and ours read each other's files. ZTBENCH and ZT name our binaries."""

import hashlib
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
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
            described = cls.python.describe() | rust.describe()
        # torch and what builds on it are optional. A missing counterpart has to fail.
        needed = {name for pair in COUNTERPARTS for name in pair} - {"py_torch"}
        cls.contenders = {
            name: contender
            for name, contender in described.items()
            if name in needed or not contender.get("unavailable")
        }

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
            if contender["file_of"] or not contender["reads"]:
                continue
            with self.subTest(writer):
                path = self.write(data, writer)["path"]
                found = {}
                # A distributed checkpoint is one model. Other folders hold a file for each tensor.
                apart = path.is_dir() and contender["extension"] != "dcp"
                for file in path.iterdir() if apart else [path]:
                    tensors = json.loads(zt("info", "--json", "--sha256", file))["tensors"]
                    found |= {file.stem: tensors.popitem()[1]} if apart else tensors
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


def sample_arrays(*dtypes):
    """Odd sizes from the narrowest type up, so that a writer has to align them, and awkward names."""
    rng = np.random.default_rng(2)
    shapes = {"odd": (3,), 'a/"é" b': (2, 3, 5), "scalar": (), "empty": (0, 4), "large": (600, 999)}
    return {
        f"{name}.{np.dtype(dtype).name}": np.array(rng.uniform(0, 100, shape)).astype(dtype)
        for dtype in dtypes
        for name, shape in shapes.items()
    }


class WritersTest(unittest.TestCase):
    """Each format's own library reads what `zt convert` writes, by way of .zt."""

    SIGNED = (np.int8, np.int16, np.float16, np.int32, np.float32, np.int64, np.float64)
    NUMPY = (*SIGNED, np.bool_, np.uint8, np.uint16, np.uint32, np.uint64, np.complex64)

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def convert(self, source, name, *options):
        zt("convert", source, "-o", self.folder / "between.zt", "--no-sync")
        zt("convert", self.folder / "between.zt", "-o", self.folder / name, "--no-sync", *options)
        return self.folder / name

    def source(self, arrays, metadata=None):
        safetensors.numpy.save_file(arrays, self.folder / "source", metadata)
        return self.folder / "source"

    def assert_arrays(self, found, expected):
        self.assertCountEqual(found, expected)
        for name, array in expected.items():
            np.testing.assert_array_equal(found[name], array, name, strict=True)

    def test_safetensors_reads_one_file(self):
        arrays, metadata = sample_arrays(*self.NUMPY), {"format": "pt", "note": 'a "b"\né'}
        np.savez(self.folder / "source.npz", **arrays)
        reordered = self.convert(self.folder / "source.npz", "reordered.safetensors")
        self.assert_arrays(safetensors.numpy.load_file(reordered), arrays)
        path = self.convert(self.source(arrays, metadata), "model.safetensors")
        self.assert_arrays(safetensors.numpy.load_file(path), arrays)
        with safetensors.safe_open(path, "numpy") as file:
            self.assertEqual(file.metadata(), metadata)

    def test_safetensors_reads_the_types_that_numpy_lacks(self):
        source = self.source(sample_arrays(ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16))
        paths = source, self.convert(source, "model.safetensors")
        theirs, ours = (dict(safetensors.deserialize(path.read_bytes())) for path in paths)
        self.assertTrue(ours == theirs and len(ours) == 10)

    def test_safetensors_reads_shards_by_their_index(self):
        arrays, found = sample_arrays(np.int8, np.float16, np.int16), {}
        source = self.source(arrays, {"format": "pt"})
        folder = self.convert(source, "out/model.safetensors", "--max-shard-size", "1.5MB").parent
        index = json.loads((folder / "model.safetensors.index.json").read_text("utf-8"))
        self.assertEqual(index["metadata"], {"total_size": sum(a.nbytes for a in arrays.values())})
        for name, shard in index["weight_map"].items():
            self.assertRegex(shard, r"^model-0000\d-of-00003\.safetensors$")
            self.assertLessEqual((folder / shard).stat().st_size, 1_500_000)
            with safetensors.safe_open(folder / shard, "numpy") as file:
                self.assertEqual(file.metadata(), {"format": "pt"})
                found[name] = file.get_tensor(name)
        self.assert_arrays(found, arrays)

    def test_numpy_reads_npz(self):
        arrays = sample_arrays(*self.NUMPY, np.complex128)
        np.savez_compressed(self.folder / "source.npz", **arrays)
        with np.load(self.convert(self.folder / "source.npz", "model.npz")) as found:
            self.assert_arrays(found, arrays)
            self.assertIsNone(found.zip.testzip())

    def test_gguf_reads_tensors_from_another_format(self):
        arrays = sample_arrays(*self.SIGNED)
        reader = gguf.GGUFReader(self.convert(self.source(arrays, {"note": "é"}), "model.gguf"))
        self.assert_arrays({tensor.name: tensor.data for tensor in reader.tensors}, arrays)
        keys = {key: f.contents() for key, f in reader.fields.items() if key[:5] != "GGUF."}
        self.assertEqual(keys, {"note": "é"})

    def test_gguf_comes_back_with_every_type_and_block(self):
        kinds, rng = gguf.GGUFValueType, np.random.default_rng(3)
        writer = gguf.GGUFWriter(self.folder / "source.gguf", "llama")
        writer.add_custom_alignment(64)
        for kind in set(kinds) - {kinds.ARRAY}:
            value = {"STR": "é", "BOO": True, "FLO": 0.1}.get(kind.name[:3], 1)
            writer.add_key_value(f"one.{kind.name}", value, kind)
            writer.add_key_value(f"many.{kind.name}", [value] * 2, kinds.ARRAY, sub_type=kind)
        writer.add_array("nested", [[1, 2], ["a"]])
        # The package and ggml disagree on the size of a Q8_1 block.
        blocks = set(gguf.GGMLQuantizationType) - {gguf.GGMLQuantizationType.Q8_1}
        for kind in blocks:
            data = rng.integers(0, 256, (3, 2 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
            writer.add_tensor(kind.name, data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        path = self.convert(self.folder / "source.gguf", "model.gguf")
        self.assertEqual(path.read_bytes(), (self.folder / "source.gguf").read_bytes())
        self.assertEqual({tensor.tensor_type for tensor in gguf.GGUFReader(path).tensors}, blocks)
