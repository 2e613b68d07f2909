"""The user's own functions are raced, gated and tracked. ZTBENCH names the runner."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors.numpy
from client import HAS_TORCH

ROOT = Path(__file__).parents[3]
QUICK = ["--warmup", "0", "--no-charts", "--python", sys.executable]
TINY = ["--size", "1", "--cache", "warm", "--runs", "1", *QUICK]
GATE = ["--dist", "small", "--size", "1", "--runs", "1", *QUICK]
PLAIN = """
    from safetensors.numpy import load_file

    def load(path):
        return load_file(path)
"""
HUNGRY = PLAIN.replace("return", "ballast = b'x' * (200 << 20); return")
VIEWS = """
    import json, numpy as np

    def views(path):
        data = np.memmap(path, "u1", "r")
        start = 8 + int(data[:8].view("u8")[0])
        header = json.loads(bytes(data[8:start]))
        return {
            name: data[start:][slice(*it["data_offsets"])].view("f4").reshape(it["shape"])
            for name, it in header.items()
        }
"""


class Project(unittest.TestCase):
    """A folder of the user's."""

    def setUp(self):
        self.temporary = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder = self.temporary / "project"
        self.runs = 0
        self.env = {"XDG_CACHE_HOME": str(self.temporary / "cache"), "PYTHONPATH": ""}
        self.put("mylib.py", PLAIN)

    def put(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))

    def call(self, *command, status=0):
        ran = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | self.env,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(ran.returncode, status, ran.stdout + ran.stderr)
        return ran.stdout + ran.stderr

    def ztbench(self, *args, status=0):
        self.runs += 1
        self.out = self.temporary / f"out{self.runs}"
        return self.call(os.environ["ZTBENCH"], *args, "--out", self.out, status=status)

    def rows(self):
        with open(self.out / "sweep_results.csv", encoding="utf-8") as file:
            return {row["Format"]: row for row in csv.DictReader(file)}

    def outcomes(self, *names):
        rows = self.rows()
        return [rows[name]["Mode"] or rows[name]["Note"] for name in names]


