"""Slices are what numpy makes of the same index."""

import random
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
from support import HAS_TORCH, MIB, Case, bits, is_view, needs_linux, needs_torch, noise

import ztensor
from ztensor._indexing import pieces, slices
from ztensor.numpy import save_file

FRAMEWORKS = ["np", "pt"] if HAS_TORCH else ["np"]


def random_index(rng, shape):
    def bound(length):
        return rng.choice([None, rng.randint(-length - 2, length + 2)])

    def item(length):
        if length and rng.random() < 0.3:
            return rng.choice([int, np.int64])(rng.randrange(-length, length))
        return slice(bound(length), bound(length), rng.choice([None, 1, 2, 3, 50, -1, -2]))

    items = [item(length) for length in shape]
    start = rng.randint(0, len(items))
    if rng.random() < 0.5:
        items[start : rng.randint(start, len(items))] = [...]
    else:
        del items[start:]
    for _ in range(rng.choice([0, 0, 1, 2])):
        items.insert(rng.randint(0, len(items)), None)
    return items[0] if len(items) == 1 else tuple(items)


class SlicesTest(Case):
    def test_random_basic_indices(self):
        tensors = {
            "cube": noise((5, 6, 7)),
            "float8": noise((4, 9), ml_dtypes.float8_e4m3fn),
            "unsigned": noise((6, 2), "u2"),
            "complex": noise((8,), "c16"),
            "scalar": noise(()),
            "empty": noise((3, 0, 2)),
        }
        rng = random.Random(1)
        for compression in False, True:
            save_file(tensors, self.folder / "m.zt", compression=compression, checksum="crc32c")
            for framework in FRAMEWORKS:
                file = ztensor.safe_open(self.folder / "m.zt", framework)
                for name, whole in [*tensors.items()] * 100:
                    index = random_index(rng, whole.shape)
                    found, expected = file.get_slice(name)[index], np.asarray(whole[index])
                    how = (framework, name, index)
                    self.assertEqual(str(found.dtype).removeprefix("torch."), whole.dtype.name, how)
                    self.assertEqual(tuple(found.shape), expected.shape, how)
                    self.assertEqual(bits(found), bits(expected), how)
                    is_packed = (
                        found.flags.c_contiguous if framework == "np" else found.is_contiguous()
                    )
                    self.assertTrue(is_packed, how)

    def test_other_indices_are_left_to_the_framework(self):
        whole, narrow = noise((5, 6)), np.arange(6).reshape(2, 3).astype(ml_dtypes.int4)
        save_file({"w": whole, "narrow": narrow}, self.folder / "m.zt")
        for framework in FRAMEWORKS:
            part = ztensor.safe_open(self.folder / "m.zt", framework).get_slice("w")
            for index in [3, 0], np.s_[1:, [2, 2]], []:
                self.assertEqual(bits(part[index]), bits(whole[index]))
        file = ztensor.safe_open(self.folder / "m.zt", "np")
        self.assert_same(file.get_slice("narrow")[:, 1], narrow[:, 1])

    def test_a_bad_index_names_the_file_and_the_tensor(self):
        save_file({"w": noise((5, 6))}, self.folder / "m.zt")
        part = ztensor.safe_open(self.folder / "m.zt", "np").get_slice("w")
        for index in 5, -6, (0, 6), (0, 0, 0), (..., ...):
            with self.assertRaisesRegex(IndexError, r"m\.zt: tensor 'w' of shape \[5, 6\]"):
                part[index]

    def test_many_slices_in_one_call(self):
        tensors = {name: noise((8, 8), seed=ord(name)) for name in "abc"}
        save_file(tensors, self.folder / "m.safetensors")
        indices = {"c": np.s_[:, 4:], "a": np.s_[:4], "b": ...}
        expected = {name: tensors[name][index] for name, index in indices.items()}
        self.assert_same(ztensor.open(self.folder).read_numpy(indices), expected)
        self.assert_same(ztensor.safe_open(self.folder, "np").get_slices(indices), expected)

    @needs_linux
    def test_long_runs_of_rows_are_views(self):
        whole = noise((8, MIB), "u1")
        save_file({"w": whole}, self.folder / "m.zt")
        part = ztensor.safe_open(self.folder / "m.zt", "np", copy=False).get_slice("w")
        with self.assertWarnsRegex(ztensor.CopyWarning, "not one run"):
            part[:, 5:]
        for index, expected in (np.s_[2:4], True), (np.s_[:, 5:], False), (np.s_[2, :9], False):
            self.assert_same(part[index], whole[index])
            self.assertEqual(is_view(found := part[index]), expected, found)

    @needs_torch
    def test_as_transformers_calls_it(self):
        tensors = {f"w{i}": noise((64, 64), ml_dtypes.bfloat16, seed=i) for i in range(200)}
        save_file(tensors, self.folder / "m.safetensors")
        for backend in "mmap", "pread":
            path = self.folder / "m.safetensors"
            with ztensor.safe_open(path, framework="pt", device="cpu", backend=backend) as file:
                parts = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
            with ThreadPoolExecutor(4) as pool:
                loaded = dict(zip(parts, pool.map(lambda it: it[...], parts.values()), strict=True))
            self.assertEqual((parts["w0"].get_dtype(), parts["w0"].get_shape()), ("BF16", [64, 64]))
            del parts
            self.assertTrue(all(bits(loaded[name]) == bits(tensors[name]) for name in tensors))

    def test_pieces_follow_each_other_and_are_bounded(self):
        whole, box = np.arange(6 * 7 * 8).reshape(6, 7, 8), [(1, 5), (2, 7), (1, 8)]
        for most in 1, 3, 7, 8, 20, 35, 100, 140:
            parts = [whole[slices(piece)].ravel() for piece in pieces(box, most)]
            self.assertLessEqual(max(map(len, parts)), most)
            self.assert_same(np.concatenate(parts), whole[slices(box)].ravel())
