"""Files as others wrote them: read where they lie, by the names that our reader gives."""

import importlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import gguf
import h5py
import ml_dtypes
import numpy as np
import onnx
import safetensors.numpy
import zarr
from client import HAS_TORCH, Worker, digest

from ztbench_worker import namesakes

A = np.arange(12, dtype=np.float32).reshape(3, 4)
B = np.arange(2048, dtype=np.int64)
HALF = np.arange(6).astype(ml_dtypes.bfloat16)
NAMES = {"float32": "f32", "int64": "i64", "bfloat16": "bf16", "uint8": "u8"}

# Prints how many bytes of tensors a pasted call leaves in `tensors`.
COUNT = """
def size(x):
    inner = x.values() if isinstance(x, dict) else x if isinstance(x, list) else ()
    return getattr(x, "nbytes", 0) + sum(map(size, inner))
print(size(tensors))
"""


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


class AsIsTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.worker = cls.enterClassContext(Worker())
        cls.contenders = cls.worker.describe()

    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder = self.scratch / "my model's $file"
        self.folder.mkdir()

    def read(self, contender, path, expected, **job):
        """Everything in the model's folder counts as one of its files."""
        entries = [{**tensor, "dtype": "u8", "offset": 0, "length": 0} for tensor in expected]
        manifest = self.scratch / "manifest.json"
        manifest.write_text(json.dumps({"spool": "", "tensors": entries}))
        before = sorted(self.folder.rglob("*"))
        reply = self.worker.sample(
            **{
                "action": "read",
                "scenario": "fastest",
                "contender": contender,
                "backend": self.contenders[contender]["own_backend"],
                "path": path,
                "as_is": [file for file in before if file.is_file()],
                "manifest": manifest,
                **job,
            }
        )
        self.assertEqual(sorted(self.folder.rglob("*")), before)
        return reply

    def check(self, contender, path, arrays, real=None):
        if self.contenders[contender]["unavailable"]:
            return
        expected = [digest(name, NAMES[a.dtype.name], a) for name, a in arrays.items()]
        expected[0] |= real or {}
        with self.subTest(contender, path=path.name):
            whole = self.read(contender, path, expected)
            self.assertCountEqual(whole.get("tensors", [whole]), expected)
            last = list(arrays)[-1]
            part = self.read(contender, path, expected, selection=[last])
            self.assertEqual(part.get("tensors", part), expected[-1:])
            scenarios = self.contenders[contender]["scenarios"]
            calls = [whole["call"]]
            for scenario, job in [
                ("selective", {"selection": [last]}),
                ("tensor_parallel", {"slices": [{"name": last}]}),
            ]:
                if scenario in scenarios and not (real and len(arrays) == 1):
                    part = self.read(contender, path, expected, scenario=scenario, **job)
                    self.assertEqual(part.get("tensors", part), expected[-1:])
                    calls.append(part["call"])

            script = "".join(f"path = {str(path)!r}\n{call}{COUNT}" for call in calls)
            env = dict(os.environ)
            if self.contenders[contender]["role"] == "ours":
                env["PYTHONPATH"] = str(namesakes.find(ours=True).locate_file(""))
            command = [sys.executable, "-c", script]
            sizes = subprocess.check_output(command, env=env, text=True).split()
            total = sum(array.nbytes for array in arrays.values())
            self.assertEqual(sizes, [str(total), *[str(arrays[last].nbytes)] * (len(calls) - 1)])

    def test_safetensors_shards_by_their_folder_and_their_index(self):
        shards = [{"a": A, "half": HALF}, {"b": B}]
        weight_map = {}
        for number, shard in enumerate(shards, 1):
            name = f"model-0000{number}-of-00002.safetensors"
            safetensors.numpy.save_file(shard, self.folder / name)
            weight_map |= dict.fromkeys(shard, name)
        index = self.folder / "model.safetensors.index.json"
        index.write_text(json.dumps({"weight_map": weight_map}))
        for name, contender in self.contenders.items():
            if "safetensors" in contender["reads"]:
                self.check(name, self.folder, shards[0] | shards[1])
        self.check("py_safetensors", index, shards[0] | shards[1])

    def test_a_quantized_gguf(self):
        blocks = gguf.quantize(np.ones((2, 64), np.float32), gguf.GGMLQuantizationType.Q8_0)
        writer = gguf.GGUFWriter(self.folder / "model.gguf", "test")
        writer.add_tensor("q", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
        writer.add_tensor("a", A)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        real = {"dtype": "gguf.q8_0", "shape": [2, 64]}
        for contender in "py_gguf", "py_zt_read_gguf":
            self.check(contender, self.folder, {"q": blocks, "a": A}, real)

    def test_onnx_with_external_data_and_a_subgraph(self):
        def graph(nodes, name, array):
            tensor = onnx.numpy_helper.from_array(array, name)
            return onnx.helper.make_graph(nodes, name, [], [], [tensor])

        branch = onnx.helper.make_node("If", [], [], then_branch=graph([], "a", A))
        model, path = onnx.helper.make_model(graph([branch], "b", B)), self.folder / "z.onnx"
        onnx.save_model(model, path, save_as_external_data=True, location="weights")
        self.check("py_onnx", self.folder, {"b": B, "a": A})

    def test_hdf5_with_groups_and_big_endian_values(self):
        with h5py.File(self.folder / "model.h5", "w") as file:
            file["layer/a"], file["b"] = A.astype(">f4"), B
        self.check("py_h5py", self.folder / "model.h5", {"layer/a": A, "b": B})

    def test_a_fortran_npy(self):
        np.save(self.folder / "a.npy", np.asfortranarray(A))
        self.check("py_npy", self.folder / "a.npy", {"data": A})

    def test_a_compressed_npz_that_also_holds_objects(self):
        np.savez_compressed(self.folder / "model.npz", a=A, b=B, notes=np.array([{}]))
        self.check("py_npz", self.folder / "model.npz", {"a": A, "b": B})

    def test_tensors_that_our_package_had_to_load_are_not_called_views(self):
        path, expected = self.folder / "model.npz", [digest("a", "f32", A)]
        np.savez_compressed(path, a=A)
        self.check("py_zt", path, {"a": A})
        self.assertEqual(self.read("py_zt", path, expected)["mode"], "owned")
        reply = self.read("py_zt", path, expected, scenario="zero_copy")
        self.assertEqual(reply["reply"], "unsupported")

    def test_zarr_2_with_groups(self):
        group = zarr.create_group(self.folder, zarr_format=2)
        for name, array in ("layer/a", A), ("b", B):
            group.create_array(name, data=array)
        for contender in "py_zarr", "py_tensorstore":
            self.check(contender, self.folder, {"layer/a": A, "b": B})

    def test_zarr_3_of_one_array(self):
        zarr.create_array(self.folder, data=A)
        for contender in "py_zarr", "py_tensorstore":
            self.check(contender, self.folder, {"data": A})

    def test_a_nested_pickle(self):
        path = self.folder / "model.pkl"
        path.write_bytes(pickle.dumps({"model": {"a": A, 0: [HALF]}, "step": 3}))
        self.check("py_pickle", path, {"model.a": A, "model.0.0": HALF})

    @unittest.skipUnless(HAS_TORCH, "needs torch")
    def test_torch_checkpoints_with_nested_tied_and_strided_tensors(self):
        import torch

        tied, path = torch.nn.Parameter(torch.tensor(A)), self.folder / "model.pt"
        saved = {"model": {"in": tied, "out": tied}, "columns": torch.tensor(A)[:, 1:3], "step": 3}
        arrays = {"model.in": A, "model.out": A, "columns": A[:, 1:3]}
        torch.save(saved, path)
        for contender in "py_torch", "py_zt_read_pt":
            self.check(contender, path, arrays)
        torch.save(saved, path, _use_new_zipfile_serialization=False)
        self.assertIn("older layout", self.read("py_torch", path, [])["reason"])
        self.assertEqual(self.read("py_dcp", path, [])["reply"], "unsupported")

    @unittest.skipUnless(HAS_TORCH, "needs torch")
    def test_a_distributed_checkpoint(self):
        import torch
        import torch.distributed.checkpoint as dcp

        saved = {"model": {"a": torch.tensor(A)}, "b": torch.tensor(B), "step": 3}
        dcp.save(saved, checkpoint_id=self.folder, no_dist=True)
        self.check("py_dcp", self.folder, {"model.a": A, "b": B})
        self.assertEqual(self.read("py_torch", self.folder, [])["reply"], "unsupported")

    def test_no_code_of_a_file_is_run(self):
        witness = self.scratch / "ran"
        for contender, name in (
            ("py_pickle", "a.pkl"),
            ("py_torch", "a.pt"),
            ("py_dcp", ".metadata"),
        ):
            if self.contenders[contender]["unavailable"]:
                continue
            with self.subTest(contender):
                path = self.folder / name
                if contender == "py_torch":
                    importlib.import_module("torch").save(MakesAFile(witness), path)
                else:
                    path.write_bytes(pickle.dumps(MakesAFile(witness)))
                reply = self.read(contender, path, [])
                os.remove(path)
                self.assertEqual(reply["reply"], "unsupported", reply)
                self.assertIn("io.open", reply["reason"])
                self.assertFalse(witness.exists())

    def test_what_the_library_cannot_read_is_unsupported_with_the_cause(self):
        path = self.folder / "model.gguf"
        path.write_bytes(b"GGUF" + (9).to_bytes(4, "little") + bytes(16))
        reply = self.read("py_gguf", path, [])
        self.assertEqual(reply["reply"], "unsupported")
        self.assertRegex(reply["reason"], "^gguf cannot read model.gguf: .*version 9")