class RaceTest(Project):
    def test_a_function_meets_the_ceiling_the_usual_loader_and_ours(self):
        self.put("mylib.py", PLAIN + "    __version__ = '1.4'")
        self.ztbench("run", "--loader", "mylib:load", *TINY)
        rows = self.rows()
        self.assertCountEqual(
            [row["Role"] for row in rows.values()], ["ceiling", "ours", *["rival"] * 2]
        )
        self.assertEqual(
            {(it["Scenario"], it["Status"]) for it in rows.values()}, {("fastest", "ok")}
        )
        mine = rows["mylib"]
        self.assertRegex(mine["Baseline"], "^py_safetensors")
        self.assertEqual((mine["Library"], mine["Mode"]), ("mylib 1.4", "owned"))
        self.assertEqual(mine["Call"], "from mylib import load; tensors = load(path)")
        subject = json.loads((self.out / "run.json").read_text())["subjects"][0]
        self.assertEqual((subject["name"], subject["version"]), ("mylib", "1.4"))

    def test_views_are_found_out_and_their_pages_are_touched(self):
        self.put("tools/my views.py", VIEWS)
        loaders = ["--loader", "tools/my views.py:views", "mylib:load", "--formats", "raw"]
        self.ztbench("run", *loaders, *TINY[2:], "--size", "64", "--scenario", "zero_copy")
        self.assertEqual(self.outcomes("my_views", "mylib"), ["view", "mylib:load gives no views"])
        mapped = {
            name: float(row["PeakMemoryGB"] or 0) - float(row["PrivateMemoryGB"] or 0)
            for name, row in self.rows().items()
        }
        self.assertGreater(mapped["my_views"] * 1024, 64)

    def test_each_way_to_fail_gets_a_row_with_its_cause(self):
        self.put(
            "bad.py",
            """
            import ctypes, sys, time
            from mylib import load

            def helper(): raise ValueError("boom")
            def raises(path): helper()
            def hangs(path): time.sleep(600)
            def crashes(path): ctypes.string_at(0)
            def exits(path): sys.exit(3)
            def nothing(path): load(path)
            def lists(path): return {name: [1] for name in load(path)}
            def zeros(path): return {name: 0 * it for name, it in load(path).items()}
            """,
        )
        causes = {
            "raises": r'raised ValueError: boom.*File "bad.py", line 5, in helper',
            "hangs": r"hung: no reply in 5 s.*bad.py\", line 7 in hangs$",
            "crashes": r"Segmentation fault.*line 8 in crashes$",
            "exits": r"raised SystemExit: 3",
            "nothing": r"returned None, not a mapping",
            "lists": r"gave a value of type list for `",
            "zeros": r"wrong bytes in tensor",
        }
        loaders = [f"bad:{name}" for name in causes]
        self.ztbench(
            "run", "--loader", *loaders, "--formats", "raw", "--timeout", "5", *TINY, status=1
        )
        for name, cause in causes.items():
            self.assertRegex(self.rows()[f"bad.{name}"]["Note"], cause)

    def test_what_cannot_be_imported_is_an_error_with_its_traceback(self):
        self.put("broken.py", "import no_such_package")
        self.put("typo.py", "def load(path)")
        for target, cause in [
            ("broken:load", r'(?s)No module named .no_such_package.*\n  File "broken.py", line 1'),
            ("typo.py:load", r"SyntaxError: .*typo.py, line 1"),
            ("mylib:lod", r"mylib has no `lod`; it has load_file, load"),
            ("absent.py:load", r"cannot read absent.py"),
            ("mylib", r"expected package.module:function"),
        ]:
            self.assertRegex(self.ztbench("run", "--loader", target, *TINY, status=2), cause)

    def test_other_formats_and_a_format_of_ones_own(self):
        self.put(
            "pkg/own.py",
            """
            import numpy as np
            from .extra import mode

            def save(tensors, path):
                with open(path, mode) as file:
                    np.savez(file, **tensors)
            """,
        )
        self.put("pkg/extra.py", "mode = 'wb'")
        self.put("pkg/__init__.py", "")
        self.put(
            "own.toml",
            """
            [[contender]]
            name = "saved"
            load = "numpy:load"
            save = "pkg/own.py:save"

            [[contender]]
            load = "numpy:load"
            reads = "NPZ"

            [[group]]
            formats = ["saved", "numpy"]
            scenario = "selective"
            """,
        )
        self.ztbench("sweep", "--loader", "mylib:load", "own.toml", *TINY)
        self.assertEqual(self.outcomes("saved", "numpy", "mylib"), ["owned"] * 3)
        self.assertEqual(
            [it["File"] for it in map(self.rows().get, ["saved", "numpy"])], ["saved", "npz"]
        )
        self.ztbench("run", "--loader", "x=numpy:load", "--saver", "x=pkg.own:save", *TINY)
        self.assertGreater(float(self.rows()["x"]["DurableSeconds"]), 0)

    @unittest.skipUnless(HAS_TORCH, "needs torch")
    def test_a_sharded_bf16_model_as_torch_tensors_and_through_dlpack(self):
        (model := self.folder / "model").mkdir()
        shards = {name: f"model-0000{at + 1}-of-00002.safetensors" for at, name in enumerate("ab")}
        for name, file in shards.items():
            tensor = np.arange(6000).reshape(3, -1).astype(ml_dtypes.bfloat16)
            safetensors.numpy.save_file({name: tensor}, model / file)
        (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
        self.put(
            "kinds.py",
            """
            from safetensors.torch import load_file

            class Foreign:
                def __init__(self, tensor):
                    self.__dlpack__ = tensor.clone().__dlpack__

            def foreign(path):
                return {name: Foreign(it) for name, it in load_file(path).items()}
            """,
        )
        loaders = ["--loader", "kinds:load_file", "kinds:foreign"]
        self.ztbench("run", *loaders, "--model", "model", "--as-is", "--formats", "raw", *TINY[2:])
        self.assertEqual(self.outcomes("kinds.load_file", "kinds.foreign"), ["view", "owned"])

    def test_a_module_that_starts_threads_keeps_them(self):
        pool = "    pool = __import__('concurrent.futures').futures.ThreadPoolExecutor(1)\n"
        started = f"{pool}    pool.submit(int).result()\n"
        self.put(
            "mylib.py",
            PLAIN.replace("load_file(path)", "pool.submit(load_file, path).result()") + started,
        )
        self.ztbench("run", "--loader", "mylib:load", "--formats", "raw", "--timeout", "20", *TINY)

    def test_the_example_in_rust(self):
        example = Path(os.environ["ZTBENCH"]).with_name("examples") / "own_loader"
        self.ztbench("run", "--loader", example, *TINY)
        self.assertEqual(self.outcomes("own_loader"), ["owned"])


class Repository(Project):
    def setUp(self):
        super().setUp()
        self.env["GIT_CONFIG_GLOBAL"] = os.devnull
        self.call("git", "init")

    def commit(self, tag):
        self.call("git", "add", "--all")
        user = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        self.call("git", *user, "commit", "--allow-empty", "--message", tag)
        self.call("git", "tag", tag)


class RepositoryTest(Repository):
    def test_more_memory_fails_the_gate(self):
        self.commit("v1")
        gate = ["regress", "--base", "v1", "--loader", "mylib:load", *GATE]
        # One round gives no verdict on the time.
        self.ztbench(*gate, status=3)
        self.put("mylib.py", HUNGRY)
        self.assertIn("peak memory grew", self.ztbench(*gate, status=1))
        self.assertEqual(self.call("git", "status", "--porcelain", "--ignored"), " M mylib.py\n")

    def test_each_revision_runs_its_own_code_under_a_script_that_it_lacks(self):
        for tag, text in ("v0.9", PLAIN), ("v0.10", PLAIN), ("v0.11", HUNGRY):
            self.put("src/inner.py", text)
            self.commit(tag)
        self.put("bench.py", "from inner import load")
        tags = self.call("git", "tag").split()
        self.ztbench("history", "--revisions", *tags, "--loader", "bench.py:load", *GATE)
        found = {
            name: (it["Baseline"], float(it["PeakMemoryGB"]) > 0.19)
            for name, it in self.rows().items()
        }
        self.assertEqual(found["bench@v0.10"], ("bench@v0.9", False))
        self.assertEqual(found["bench@v0.11"], ("bench@v0.10", True))

    def test_code_that_is_the_same_on_both_sides_fails_the_gate(self):
        self.put("python/inner.py", PLAIN)
        self.put("bench.py", "from inner import load")
        self.commit("v1")
        gate = ["regress", "--base", "v1", *GATE, "--loader"]
        said = self.ztbench(*gate, "safetensors.numpy:load_file", status=1)
        self.assertIn("imports nothing of this repository", said)
        self.env["PYTHONPATH"] = str(self.folder / "python")
        self.assertIn("imported from the working tree", self.ztbench(*gate, "bench:load", status=1))

    def test_a_package_is_installed_apart_for_each_revision(self):
        # A backend of its own keeps the network out of it.
        self.put(
            "pyproject.toml",
            "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']",
        )
        self.put(
            "backend.py",
            """
            import pathlib, zipfile

            def build_wheel(folder, *_, **__):
                version = pathlib.Path("VERSION").read_text()
                name, info = f"built-{version}-py3-none-any.whl", f"built-{version}.dist-info"
                with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
                    wheel.write("mylib.py", "built.py")
                    wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: built\\nVersion: {version}")
                    wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
                    wheel.writestr(f"{info}/RECORD", "")
                return name
            """,
        )
        self.put("VERSION", "1.0")
        self.commit("v1")
        self.put("VERSION", "2.0")
        self.ztbench("regress", "--base", "v1", "--loader", "built:load", *GATE, status=3)
        libraries = {name: row["Library"] for name, row in self.rows().items()}
        self.assertEqual(libraries, {"built@base": "built 1.0", "built": "built 2.0"})
        self.call(sys.executable, "-c", "import built", status=1)
