"""Each type of each framework goes into a file and comes back."""

import ctypes
import warnings

import ml_dtypes
import numpy as np
from support import HAS_TORCH, Case, bits, needs_torch, noise

import ztensor
from ztensor import _dtypes
from ztensor.numpy import load, load_file, save, save_file

if HAS_TORCH:
    import torch

SHAPES = [(), (0,), (3, 0, 2), (7,), (3, 4, 2)]
OWN = "f8 f4 f2 i8 i4 i2 i1 u8 u4 u2 u1 ? c8 c16"
WHOLE_BYTES = ["bfloat16", "complex32", *_dtypes.FLOAT8.values()]
TYPES = [*OWN.split(), *(getattr(ml_dtypes, n) for n in WHOLE_BYTES if hasattr(ml_dtypes, n))]


class NumpyTest(Case):
    def test_every_type_and_shape(self):
        for dtype in TYPES:
            tensors = {str(shape): noise(shape, dtype) for shape in SHAPES}
            for compression in False, True, "planes":
                with self.subTest(np.dtype(dtype).name, compression=compression):
                    save_file(tensors, self.folder / "m.zt", compression=compression)
                    self.assert_same(load_file(self.folder / "m.zt"), tensors)
                    with warnings.catch_warnings(action="ignore", category=ztensor.CopyWarning):
                        self.assert_same(load_file(self.folder / "m.zt", copy=False), tensors)

    def test_narrow_types_are_packed_low_bits_first(self):
        values = np.array([1, -2, 3], ml_dtypes.int4)
        save_file({"w": values}, self.folder / "m.zt")
        stored = ztensor.open(self.folder / "m.zt").read("w")
        self.assertEqual((stored.type, bits(stored.components["data"])), ("i4", b"\xe1\x03"))

    def test_every_narrow_type_and_shape(self):
        for ours, name in _dtypes.NARROW.items():
            mask = (1 << _dtypes.narrow_bits(ours)) - 1
            arrays = {str(shape): noise(shape, "u1") for shape in [*SHAPES, (3, 700_001)]}
            tensors = {
                k: np.array(v & mask).view(getattr(ml_dtypes, name)) for k, v in arrays.items()
            }
            tensors["transposed"] = tensors["(3, 4, 2)"].T
            with self.subTest(name):
                self.assert_same(load(save(tensors, format="zt")), tensors)

    def test_any_memory_order_and_byte_order(self):
        matrix = noise((3000, 1500))
        tensors = {
            "transposed": matrix.T,
            "stepped": matrix[::-2, 5:90:7],
            "one long row": matrix.reshape(-1)[::-1],
            "broadcast": np.broadcast_to(matrix[0, :3], (4, 3)),
            "scalar": np.float32(2),
        }
        self.assert_same(load(save(tensors, format="zt")), tensors)
        for big_endian in np.arange(6, dtype=">i4").reshape(2, 3), np.array(7, ">i4"):
            self.assert_same(load(save({"w": big_endian}))["w"], big_endian.astype("<i4"))

    def test_dlpack_shares_the_memory(self):
        save_file({"w": noise((3, 4)), "z": noise((2,), "c8")}, self.folder / "m.zt")
        for tensor in ztensor.open(self.folder / "m.zt").read(["w", "z"]).values():
            shared = np.from_dlpack(tensor)
            self.assert_same(shared, tensor.numpy())
            self.assertTrue(np.shares_memory(shared, tensor.numpy()))
            tensor.__dlpack__()  # One that nobody takes frees itself.
        strided = ztensor.Tensor({"data": noise((3, 4)).T})
        self.assert_same(np.from_dlpack(strided), strided.numpy())
        with self.assertRaises(BufferError):
            strided.__dlpack__(copy=False)

    def test_dlpack_capsules_have_strides_and_the_version_that_is_asked_for(self):
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )

        def words(address, count):
            return list((ctypes.c_uint64 * count).from_address(address))

        tensor = ztensor.Tensor({"data": noise((2, 3, 4))})
        old = tensor.__dlpack__()
        self.assertEqual(words(words(pointer(old, b"dltensor"), 5)[4], 3), [12, 4, 1])
        for copy, expected_flags in (None, 0), (True, 2):
            new = tensor.__dlpack__(max_version=(1, 0), copy=copy)
            version, _, _, flags, *_, shape, strides = words(pointer(new, b"dltensor_versioned"), 9)
            self.assertEqual((version & 0xFFFFFFFF, flags), (1, expected_flags))
            self.assertEqual((words(shape, 3), words(strides, 3)), ([2, 3, 4], [12, 4, 1]))

    def test_neither_torch_nor_ml_dtypes_is_imported_before_it_is_needed(self):
        save_file({"w": noise((2,)), "half": noise((2,), ml_dtypes.bfloat16)}, self.folder / "m.zt")
        program = """
            import sys, ztensor, ztensor.numpy
            imported = lambda: print(*[name in sys.modules for name in ("torch", "ml_dtypes")])
            reader = ztensor.open("m.zt")
            ztensor.numpy.save({"w": reader["w"]}), reader.metadata("half"), ztensor.TORCH_AVAILABLE
            imported()
            reader["half"]
            imported()
        """
        self.assertEqual(self.run_python(program).splitlines(), ["False False", "False True"])


