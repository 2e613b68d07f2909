"""Programs for upstream's package and for safetensors print the same with ours, and the files of
each are read by the other. Ours has to be on `PYTHONPATH`, in a Python that has the other two."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import unittest
from pathlib import Path

from support import HAS_TORCH, Case

PROGRAMS = Path(__file__).parent / "programs"
CHECKOUT = Path(__file__).parents[3]
HAS_UPSTREAM = "1.2.3" in [it.version for it in importlib.metadata.distributions(name="ztensor")]
WITHOUT_OURS = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}


class CompatibilityTest(Case):
    maxDiff = None

    def compare(self, theirs, ours, reading):
        """`reading` is a program that reads the files which the others leave."""
        printed = []
        for program, env in (theirs, WITHOUT_OURS), (ours, None):
            shutil.rmtree(self.folder)
            self.folder.mkdir()
            printed.append(self.run_python(program, env=env))
            printed[-1] += self.run_python(reading, env=WITHOUT_OURS)
        self.assertGreater(len(printed[0]), 1000)
        self.assertEqual(printed[1].splitlines(), printed[0].splitlines())

    @unittest.skipUnless(HAS_UPSTREAM, "needs upstream's package")
    def test_a_program_for_upstream(self):
        program = (PROGRAMS / "for_upstream.py").read_text()
        reading = "import ztensor; r = ztensor.open('b.zt'); print(r['half'], r['appended'])"
        self.compare(program, program, reading)

    @unittest.skipUnless(importlib.util.find_spec("safetensors"), "needs safetensors")
    def test_a_program_for_safetensors(self):
        program = (PROGRAMS / "for_safetensors.py").read_text()
        reading = (
            "import safetensors.numpy as s; print(sorted(s.load_file('a.safetensors').items()))"
        )
        self.compare(program, program.replace("from safetensors", "from ztensor"), reading)

    def test_the_examples_of_the_manual(self):
        for page in "README.md", "docs/library/tutorial.md", "docs/library/python.md":
            text = (CHECKOUT / page).read_text(encoding="utf-8")
            examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
            self.assertTrue(examples)
            self.run_python("\n".join(it for it in examples if HAS_TORCH or "torch" not in it))
