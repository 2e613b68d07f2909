"""What reaches the page cache without being asked for."""

import ctypes
import mmap
import os
import random
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from support import MIB, Case, needs_linux

import ztensor
from ztensor.numpy import load_file, save_file

NAMES = [f"w{i:02}" for i in range(48)]


def is_reading_ahead():
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            if (task / "comm").read_text().startswith("ztensor-read-ah"):
                return True
    return False


@needs_linux
class ReadAheadTest(Case):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "m.safetensors"
        save_file(dict.fromkeys(NAMES, np.ones(4 * MIB, "u1")), self.path)
        with open(self.path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if self.cached_share() > 0.01:
            self.skipTest("this file system keeps its files in memory")

    def cached_share(self):
        with open(self.path, "rb") as file:
            content = np.frombuffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), "u1")
        states = np.zeros(-(-content.size // mmap.PAGESIZE), "u1")
        arguments = content.ctypes.data, content.size, states.ctypes.data
        self.assertEqual(ctypes.CDLL(None).mincore(*map(ctypes.c_void_p, arguments)), 0)
        return (states & 1).mean()

    def settled_share(self):
        """A thread takes its name a moment after it starts."""
        time.sleep(0.3)
        while is_reading_ahead():
            time.sleep(0.01)
        return self.cached_share()

    def take(self, count, **options):
        self.file = ztensor.safe_open(self.path, "np", **options)
        self.taken = [self.file.get_tensor(it) for it in random.Random(3).sample(NAMES, count)]
        return self.settled_share()

    def test_views_of_a_whole_model_are_fetched_before_they_are_touched(self):
        self.views = load_file(self.path)
        self.assertGreater(self.settled_share(), 0.95)

    def test_a_third_of_the_tensors_in_any_order_brings_in_the_rest(self):
        self.assertGreater(self.take(16), 0.9)

    def test_so_it_does_for_owned_tensors(self):
        self.assertGreater(self.take(16, copy=True), 0.6)

    def test_a_few_tensors_bring_in_little_else(self):
        self.assertLess(self.take(2), 0.3)

    def test_it_can_be_turned_off(self):
        self.assertLess(self.take(16, read_ahead=False), 0.1)
