import unittest

import numpy as np

from ztbench_worker.folders import chunk_shape


class Chunks(unittest.TestCase):
    def test_rows_are_spread_evenly(self):
        for count, chunk_bytes, rows in [(10, 32, 5), (8, 32, 8), (3, 32, 3), (3, 1, 1), (0, 8, 1)]:
            self.assertEqual(chunk_shape(np.zeros((count, 4), np.uint8), chunk_bytes), (rows, 4))
