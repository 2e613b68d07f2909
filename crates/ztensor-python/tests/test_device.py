"""The ring of buffers, with the CPU as its device, and with a GPU where there is one."""

import os
import threading
from unittest import mock

import numpy as np
from support import FIXTURES, HAS_TORCH, Case, needs_torch, noise
from test_remote import serve

import ztensor
from ztensor import _native
from ztensor.numpy import save_file

if HAS_TORCH:
    import torch

    from ztensor import _device, _torch

BUFFER_BYTES = 4096
# A device that is named must be there.
DEVICE = os.environ.get("ZTENSOR_TEST_DEVICE") or (
    "cuda" if HAS_TORCH and torch.cuda.is_available() else "cpu"
)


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

    def test_the_device_is_used_on_the_callers_thread_alone_and_copies_overlap(self):
        save_file(self.arrays, self.path)
        link, threads, most_in_flight = lazy_link(), set(), []
        fence = link.fence

        def noting_fence():
            wait = fence()
            most_in_flight.append(link.in_flight)
            return lambda: (threads.add(threading.get_ident()), wait())

        link.fence = noting_fence
        self.check(list(self.arrays), link)
        self.assertEqual(threads, {threading.get_ident()})
        self.assertEqual(max(most_in_flight), 3)

    def test_a_small_tensor_takes_one_buffer_of_its_size(self):
        save_file(self.arrays, self.path)
        self.check(["w2"], link := lazy_link())
        self.assertEqual(link.sizes, [10])
        self.check(["w1"])

    def test_a_failed_copy_ends_the_load(self):
        save_file(self.arrays, self.path)
        link = lazy_link()
        link.copy = mock.Mock(side_effect=KeyboardInterrupt)
        with self.assertRaises(KeyboardInterrupt):
            self.check(list(self.arrays), link)
        self.assertEqual((link.copy.call_count, link.in_flight), (1, 0))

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

    def test_casts(self):
        save_file({"w": np.arange(30_000, dtype="f4"), "i": np.arange(9)}, self.path)
        model = ztensor.safe_open(self.path, "pt", dtype=torch.bfloat16)._model
        found = _torch.Loader().read_through(lazy_link(), model, ["w", "i"])
        self.assert_same(found[0], torch.arange(30_000.0).to(torch.bfloat16))
        self.assert_same(found[1], torch.arange(9))

    def test_a_server_is_asked_for_no_more_than_by_a_load_to_the_cpu(self):
        url, loader = f"{serve(self)}/m.zt", _torch.Loader()
        arrays = {f"w{i}": noise((300 << i, 1024), seed=i) for i in range(4)}
        for compression in False, True:
            save_file(arrays, self.path, compression=compression, checksum="crc32c")
            used = []
            for read in loader.read, lambda *it: loader.read_through(_device.Link(), *it):
                model, before = _native.Reader(url, True), ztensor.traffic()
                found = read(model, list(arrays))
                used.append(np.subtract(ztensor.traffic(), before).tolist())
                self.assert_same(found[3].numpy(), arrays["w3"])
            self.assertEqual(used[1], used[0])

    def test_the_meta_device_gets_shapes_and_types(self):
        save_file(self.arrays, self.path)
        tensor = ztensor.torch.load_file(self.path, "meta")["w3"]
        self.assertEqual(
            (tensor.is_meta, tensor.dtype, tensor.shape), (True, torch.cfloat, (300, 70))
        )

    def test_the_real_link_of_the_device(self):
        save_file(self.arrays, self.path)
        loader, model = _torch.Loader(DEVICE), _native.Reader(self.path, True)
        found = loader.read_through(_device.link_to(loader.device), model, list(self.arrays))
        for tensor, array in zip(found, self.arrays.values(), strict=True):
            self.assert_same(tensor.cpu().numpy(), array)

    def test_to_and_from_the_device(self):
        save_file(self.arrays, self.path)
        there = ztensor.torch.load_file(self.path, DEVICE)
        self.assertEqual({it.device.type for it in there.values()}, {torch.device(DEVICE).type})
        self.assert_same(ztensor.numpy.load(ztensor.torch.save(there)), self.arrays)
        part = ztensor.safe_open(self.path, "pt", DEVICE).get_slice("w3")[::-2, 5]
        self.assert_same(part.cpu().numpy(), np.ascontiguousarray(self.arrays["w3"][::-2, 5]))
        ztensor.open(self.path).read_into("w4", there["w4"].zero_())
        self.assert_same(there["w4"].cpu().numpy(), self.arrays["w4"])
