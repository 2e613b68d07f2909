"""The Python contenders load from a real S3 store. `.ci/servers` starts it."""

import csv
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

STRAIGHT = {"py_zt_read_st", "py_runai", "py_tensorizer"}


@unittest.skipUnless("TEST_S3_URL" in os.environ, "needs .ci/servers")
class RemoteTest(unittest.TestCase):
    def test_the_sweep_runs_every_contender_in_its_own_way(self):
        self.assertRegex(os.environ["AWS_ENDPOINT_URL"], r"^http://127\.0\.0\.1:")
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        command = [os.environ["ZTBENCH"], "sweep", "remote", "--dir", os.environ["TEST_S3_URL"]]
        command += ["--size", "2", "--runs", "1", "--warmup", "0", "--out", "out"]
        command += ["--python", sys.executable]
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        self.assertEqual(ran.returncode, 0, ran.stdout + ran.stderr)

        with open(folder / "out" / "sweep_results.csv", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        self.assertEqual({(row["Status"], row["Cache"]) for row in rows}, {("ok", "remote")})
        python = [row for row in rows if row["Backend"]]
        straight = {row["Format"] for row in python if "download" not in row["Loader"]}
        self.assertEqual(straight, STRAIGHT)
        uncounted = {row["Format"] for row in rows if not row["Requests"]}
        self.assertEqual(uncounted, {"py_runai", "py_tensorizer"})
        self.assertTrue((folder / "out" / "remote-mixed.png").exists())
