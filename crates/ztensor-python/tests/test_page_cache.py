"""What reaches the page cache without being asked for, and what passes it by."""

import ctypes
import mmap
import os
import random
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from support import MIB, Case, hollow_safetensors, needs_linux, needs_torch, noise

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
class ColdModel(Case):
    """Starts with a model that is not cached."""

    def setUp(self):
        super().setUp()
        self.path = self.folder / "m.safetensors"
        self.tensors = dict.fromkeys(NAMES, noise([4 * MIB], "u1"))
        save_file(self.tensors, self.path)
        self.evict()
        if self.cached_share() > 0.01:
            self.skipTest("this file system keeps its files in memory")

    def evict(self):
        with open(self.path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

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


class ReadAheadTest(ColdModel):
    def test_views_of_a_whole_model_are_fetched_before_they_are_touched(self):
        self.views = load_file(self.path, copy=False)
        self.assertGreater(self.settled_share(), 0.95)

    def test_a_third_of_the_tensors_in_any_order_brings_in_the_rest(self):
        self.assertGreater(self.take(16, copy=False), 0.9)

    def test_a_few_tensors_bring_in_little_else(self):
        self.assertLess(self.take(2, copy=False), 0.3)

    def test_it_can_be_turned_off(self):
        self.assertLess(self.take(16, copy=False, read_ahead=False), 0.1)


class PrefetchTest(ColdModel):
    def test_it_fills_the_cache_and_imports_nothing(self):
        program = """
            import sys, ztensor
            print(ztensor.prefetch(".").wait(), {"numpy", "torch"} & sys.modules.keys())
        """
        self.assertEqual(self.run_python(program), "True set()\n")
        self.assertGreater(self.cached_share(), 0.99)

    def test_a_model_in_the_cache_of_the_hub(self):
        repository = self.folder / "models--me--tiny"
        (repository / "snapshots" / "abc").mkdir(parents=True)
        (repository / "snapshots" / "abc" / "model.safetensors").symlink_to(self.path)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text("abc")
        self.enterContext(mock.patch.dict(os.environ, HF_HUB_CACHE=str(self.folder)))
        for name in "me/tiny", "hf://me/tiny":
            self.evict()
            ztensor.prefetch(name).wait()
            self.assertGreater(self.cached_share(), 0.99)

    def test_only_wait_raises(self):
        (self.folder / "bad.safetensors").write_bytes(b"no tensors")
        for name, error in ("none", FileNotFoundError), ("bad.safetensors", ztensor.ZTensorError):
            started = ztensor.prefetch(self.folder / name)
            with self.assertRaisesRegex(error, name):
                started.wait()

    def test_it_can_be_cancelled_and_a_forked_child_does_not_wait(self):
        hollow_safetensors(self.path, 8192 * MIB)
        self.run_python("""
            import os, ztensor
            started = ztensor.prefetch("m.safetensors")
            if os.fork() == 0:
                os._exit(not started.wait(0))
            started.cancel()
            assert started.wait() and started.wait() and os.wait()[1] == 0
        """)
        self.assertLess(self.cached_share(), 0.5)


class IoModeTest(ColdModel):
    def setUp(self):
        super().setUp()
        try:
            os.close(os.open(self.path, os.O_RDONLY | os.O_DIRECT))
        except OSError:
            self.skipTest("this file system has no direct reads")

    def assert_only_direct_bypasses_the_cache(self, load):
        for options in [{"io_mode": "buffered"}, {"io_mode": "direct"}]:
            with self.subTest(**options):
                self.evict()
                loaded = load(**options)
                self.assertCountEqual(loaded, NAMES)
                for name in NAMES:
                    self.assertTrue(np.array_equal(loaded[name], self.tensors[name]), name)
                expected = 0 if options["io_mode"] == "direct" else 1
                self.assertAlmostEqual(self.cached_share(), expected, delta=0.1)

    def test_load_file(self):
        self.assert_only_direct_bypasses_the_cache(partial(load_file, self.path, copy=True))

    def test_open(self):
        self.assert_only_direct_bypasses_the_cache(
            lambda **options: ztensor.open(self.path, **options).read_numpy(NAMES, copy=True)
        )

    @needs_torch
    def test_torch(self):
        import torch

        import ztensor.torch

        def load_model(**options):
            model = torch.nn.Module()
            for name in NAMES:
                model.register_buffer(name, torch.zeros(4 * MIB, dtype=torch.uint8))
            ztensor.torch.load_model(model, self.path, copy=True, **options)
            return model.state_dict()

        for load in [partial(ztensor.torch.load_file, self.path, copy=True), load_model]:
            self.assert_only_direct_bypasses_the_cache(load)

    def test_nothing_is_fetched_ahead_of_direct_reads(self):
        self.assertLess(self.take(16, copy=True, io_mode="direct"), 0.1)

    def test_buffered_caches_a_scattered_selection_too(self):
        ztensor.open(self.path, io_mode="buffered").read_numpy(NAMES[::2])
        self.assertGreater(self.cached_share(), 0.4)

    def test_views_use_the_cache_in_any_mode(self):
        self.views = load_file(self.path, copy=False, io_mode="direct")
        self.assertGreater(self.settled_share(), 0.95)

    def test_an_unknown_mode_is_refused(self):
        message = "m.safetensors: an io_mode is 'auto', 'buffered' or 'direct', not 'Direct'"
        with self.assertRaisesRegex(ztensor.InvalidArgumentError, message):
            load_file(self.path, io_mode="Direct")
