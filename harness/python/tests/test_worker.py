"""Every installed contender gives back what it was given, or says why it cannot."""

import importlib.util
import itertools
import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
from client import ORDINARY, Dataset, Worker, digest

from ztbench_worker.contenders import no_views
from ztbench_worker.protocol import Job
from ztbench_worker.sample import Sample

HAS_TORCH = importlib.util.find_spec("torch") is not None
BACKENDS = ["numpy", "torch"] if HAS_TORCH else ["numpy"]


def lies_in_a_file(array, folder):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        if start <= array.ctypes.data < end:
            return str(folder) in line
    raise AssertionError("the array is at no mapped address")


class WorkerTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""))
        cls.worker = cls.enterClassContext(Worker())
        cls.contenders = cls.worker.describe()
        cls.installed = [c for c in cls.contenders.values() if not c["unavailable"]]

    def dataset(self, tensors):
        return Dataset(self.enterContext(tempfile.TemporaryDirectory()), tensors)

    def done(self, **job):
        reply = self.worker.sample(**job)
        self.assertEqual(reply["reply"], "done", reply)
        return reply

    def test_only_torch_may_be_missing(self):
        missing = {name for name, c in self.contenders.items() if c["unavailable"]}
        self.assertEqual(missing, set() if HAS_TORCH else {"py_torch"})

    def test_every_scenario(self):
        data = self.dataset(ORDINARY)
        for contender in self.installed:
            for backend in BACKENDS:
                job = data.job(contender, backend=backend)
                with self.subTest(contender["name"], backend=backend):
                    self.done(action="write", **job)
                    for scenario in contender["scenarios"]:
                        read = {"action": "read", "scenario": scenario, **job}
                        ways = [s for s in contender["strategies"] if scenario in s["tasks"]]
                        for strategy in [None, *(way["name"] for way in ways)]:
                            self.check_read(data, {"strategy": strategy, **read})

    def check_read(self, data, job):
        expected, modes = data.digests, ["owned"]
        match job["scenario"]:
            case "zero_copy" if (job["contender"], job["backend"]) == ("py_safetensors", "numpy"):
                self.assertEqual(self.worker.sample(**job)["reply"], "unsupported")
                return
            case "zero_copy":
                modes = ["view"]
            case "fastest":
                modes = ["owned", "view"]
            case "selective":
                expected = data.digests[1:3]
                job["selection"] = [tensor["name"] for tensor in expected]
            case "blocks":
                names, starts = list(data.arrays)[:3], [[0, 240], [17]]
                job["workers"] = 2
                job["batches"] = [
                    [{"tensors": names, "start": start, "end": start + 60} for start in batch]
                    for batch in starts
                ]
                expected = []
                for index, batch in enumerate(starts):
                    parts = [data.arrays[n][s : s + 60].ravel() for s in batch for n in names]
                    expected.append(digest(str(index), "f32", np.concatenate(parts, dtype="f4")))
        reply = self.done(**job)
        self.assertCountEqual(reply["tensors"], expected)
        self.assertIn(reply["mode"], modes)
        self.assertEqual(reply["total_ns"], reply["open_ns"] + reply["read_ns"] + reply["touch_ns"])

    @unittest.skipUnless(os.path.exists("/proc/self/maps"), "needs Linux")
    def test_owned_tensors_do_not_lie_in_a_mapping_of_the_file(self):
        """The worker's word for it is not enough, so this looks at addresses."""
        data = self.dataset(ORDINARY)
        for contender, backend in itertools.product(self.installed, BACKENDS):
            job = data.job(contender, backend=backend)
            self.done(action="write", **job)
            scenarios = set(contender["scenarios"]) - {"blocks"}
            ways = [None, *(way["name"] for way in contender["strategies"])]
            for scenario, strategy in itertools.product(scenarios, ways):
                read = {"action": "read", "scenario": scenario, "strategy": strategy}
                parsed = Job.parse({**job, **read, "selection": ["embed.weight"]})
                if scenario == "zero_copy" and (strategy or no_views(parsed)):
                    continue
                with self.subTest(contender["name"], backend=backend, **read):
                    sample = Sample(parsed)
                    mode = sample.read()["mode"]
                    array = sample.backend.to_numpy(sample.tensors["embed.weight"])
                    self.assertEqual(lies_in_a_file(array, data.folder), mode == "view")

    def test_awkward_tensors_come_back_or_are_refused(self):
        for tensor, refusers in [
            (("w", "bf16", (5, 3)), {"py_h5py", "py_npz", "py_npy", "py_zarr"}),
            (("w", "bool", (5,)), {"py_gguf"}),
            (("w", "f64", ()), {"py_ztensor"}),
            (("w", "u8", (0, 3)), {"py_gguf"}),
            (("a/b c%/größe", "i32", (2,)), set()),
            (("../up", "i32", (2,)), set()),
            ((".", "i32", (2,)), {"py_h5py"}),
            (("file", "i32", (2,)), {"py_npz"}),
        ]:
            data = self.dataset([tensor])
            for contender in self.installed:
                for backend in BACKENDS if tensor[1] == "bf16" else ["numpy"]:
                    job = data.job(contender, backend=backend)
                    with self.subTest(contender["name"], tensor=tensor, backend=backend):
                        written = self.worker.sample(action="write", **job)
                        if contender["name"] in refusers:
                            self.assertEqual(written["reply"], "unsupported", written)
                            continue
                        self.assertEqual(written["reply"], "done", written)
                        reply = self.done(action="read", scenario="full_load", **job)
                        self.assertEqual(reply["tensors"], data.digests)

    def test_cuda_without_a_gpu_is_skipped(self):
        job = self.dataset(ORDINARY).job(self.contenders["py_npy"], backend="torch", device="cuda")
        reply = self.worker.sample(action="write", **job)
        self.assertEqual(reply["reply"], "skipped")
        self.assertIn("no CUDA device" if HAS_TORCH else "torch is not installed", reply["reason"])
