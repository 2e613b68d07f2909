"""What the tests share. They need the package installed, and torch for those that use it."""

import importlib.util
import json
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parents[2] / "ztensor" / "tests" / "fixtures"
HAS_TORCH = importlib.util.find_spec("torch") is not None
MIB = 1 << 20

needs_torch = unittest.skipUnless(HAS_TORCH, "needs torch")
needs_linux = unittest.skipUnless(sys.platform == "linux", "needs Linux")


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def assert_same(self, found, expected):
        """Arrays or torch tensors, or dicts of them: bit for bit, with type and shape."""
        if isinstance(expected, dict):
            self.assertCountEqual(found, expected)
            for name in expected:
                with self.subTest(tensor=name):
                    self.assert_same(found[name], expected[name])
            return
        self.assertEqual((found.dtype, tuple(found.shape)), (expected.dtype, tuple(expected.shape)))
        self.assertTrue(bits(found) == bits(expected), f"{found} is not {expected}")

    def run_python(self, program, *arguments, env=None):
        """What a program prints. It runs in the test's folder, and must end well."""
        command = [sys.executable, "-c", textwrap.dedent(program), *arguments]
        ran = subprocess.run(
            command,
            cwd=self.folder,
            env=env,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        self.assertEqual(ran.returncode, 0, ran.stderr)
        return ran.stdout


def bits(tensor):
    if isinstance(tensor, np.ndarray | np.generic):
        return tensor.tobytes()
    torch = sys.modules["torch"]
    plain = tensor.detach().resolve_conj().resolve_neg()
    plain = plain.view(torch.uint8) if plain.itemsize == 1 else plain
    flat = plain.clone(memory_format=torch.contiguous_format).as_strided([plain.numel()], [1])
    return flat.view(torch.uint8).numpy().tobytes()


def noise(shape, dtype=np.float32, seed=0):
    """Every bit pattern is fair, apart from those that are no booleans."""
    dtype = np.dtype(dtype)
    top = 2 if dtype.kind == "b" else 256
    values = np.random.default_rng(seed).integers(top, size=(*shape, dtype.itemsize), dtype="u1")
    return values.view(dtype).reshape(shape)


def is_view(tensor):
    """Whether it lies in a mapping of a file."""
    address = tensor.ctypes.data if isinstance(tensor, np.ndarray) else tensor.data_ptr()
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, _, _, _, inode, *_ = line.split()
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return inode != "0"
    raise AssertionError("the tensor is at no mapped address")


def hollow_safetensors(path, size):
    """One tensor `w` of zero bytes and a last 1, which takes no room on the disk."""
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    with open(path, "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.seek(size - 1, 1)
        file.write(b"\1")
