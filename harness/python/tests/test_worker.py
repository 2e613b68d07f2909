"""Every installed contender gives back what it was given, or says why it cannot."""

import importlib.metadata
import itertools
import json
import os
import sys
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from client import (
    BACKENDS,
    DTYPES,
    FLOAT8,
    HAS_TORCH,
    ORDINARY,
    PYTHON_WORKER,
    Dataset,
    Worker,
    crc32,
    digest,
    write,
)

from ztbench_worker import namesakes
from ztbench_worker.contenders import adapter, checked, no_views
from ztbench_worker.nesting import flatten
from ztbench_worker.protocol import Job
from ztbench_worker.sample import Read


def paste(contender, line, **variables):
    """Runs a call as a user would, and gives its variables. It may change the environment."""
    adapter(contender)  # That settles which package `ztensor` is.
    with mock.patch.dict(os.environ), warnings.catch_warnings(action="ignore"):
        exec(line, variables)  # noqa: S102
    return variables


def backends_of(contender):
    return ["torch"] if contender["only_own_backend"] else BACKENDS


def lies_in_a_file(tensor, folder):
    place = tensor.ctypes.data if isinstance(tensor, np.ndarray) else tensor.data_ptr()
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        if start <= place < end:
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

    def write(self, contender, job):
        reply = write(self.worker, contender, job)
        self.assertEqual(reply["reply"], "done", reply)
        return reply

    def test_only_what_needs_torch_may_be_missing(self):
        missing = {name for name, c in self.contenders.items() if c["unavailable"]}
        needs_torch = {name for name, c in self.contenders.items() if c["own_backend"] == "torch"}
        if sys.version_info >= (3, 14):
            missing.discard("py_ztensor")  # Its pinned release does not build there.
        self.assertEqual(missing, set() if HAS_TORCH else needs_torch)

    def test_each_format_has_one_usual_loader(self):
        firsts = [c for c in self.contenders.values() if c["usual_rank"] == 1]
        formats = [name for c in firsts for name in c["reads"]]
        read = {f for c in self.contenders.values() for f in c["reads"]}
        self.assertCountEqual(formats, read - {"*"})
        for contender in firsts:
            self.assertIn("fastest", contender["scenarios"])

    def test_every_scenario_and_its_call(self):
        for contender in self.installed:
            bf16 = contender["format"] not in ("hdf5", "npz", "npy", "zarr")
            data = self.dataset([*ORDINARY, *[("head", "bf16", (6, 4))] * bf16])
            for backend in backends_of(contender):
                job = data.job(contender, backend=backend)
                self.write(contender, job)
                for scenario in set(contender["scenarios"]) - {"checkpoint"}:
                    read = {"action": "read", "scenario": scenario, **job}
                    ways = [s["name"] for s in contender["strategies"] if scenario in s["tasks"]]
                    for strategy in {None, *ways}:
                        with self.subTest(contender["name"], how=(backend, scenario, strategy)):
                            self.check_read(data, {"strategy": strategy, **read})

    def test_a_training_state_resumes_as_owned_tensors_and_so_does_its_call(self):
        names = ["model.embed.weight", "optimizer.state.0.exp_avg", "optimizer.state.0.exp_avg_sq"]
        data = self.dataset([(name, "f32", (30, 40)) for name in names])
        savers = [it for it in self.installed if "checkpoint" in it["scenarios"]]
        for contender in savers if HAS_TORCH else []:
            job = data.job(contender, backend="torch") | {"scenario": "checkpoint"}
            self.write(contender, job)
            ways = [it["name"] for it in contender["strategies"] if "checkpoint" in it["tasks"]]
            for strategy in {None, *ways}:
                with self.subTest(contender["name"], strategy=strategy):
                    self.check_read(data, {**job, "action": "read", "strategy": strategy})

    def test_every_contender_casts_as_torch_does_and_so_does_its_call(self):
        data = self.dataset(ORDINARY)
        expected = [
            digest(name, "bf16", array.astype(DTYPES["bf16"])) if array.dtype.kind == "f" else same
            for (name, array), same in zip(data.arrays.items(), data.digests, strict=True)
        ]
        for contender in self.installed:
            for backend in backends_of(contender):
                job = data.job(contender, backend=backend)
                self.write(contender, job)
                for scenario in {"full_load", "fastest"} & set(contender["scenarios"]):
                    with self.subTest(contender["name"], backend=backend, scenario=scenario):
                        reply = self.done(action="read", scenario=scenario, cast="bf16", **job)
                        self.assertCountEqual(reply["tensors"], expected)
                        self.assertEqual(reply["mode"], "owned")
                        pasted = paste(job["contender"], reply["call"], path=str(job["path"]))
                        found = {name: crc32(it) for name, it in pasted["tensors"].items()}
                        self.assertEqual(found, {it["name"]: it["crc32"] for it in expected})

    def test_the_call_of_a_write_makes_a_file_that_reads_back(self):
        for contender in self.installed:
            bf16 = contender["format"] not in ("hdf5", "npz", "npy", "zarr")
            data = self.dataset([*ORDINARY, *[("head", "bf16", (6, 4))] * bf16])
            for backend in [] if contender["file_of"] else backends_of(contender):
                with self.subTest(contender["name"], backend=backend):
                    job = data.job(contender, backend=backend)
                    call = self.write(contender, job)["call"]
                    read = {**job, "action": "read", "scenario": "full_load"}
                    tensors = paste(job["contender"], self.done(**read)["call"], path=job["path"])[
                        "tensors"
                    ]
                    again = job["path"].with_stem("again")
                    paste(job["contender"], call, path=str(again), tensors=tensors)
                    reply = self.done(**{**read, "path": again})
                    self.assertCountEqual(reply["tensors"], data.digests)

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
            case "tensor_parallel":
                job["slices"] = [
                    {"name": "embed.weight", "axis": 1, "start": 20, "end": 40},
                    {"name": "layers.0.conv", "axis": 0, "start": 150, "end": 300},
                    {"name": "steps"},
                ]
                expected = [
                    digest("embed.weight", "f32", data.arrays["embed.weight"][:, 20:]),
                    digest("layers.0.conv", "i8", data.arrays["layers.0.conv"][150:]),
                    data.digests[3],
                ]
            case "blocks":
                names, starts = list(data.arrays)[:3], [[17], [0, 240]]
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

        self.assertNotIn("\n", reply["call"])
        pasted = paste(job["contender"], reply["call"], path=str(job["path"]))
        if job["scenario"] == "blocks":
            self.assertEqual(crc32(pasted["batch"]), expected[0]["crc32"])
            return
        if job["scenario"] == "checkpoint":
            pasted["tensors"] = flatten(pasted["tensors"], sys.modules["torch"].Tensor)
        found = {name: crc32(tensor) for name, tensor in pasted["tensors"].items()}
        self.assertEqual(found, {tensor["name"]: tensor["crc32"] for tensor in expected})
        first = pasted["tensors"][expected[0]["name"]]
        self.assertEqual(isinstance(first, np.ndarray), job["backend"] == "numpy")
        if os.path.exists("/proc/self/maps"):
            self.assertEqual(lies_in_a_file(first, data.folder), reply["mode"] == "view")

    @unittest.skipUnless(os.path.exists("/proc/self/maps"), "needs Linux")
    def test_owned_tensors_do_not_lie_in_a_mapping_of_the_file(self):
        """The worker's word for it is not enough, so this looks at addresses."""
        data = self.dataset(ORDINARY)
        cases = [(c, backend) for c in self.installed for backend in backends_of(c)]
        for contender, backend in cases:
            job = data.job(contender, backend=backend)
            self.write(contender, job)
            job["selection"] = ["embed.weight"]
            job["slices"] = [{"name": "embed.weight", "axis": 0, "start": 0, "end": 9}]
            scenarios = set(contender["scenarios"]) - {"blocks", "checkpoint"}
            ways = {None, *(way["name"] for way in contender["strategies"])}
            for scenario, strategy in itertools.product(scenarios, ways):
                read = {"action": "read", "scenario": scenario, "strategy": strategy}
                parsed = Job.parse(json.loads(json.dumps({**job, **read}, default=str)))
                if scenario == "zero_copy" and (strategy or no_views(parsed)):
                    continue
                with self.subTest(contender["name"], backend=backend, **read):
                    sample = Read(checked(parsed))
                    sample.take()
                    self.assertEqual(list(sample.tensors), ["embed.weight"])
                    in_file = lies_in_a_file(sample.tensors["embed.weight"], data.folder)
                    self.assertEqual(in_file, sample.report()["mode"] == "view")

    def test_8_bit_floats_keep_their_types(self):
        for contender in self.installed:
            types = [name for name in contender["real_types"] if name in FLOAT8]
            data = self.dataset([(name, name, (4, 6)) for name in types])
            for backend in backends_of(contender) if types else []:
                with self.subTest(contender["name"], backend=backend):
                    job = data.job(contender, backend=backend)
                    self.write(contender, job)
                    self.check_read(data, {**job, "action": "read", "scenario": "fastest"})
                    if "blocks" in contender["scenarios"]:
                        batches = [[{"tensors": types[:1], "start": 0, "end": 4}]]
                        reply = self.done(action="read", scenario="blocks", batches=batches, **job)
                        as_bytes = data.arrays[types[0]].view("u1").astype("f4").ravel()
                        self.assertEqual(reply["tensors"], [digest("0", "f32", as_bytes)])

    def test_quantized_blocks_keep_their_type(self):
        data = self.dataset([("w", "u8", (3, 68))])
        real = {"dtype": "gguf.q8_0", "shape": [3, 64]}
        manifest = json.loads(data.manifest.read_text())
        manifest["tensors"][0]["real"] = real
        data.manifest.write_text(json.dumps(manifest))
        job = data.job(self.contenders["py_gguf"])
        again = job["path"].with_stem("again")
        paste("py_gguf", self.done(action="write", **job)["call"], path=again, tensors=data.arrays)
        self.assertEqual(again.read_bytes(), job["path"].read_bytes())
        second_block = [{"name": "w", "axis": 1, "start": 34, "end": 68}]
        for job["contender"] in "py_gguf", "py_zt_read_gguf":
            reply = self.done(action="read", scenario="full_load", **job)
            self.assertEqual(reply["tensors"], [data.digests[0] | real])
            reply = self.done(action="read", scenario="tensor_parallel", slices=second_block, **job)
            self.assertEqual(reply["tensors"], [digest("w", "u8", data.arrays["w"][:, 34:])])

    def test_our_package_and_upstreams_are_told_apart(self):
        ours, theirs = self.contenders["py_zt"], self.contenders["py_ztensor"]
        self.assertEqual((ours["role"], theirs["role"]), ("ours", "rival"))
        self.assertIn("upstream", theirs["library"])
        self.assertNotIn("upstream", ours["library"] + ours["loader"])
        for contender in [ours, theirs, ours] if theirs in self.installed else [ours]:
            package = paste(contender["name"], "import ztensor.numpy")["ztensor"]
            self.assertEqual(hasattr(package.numpy, "save_file_async"), contender is ours)
            self.assertEqual(getattr(package, "__version__", "1.2.3"), contender["version"])

    def test_either_package_alone_does_not_pass_for_the_other(self):
        for ours, absent in (True, "py_ztensor"), (False, "py_zt"):
            if not (installed := namesakes.find(ours)):
                continue
            folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
            for package in installed, importlib.metadata.distribution("numpy"):
                for name in {file.parts[0] for file in package.files} - {".."}:
                    (folder / name).symlink_to(package.locate_file(name))
            # Without its site, the environment's Python has only these.
            alone = mock.patch.dict(os.environ, PYTHONPATH=str(folder))
            with alone, Worker([sys._base_executable, "-S", PYTHON_WORKER[1]]) as worker:
                described = worker.describe()
            lacking = [name for name in ("py_zt", "py_ztensor") if described[name]["unavailable"]]
            self.assertEqual(lacking, [absent])

    def test_awkward_tensors_come_back_or_are_refused(self):
        for tensor, refusers in [
            (("w", "bf16", (5, 3)), {"py_h5py", "py_npz", "py_npy", "py_zarr"}),
            (("w", "bool", (5,)), {"py_gguf", "py_zt_read_gguf"}),
            (("w", "f64", ()), {"py_ztensor", "py_flashpack"}),
            (("w", "u8", (0, 3)), {"py_gguf", "py_zt_read_gguf", "py_flashpack"}),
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
                        written = write(self.worker, contender, job)
                        if contender["name"] in refusers:
                            self.assertEqual(written["reply"], "unsupported", written)
                            continue
                        self.assertEqual(written["reply"], "done", written)
                        reply = self.done(action="read", scenario="fastest", **job)
                        self.assertEqual(reply["tensors"], data.digests)
                        if "full_load" in contender["scenarios"]:
                            reply = self.done(action="read", scenario="full_load", **job)
                            self.assertEqual(reply["tensors"], data.digests)

    def test_cuda_without_a_gpu_is_skipped(self):
        job = self.dataset(ORDINARY).job(self.contenders["py_npy"], backend="torch", device="cuda")
        reply = self.worker.sample(action="write", **job)
        self.assertEqual(reply["reply"], "skipped")
        self.assertIn("no CUDA device" if HAS_TORCH else "torch is not installed", reply["reason"])
