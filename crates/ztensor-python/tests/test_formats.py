"""Every fixture of the library gives Python what the format's own library gives."""

import hashlib
import json
import sys
import warnings

import numpy as np
from support import FIXTURES, HAS_TORCH, Case, bits, is_view, noise

import ztensor
from ztensor import _dtypes
from ztensor.numpy import load, load_file, save_file


def cases():
    for listing in sorted(FIXTURES.glob("*/expected.json")):
        for name, expected in json.loads(listing.read_text(encoding="utf-8")).items():
            yield listing.parent / name, expected


def sha256(tensor):
    return hashlib.sha256(bits(tensor)).hexdigest()


class FormatsTest(Case):
    def test_every_fixture(self):
        self.enterContext(warnings.catch_warnings(action="ignore", category=ztensor.CopyWarning))
        checked = 0
        for path, expected in cases():
            with self.subTest(path.relative_to(FIXTURES).as_posix()):
                if "error" in expected:
                    with self.assertRaises((ztensor.ZTensorError, OSError)):
                        reader = ztensor.open(path)
                        reader.read(reader.keys(), copy=True)
                    continue
                reader = ztensor.open(path)
                self.assertEqual(reader.keys(), sorted(expected["tensors"]))
                self.assertEqual(sorted(reader.skipped), expected["skipped"])
                for name, tensor in expected["tensors"].items():
                    self.check(reader, name, tensor)
                    checked += 1
        self.assertGreater(checked, 1000)

    def check(self, reader, name, expected):
        whole = reader.read(name)
        self.assertEqual(whole.shape, expected["shape"], name)
        if "components" in expected:
            found = {role: sha256(array) for role, array in whole.components.items()}
            self.assertEqual(found, {k: v["sha256"] for k, v in expected["components"].items()})
            with self.assertRaisesRegex(TypeError, "not dense"):
                reader[name]
            return
        kind = expected["dtype"]
        self.assertEqual(sha256(whole.components["data"]), expected["sha256"], name)
        for copy in False, True:
            array = reader.read_numpy(name, copy=copy)
            self.assertTrue(array.flags.aligned and array.flags.writeable, name)
            self.assert_same(whole.numpy(), array)
            if sys.platform == "linux" and array.size and kind not in _dtypes.NARROW:
                self.assertEqual(is_view(array), reader.metadata(name).viewable and not copy, name)
            if kind in _dtypes.NAMES:
                self.assertEqual(array.dtype.name, _dtypes.NAMES[kind], name)
                self.assertEqual(list(array.shape), expected["shape"], name)
            if kind not in _dtypes.NARROW:
                self.assertEqual(sha256(array), expected["sha256"], name)
            if HAS_TORCH:
                tensor = reader.read_torch(name, copy=copy)
                self.assertEqual(sha256(tensor), expected["sha256"], name)
                self.assert_same(whole.torch(), tensor)

    def test_what_cannot_be_read_is_a_warning_and_an_error_by_name(self):
        path = FIXTURES / "gguf" / "new_type.gguf"
        [name] = ztensor.open(path).skipped
        with self.assertWarnsRegex(UserWarning, f"new_type.gguf: '{name}' is left out") as caught:
            self.assertNotIn(name, load_file(path))
        self.assertEqual(caught.filename, __file__)
        with self.assertRaisesRegex(ztensor.ZTensorError, f"new_type.gguf.*{name}"):
            ztensor.open(path)[name]

    def test_a_model_with_nothing_readable_is_an_error_and_not_an_empty_dict(self):
        np.savez(self.folder / "m.npz", words=np.array(["a"]))
        with self.assertRaisesRegex(ztensor.ZTensorError, "m.npz: no entry can be read. 'words'"):
            load_file(self.folder / "m.npz")

    def test_select_opens_what_lies_under_one_key(self):
        weight, path = noise((2, 2)), self.folder / "m.zt"
        save_file({"model.weight": weight, "model_ema.weight": -weight, "step": np.ones(1)}, path)
        self.assert_same(load_file(path, select="model"), {"weight": weight})
        self.assertEqual(ztensor.safe_open(path, "np", select="model").keys(), ["weight"])
        with self.assertRaisesRegex(ValueError, r"m\.zt.*state_dict"):
            load_file(path, select="state_dict")
        if HAS_TORCH:
            import torch

            ztensor.torch.load_model(layer := torch.nn.Linear(2, 2, False), path, select="model")
            self.assert_same(layer.weight, ztensor.torch.load_file(path, select="model")["weight"])
            self.assertEqual(bits(layer.weight), bits(weight))

    def test_each_written_format_by_its_extension_and_as_bytes(self):
        tensors = {"b": noise((3, 5)), "a": noise((4,), "i8")}
        for kind in "zt", "safetensors", "gguf", "npz":
            with self.subTest(kind), warnings.catch_warnings(action="error"):
                path = self.folder / f"model.{kind}"
                save_file(tensors, path)
                self.assertEqual(ztensor.open(path).format, kind)
                self.assert_same(load_file(path), tensors)
                data = ztensor.numpy.save(tensors, format=kind)
                self.assertEqual(data, path.read_bytes())
                self.assert_same(load(data), tensors)
                self.assert_same(load(bytearray(data)), tensors)
        self.assertEqual(
            ztensor.numpy.save(tensors), (self.folder / "model.safetensors").read_bytes()
        )

    def test_tensors_come_in_the_order_of_their_data(self):
        header = {
            k: {"dtype": "U8", "shape": [1], "data_offsets": [i, i + 1]}
            for i, k in enumerate("bca")
        }
        text = json.dumps(header, sort_keys=True).encode()
        (self.folder / "m.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + b"123")
        file = ztensor.safe_open(self.folder, "np")
        self.assertEqual((file.keys(), file.offset_keys()), (list("abc"), list("bca")))
        self.assertEqual(list(load_file(self.folder)), list("bca"))

    def test_shards_by_their_folder_and_their_index(self):
        tensors = {f"w{i}": noise((100, 100), seed=i) for i in range(5)}
        save_file(tensors, self.folder / "model.safetensors", max_shard_size="100KB")
        self.assertEqual(len(list(self.folder.glob("model-*-of-00003.safetensors"))), 3)
        self.assert_same(load_file(self.folder), tensors)
        self.assertEqual(list(load_file(self.folder)), list(tensors))
        self.assert_same(load_file(self.folder / "model.safetensors.index.json"), tensors)

    def test_quantized_blocks_are_bytes_with_their_type_and_shape(self):
        reader = ztensor.open(FIXTURES / "gguf" / "types.gguf")
        blocks = reader.read("q4_0")
        self.assertEqual((blocks.type, blocks.shape), ("gguf.q4_0", [2, 32]))
        self.assertEqual((reader["q4_0"].dtype, reader["q4_0"].shape), (np.uint8, (2, 18)))
        save_file({"q": blocks}, self.folder / "again.gguf")
        with ztensor.safe_open(self.folder / "again.gguf", "np") as file:
            part = file.get_slice("q")
            self.assertEqual((part.get_dtype(), part.get_shape()), ("Q4_0", [2, 32]))
            self.assert_same(part[1], reader["q4_0"][1])
            self.assert_same(part[::-1, :32], reader["q4_0"][::-1])
            for index in np.s_[:, :16], np.s_[:, ::2], np.s_[:, ::-1], np.s_[0, 0], [0]:
                with self.assertRaisesRegex(ValueError, "again.gguf.*packed"):
                    part[index]
