"""The ring of buffers, with the CPU as its device, and with a GPU where there is one."""

import threading
import unittest
from unittest import mock

import numpy as np
from support import FIXTURES, HAS_TORCH, Case, needs_torch, noise

import ztensor
from ztensor import _native
from ztensor.numpy import save_file

if HAS_TORCH:
    import torch

    from ztensor import _device, _torch

BUFFER_BYTES = 4096


def lazy_link():
    class LazyLink(_device.Link):
        """Copies only when somebody waits, as late as a GPU may. Early reuse then spoils data."""

        def __init__(self):
            self.sizes, self.started, self.in_flight = [], [], 0
            self.lock = threading.Lock()

        def buffer(self, size):
            self.sizes.append(size)
            return super().buffer(size)

        def copy(self, target, source):
            self.started.append((target, source))

        def fence(self):
            copies, self.started = self.started, []
            with self.lock:
                self.in_flight += 1

            def wait():
                for target, source in copies:
                    target.copy_(source)
                with self.lock:
                    self.in_flight -= 1

            return wait

    return LazyLink()


@needs_torch
class DeviceTest(Case):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.object(_device, "BUFFER_BYTES", BUFFER_BYTES))
        self.path = self.folder / "m.zt"
        shapes = [(), (0, 3), (5,), (300, 70), (2, 3, 5000), (20_001,), *[(100,)] * 50]
        types = ["f4", "?", "i2", "c8", "u1"]
        self.arrays = {
            f"w{i}": noise(shape, types[i % len(types)], seed=i) for i, shape in enumerate(shapes)
        }

    def check(self, wanted, link=None):
        model, loader = _native.Reader(self.path, True), _torch.Loader()
        found = loader.read_through(link or lazy_link(), model, wanted)
        for tensor, expected in zip(found, loader.read(model, wanted), strict=True):
            self.assert_same(tensor, expected)

    def test_a_model_passes_through_a_few_small_buffers(self):
        for compression in False, True:
            save_file(self.arrays, self.path, compression=compression, checksum="crc32c")
            self.check(list(self.arrays), _device.Link())
            self.check(list(self.arrays), link := lazy_link())
            self.assertEqual(len(link.sizes), _device.BUFFERS)
            self.assertLessEqual(max(link.sizes), BUFFER_BYTES)
            self.assertEqual(link.in_flight, 0)

    def test_a_read_goes_on_while_a_copy_is_under_way(self):
        save_file(self.arrays, self.path)
        native, later_read, reads = _native.Reader(self.path, False), threading.Event(), []

        def read_into(*arguments):
            native.read_into(*arguments)
            reads.append(None)
            if len(reads) > _device.BUFFERS:
                later_read.set()

        class Waiting(_device.Link):
            fences = 0

            def copy(link, target, source):
                self.assertTrue(link.fences == 0 or later_read.wait(60))
                super().copy(target, source)

            def fence(link):
                link.fences += 1
                return super().fence()

        model = mock.Mock(read_into=read_into, header=native.header)
        _device.fill(Waiting(), model, ["w3"], [target := torch.empty(300, 70, dtype=torch.cfloat)])
        self.assert_same(target.numpy(), self.arrays["w3"])

    def test_slices_and_quantized_blocks(self):
        blocks = {"data": noise((3, 400 * 34), "u1")}
        self.arrays["q"] = ztensor.Tensor(blocks, shape=[3, 400 * 32], format="gguf.q8_0")
        save_file(self.arrays, self.path)
        columns, inner = [(0, 300), (10, 60)], [(1, 2), (0, 3), (7, 4999)]
        self.check([("w3", columns), ("w4", inner), "q", ("q", [(1, 3), (64, 9600)])])

    def test_every_type(self):
        for self.path in FIXTURES / "gguf/types.gguf", FIXTURES / "safetensors/types.safetensors":
            self.check(ztensor.open(self.path).keys())

    def test_a_failed_read_is_raised(self):
        save_file(self.arrays, self.path)
        model = _native.Reader(self.path, False)
        with open(self.path, "r+b") as file:
            file.truncate(50_000)
        with self.assertRaisesRegex(ztensor.ZTensorError, r"m\.zt: the file has changed"):
            _torch.Loader().read_through(lazy_link(), model, list(self.arrays))

    def test_the_meta_device_gets_shapes_and_types(self):
        save_file(self.arrays, self.path)
        tensor = ztensor.torch.load_file(self.path, "meta")["w3"]
        self.assertEqual(
            (tensor.is_meta, tensor.dtype, tensor.shape), (True, torch.cfloat, (300, 70))
        )

    @unittest.skipUnless(HAS_TORCH and torch.cuda.is_available(), "needs a GPU")
    def test_to_and_from_a_gpu(self):
        save_file(self.arrays, self.path)
        on_gpu = ztensor.torch.load_file(self.path, "cuda")
        self.assertTrue(all(tensor.is_cuda for tensor in on_gpu.values()))
        self.assert_same(ztensor.numpy.load(ztensor.torch.save(on_gpu)), self.arrays)
        part = ztensor.safe_open(self.path, "pt", 0).get_slice("w3")[::-2, 5]
        self.assert_same(part.cpu().numpy(), np.ascontiguousarray(self.arrays["w3"][::-2, 5]))
        ztensor.open(self.path).read_into("w4", on_gpu["w4"].zero_())
        self.assert_same(on_gpu["w4"].cpu().numpy(), self.arrays["w4"])