class CastTest(Case):
    def setUp(self):
        super().setUp()
        self.path, self.others = self.folder / "m.zt", {"i": np.arange(4), "c": np.ones(2, "c8")}
        values = np.random.default_rng(0).standard_normal((5, 6))
        self.floats = {str(it): values.astype(it) for it in ("f4", "f2", ml_dtypes.bfloat16)}
        save_file(self.floats | self.others, self.path)

    def test_floats_come_in_the_type_that_is_named_in_any_way(self):
        for dtype in np.float32, np.dtype("f8"), "float16", ml_dtypes.bfloat16:
            expected = {name: array.astype(dtype) for name, array in self.floats.items()}
            self.assert_same(load_file(self.path, dtype=dtype), expected | self.others)
        part = ztensor.safe_open(self.path, "np", dtype="F32").get_slice("f2")
        self.assertEqual(part.get_dtype(), "F32")
        self.assert_same(part[1:, :2], self.floats["f2"][1:, :2].astype("f4"))

    def test_any_other_type_is_refused(self):
        for dtype in np.int8, ml_dtypes.float8_e5m2, "complex64", "auto":
            with self.assertRaisesRegex(ValueError, r"m\.zt: tensors can be cast to f64"):
                load_file(self.path, dtype=dtype)

    def test_a_cast_has_no_view_and_says_so(self):
        with self.assertWarns(ztensor.CopyWarning):
            loaded = load_file(self.path, copy=False, dtype=np.float32)
        self.assert_same(loaded["f2"], self.floats["f2"].astype("f4"))

    @needs_torch
    def test_the_bits_are_those_of_torch(self):
        stored = ztensor.torch.load_file(self.path)
        for dtype in torch.bfloat16, torch.float16, torch.float32:
            expected = {k: v.to(dtype) if k in self.floats else v for k, v in stored.items()}
            self.assert_same(ztensor.torch.load_file(self.path, dtype=dtype), expected)


@needs_torch
class TorchTest(Case):
    def tensor(self, shape, dtype):
        stored = noise((*shape, dtype.itemsize), "?" if dtype == torch.bool else "u1")
        if not stored.size:
            return torch.empty(shape, dtype=dtype)
        return torch.from_numpy(stored).view(torch.uint8).view(dtype).reshape(shape)

    def test_every_type_and_shape(self):
        from ztensor._torch import DTYPES

        self.assertLessEqual({"bf16", "f8_e4m3fn", "u64", "complex32"}, DTYPES.keys())
        for ours, dtype in DTYPES.items():
            shapes = SHAPES[1:] if ours == "f4_e2m1" else SHAPES
            tensors = {str(shape): self.tensor(shape, dtype) for shape in shapes}
            tensors["strided"] = self.tensor((5, 6), dtype)[1:, ::2]
            with self.subTest(ours):
                ztensor.torch.save_file(tensors, self.folder / "m.zt")
                for copy in False, True:
                    loaded = ztensor.torch.load_file(self.folder / "m.zt", copy=copy)
                    self.assert_same(loaded, tensors)
                if ours != "f4_e2m1":
                    self.assertEqual(
                        bits(load_file(self.folder / "m.zt")["(7,)"]), bits(loaded["(7,)"])
                    )

    def test_lazy_negation_conjugates_gradients_and_large_strides(self):
        values = torch.randn(4, 3, dtype=torch.complex64)
        tensors = {
            "conjugate": values.clone().conj(),
            "negated": values.clone().conj().imag,
            "parameter": torch.nn.Parameter(torch.randn(3)),
            "transposed": torch.randn(3000, 1500, requires_grad=True).T,
            "expanded": torch.randn(3, 1).expand(3, 5),
            "one of a row": torch.randn(4, 4)[:1, 2],
        }
        self.assert_same(ztensor.torch.load(ztensor.torch.save(tensors, format="zt")), tensors)

    def test_a_saved_tensor_can_still_be_resized(self):
        tensor = torch.ones(4)
        ztensor.torch.save({"w": tensor})
        self.assertEqual(tensor.resize_(4000).shape, (4000,))

    def test_dlpack_has_the_types_that_numpy_lacks(self):
        save_file({"w": noise((3, 4), ml_dtypes.bfloat16)}, self.folder / "m.zt")
        reader = ztensor.open(self.folder / "m.zt")
        self.assert_same(torch.from_dlpack(reader.read("w")), reader.read_torch("w"))

    def test_torch_alone_never_imports_ml_dtypes(self):
        program = """
            import sys, torch, ztensor.torch
            ztensor.torch.load(ztensor.torch.save({"w": torch.ones(2, dtype=torch.bfloat16)}))
            print("ml_dtypes" in sys.modules)
        """
        self.assertEqual(self.run_python(program), "False\n")
