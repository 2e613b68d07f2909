"""The runner takes real samples from Python workers. ZTBENCH names it."""

import csv
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from client import Worker

EXAMPLE = Path(__file__).parents[2] / "examples" / "own-contender"
TINY = ["--size", "1", "--cache", "warm", "--runs", "1", "--warmup", "0"]


class SweepTest(unittest.TestCase):
    def statuses(self, *args, **env):
        return {name: row["Status"] for name, row in self.rows(*args, **env).items()}

    def rows(self, *args, **env):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        places = ["--dir", folder / "scratch", "--out", folder / "out"]
        command = [os.environ["ZTBENCH"], *args, *TINY, *places]
        ran = subprocess.run(
            command, env=os.environ | env, capture_output=True, text=True, check=False
        )
        self.assertEqual(ran.returncode, 0, ran.stdout + ran.stderr)
        with open(folder / "out" / "sweep_results.csv", encoding="utf-8") as file:
            return {row["Format"]: row for row in csv.DictReader(file)}

    def test_every_installed_contender_is_ok(self):
        with Worker() as worker:
            described = worker.describe()
        expected = {name: "skipped" if c["unavailable"] else "ok" for name, c in described.items()}
        chosen = ["--formats", "python", "--scenario", "fastest"]
        found = self.statuses("run", *chosen, "--python", sys.executable)
        self.assertEqual(found, expected)

    def test_a_training_state_is_saved_and_resumed(self):
        rows = self.rows("run", "--scenario", "checkpoint", "--python", sys.executable)
        self.assertEqual(rows.pop("raw")["Status"], "ok")
        self.assertEqual(len(rows), 6)
        if rows["py_zt"]["Status"] == "skipped" or rows["py_torch"]["Status"] == "skipped":
            self.skipTest("needs torch and our package")
        for name, row in rows.items():
            outcome = row["Status"], row["Baseline"]
            self.assertEqual(outcome, ("ok", "py_torch (torch)"), row["Note"])
            stall, write = float(row["StallSeconds"]), float(row["WriteSeconds"])
            self.assertEqual(stall < write, name.endswith("_async"), name)

    def test_a_contender_is_skipped_until_the_peers_are_installed(self):
        empty = self.enterContext(tempfile.TemporaryDirectory())
        found = self.statuses("run", "--formats", "py_npy", XDG_CACHE_HOME=empty, HOME=empty)
        self.assertEqual(found, {"py_npy": "skipped"})

    def test_the_example_of_the_protocol(self):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        found = self.statuses("sweep", EXAMPLE / "sweep.toml", PATH=path)
        self.assertEqual(found, {"mine": "ok", "ztensor": "ok", "raw": "ok"})
