"""The timed touch reaches every page of a tensor, and no other."""

import ctypes
import itertools
import mmap
import unittest

import numpy as np

from ztbench_worker.arrays import FAULT_AROUND, touch

PAGE = mmap.PAGESIZE


def resident_pages(memory):
    states = np.zeros(memory.nbytes // PAGE, np.uint8)
    start, out = (ctypes.c_void_p(array.ctypes.data) for array in (memory, states))
    assert ctypes.CDLL(None).mincore(start, ctypes.c_size_t(memory.nbytes), out) == 0
    return np.flatnonzero(states & 1).tolist()


class Touch(unittest.TestCase):
    def test_each_page_of_the_tensor_is_read(self):
        starts, lengths = (0, 1, PAGE - 1), (1, PAGE, PAGE + 1, 3 * FAULT_AROUND + 7)
        for start, length, is_cached in itertools.product(starts, lengths, (False, True)):
            with self.subTest(start=start, length=length, is_cached=is_cached):
                mapping = mmap.mmap(-1, 4 * FAULT_AROUND, flags=mmap.MAP_PRIVATE)
                mapping.madvise(mmap.MADV_NOHUGEPAGE)
                memory = np.frombuffer(mapping, np.uint8)
                touch(memory[start : start + length], is_cached)
                last = (start + length - 1) // PAGE
                self.assertEqual(resident_pages(memory), list(range(last + 1)))
