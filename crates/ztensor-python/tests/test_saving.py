"""Saves are whole or absent, keep their metadata, and can finish in the background."""

import errno
import os
import threading
import unittest

import ml_dtypes
import numpy as np
from support import HAS_TORCH, Case, needs_torch, noise

import ztensor
from ztensor.numpy import load, load_file, save, save_file, save_file_async

if HAS_TORCH:
    import torch

OLD = {"old": noise((3,))}


class SavingTest(Case):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "m.zt"
        save_file(OLD, self.path)

    def assert_untouched(self):
        self.assert_same(load_file(self.path), OLD)
        self.assertEqual(os.listdir(self.folder), ["m.zt"])

    def test_metadata_is_kept(self):
        metadata = {"text": "größe", "all": [1, -2.5, None, True, b"\0", {"a": [1]}], "n": 2**63}
        save_file(OLD, self.path, {**metadata, "step": np.int64(3)})
        self.assertEqual(ztensor.open(self.path).attributes, {**metadata, "step": 3})
        as_text = ztensor.safe_open(self.path, "np").metadata()
        self.assertEqual(as_text["text"], "größe")
        self.assertEqual(as_text["all"], '[1, -2.5, null, true, "00", {"a": [1]}]')

    def test_metadata_that_a_format_drops_is_a_warning(self):
        with self.assertWarnsRegex(UserWarning, r"m\.npz.*step") as caught:
            save_file(OLD, self.folder / "m.npz", {"step": "3"})
        self.assertEqual(caught.filename, __file__)

    def test_bad_input_names_the_file_and_the_cause_and_changes_nothing(self):
        endless = []
        endless.append(endless)
        half = {"w": noise((2,), ml_dtypes.bfloat16)}
        for kind, cause, tensors, options in [
            (ValueError, "must be a dict", [noise((2,))], {}),
            (ValueError, "'w' is a list", {"w": [1]}, {}),
            (TypeError, "must be a str", {1: noise((2,))}, {}),
            (ValueError, "'w' holds <U1", {"w": np.array(["a"])}, {}),
            (ValueError, "'w' holds object", {"w": np.array([{}])}, {}),
            (ValueError, "'w' has masked", {"w": np.ma.masked_equal([1, 2], 2)}, {}),
            (TypeError, "'key'.*set", OLD, {"metadata": {"key": {1}}}),
            (TypeError, "nested too deeply", OLD, {"metadata": {"key": endless}}),
            (ValueError, "'onnx'", OLD, {"format": "onnx"}),
            (ValueError, "compression", OLD, {"format": "npz", "compression": True}),
            (RuntimeError, "bf16", half, {"format": "npz"}),
            (RuntimeError, "level 99", OLD, {"compression": 99}),
        ]:
            for function in save_file, save_file_async:
                with self.subTest(cause), self.assertRaisesRegex(kind, rf"m\.zt: .*{cause}"):
                    function(tensors, self.path, **options)
        for options in {"compresion": 3}, {"checksum": "md5"}, {"max_shard_size": "large"}:
            with self.assertRaisesRegex((TypeError, ValueError), "compresion|md5|large"):
                save_file(OLD, self.path, **options)
        self.assert_untouched()

    def test_errors_of_the_system_are_pythons_own(self):
        with self.assertRaisesRegex(FileNotFoundError, "nowhere") as caught:
            load_file(self.folder / "nowhere.zt")
        self.assertEqual(caught.exception.errno, errno.ENOENT)
        with self.assertRaisesRegex(FileNotFoundError, "nowhere"):
            save_file(OLD, self.folder / "nowhere" / "m.zt")
        with self.assertRaises(IsADirectoryError):
            save_file(OLD, self.folder)

    def test_damage_names_the_file(self):
        save_file({"w": noise((1000,))}, self.path, checksum="sha256")
        data = bytearray(self.path.read_bytes())
        data[500] ^= 1
        self.path.write_bytes(data)
        with self.assertRaisesRegex(ztensor.ZTensorError, r'm\.zt: checksum mismatch in "w"'):
            load_file(self.path, copy=True)
        for content in b"", data[:100], b"<html>":
            with self.assertRaisesRegex(ztensor.SafetensorError, "<bytes>"):
                load(content)
        with self.assertRaisesRegex(KeyError, r'm\.zt: no tensor is named "x"$'):
            ztensor.open(self.path)["x"]

    def test_safetensors_name_for_the_tensors(self):
        self.assertEqual(save(tensor_dict=OLD), save(tensors=OLD))

    def test_a_writer_that_fails_or_is_dropped_changes_nothing(self):
        with self.assertRaises(ZeroDivisionError), ztensor.Writer(self.path) as writer:
            writer.add("new", noise((5,)))
            raise ZeroDivisionError
        with self.assertWarnsRegex(UserWarning, r"m\.zt: nothing was saved"):
            ztensor.Writer.append(self.path).add("new", noise((5,)))
        self.assert_untouched()

    def test_threads_share_a_writer(self):
        tensors = {f"w{i}": noise((100_000,), seed=i) for i in range(16)}
        with ztensor.Writer(self.path) as writer:
            writer.set_attributes({"step": 3})
            threads = [threading.Thread(target=writer.add, args=it) for it in tensors.items()]
            for call in threading.Thread.start, threading.Thread.join:
                for thread in threads:
                    call(thread)
        self.assert_same(load_file(self.path), tensors)
        self.assertEqual(ztensor.open(self.path).attributes, {"step": 3})

    def test_background_saves_copy_their_data_and_keep_their_order(self):
        values, futures = np.zeros(2_000_000), []
        for step in range(4):
            values[:] = step
            futures.append(save_file_async({"w": values, "t": values[::2]}, self.path))
        values[:] = -1
        self.assertEqual([future.result() for future in futures], [None] * 4)
        self.assertEqual({3}, {*np.unique(np.concatenate([*load_file(self.path).values()]))})

    @unittest.skipUnless(os.path.exists("/dev/full"), "needs a device that is always full")
    def test_a_failure_in_the_background_reaches_the_future_and_the_log(self):
        with self.assertLogs("ztensor", "ERROR") as log:
            error = save_file_async(OLD, "/dev/full").exception()
        self.assertEqual(error.errno, errno.ENOSPC)
        self.assertIn("/dev/full", log.output[0])

    def test_the_interpreter_waits_for_a_background_save(self):
        self.run_python("""
            import numpy, ztensor
            ztensor.numpy.save_file_async({"w": numpy.arange(4_000_000)}, "m.zt", compression=9)
        """)
        self.assertEqual(load_file(self.path)["w"][-1], 3_999_999)

    def test_a_background_save_that_starts_at_exit_is_finished(self):
        save = "ztensor.numpy.save_file_async({'w': numpy.arange(4_000_000)}, 'm.zt', None, 9)"
        # The second imports `threading` only once the interpreter has stopped waiting for threads.
        for early in "import numpy, ztensor.numpy", "":
            self.path.unlink()
            self.run_python(f"""
                import atexit
                {early}
                @atexit.register
                def save():
                    import numpy, ztensor.numpy
                    {save}
            """)
            self.assertEqual(load_file(self.path)["w"][-1], 3_999_999)

    def test_kept_snapshot_memory_shows_no_old_values_and_can_be_released(self):
        for step, size in enumerate([300_000, 290_000, 310_000, 10]):
            tensors = {"a": np.full(size, step), "b": np.full(size, -step)[::2]}
            save_file_async(tensors, self.path).result()
            self.assert_same(load_file(self.path), tensors)
            if step == 1:
                ztensor.release_snapshot_memory()

    def test_other_names_and_bytes_get_safetensors_unless_only_zt_will_do(self):
        for name, options, expected in [
            ("m.safetensors.tmp", {}, "safetensors"),
            ("m.zt.part", {}, "zt"),
            ("weights", {"metadata": {"a": "b"}, "checksum": "none"}, "safetensors"),
            ("weights", {"compression": True}, "zt"),
            ("weights", {"checksum": "crc32c"}, "zt"),
            ("weights", {"metadata": {"step": 3}}, "zt"),
        ]:
            save_file(OLD, self.folder / name, **options)
            self.assertEqual(ztensor.open(self.folder / name).format, expected)
            if name == "weights":
                self.assertEqual(save(OLD, **options), (self.folder / name).read_bytes())
        with self.assertWarnsRegex(UserWarning, "torch files, but this one holds safetensors"):
            save_file(OLD, self.folder / "m.bin")
        with self.assertRaisesRegex(ValueError, "writes only .zt"):
            ztensor.Writer(self.folder / "new.safetensors")
        large = {"w": noise((2_000_001,))}
        self.assert_same(load(save(large)), large)

    def test_compression_brings_a_checksum(self):
        def add(**options):
            with ztensor.Writer(self.path) as writer:
                writer.add("w", noise((1000,)), compress="planes", **options)

        def whole(**options):
            save_file({"w": noise((1000,))}, self.path, compression="planes", **options)

        for write in add, whole:
            write()
            self.assertIn(b"crc32c:", self.path.read_bytes())
            write(checksum="none")
            self.assertNotIn(b"crc32c", self.path.read_bytes())

    def test_shards_load_by_the_name_that_they_were_saved_under(self):
        path, tensors = self.folder / "m.safetensors", {"a": noise((99,)), "b": noise((99,))}
        save_file(tensors, path, max_shard_size=600)
        self.assert_same(load_file(path), tensors)

    def test_new_values_of_another_type_or_shape_are_refused(self):
        for values in np.ones(3, "i4"), np.ones(12, "u1"), np.ones((3, 1), "f4"), [1, 2, 3]:
            with self.assertRaisesRegex(ValueError, r'm\.zt: tensor "old" (holds f32|has the)'):
                ztensor.replace_tensor(self.path, "old", values)
        self.assert_untouched()
        ztensor.replace_tensor(self.path, "old", np.arange(6, dtype=">f4")[::2])
        self.assertEqual(load_file(self.path)["old"].tolist(), [0, 2, 4])


@needs_torch
class TiedTest(Case):
    def model(self):
        model = torch.nn.Sequential(torch.nn.Embedding(6, 4), torch.nn.Linear(4, 6))
        model[1].weight = model[0].weight
        model.register_buffer("row", model[0].weight.detach()[2])
        return model

    def test_save_file_refuses_what_overlaps_and_takes_what_lies_apart(self):
        path, whole = self.folder / "m.zt", torch.arange(8.0)
        for kind in ValueError, RuntimeError:
            with self.assertRaisesRegex(kind, r"m\.zt.*share memory.*\['a', 'b'\].*save_model"):
                ztensor.torch.save_file({"a": whole, "b": whole[6:], "c": torch.ones(1)}, path)
        self.assertFalse(path.exists())
        halves = {"a": whole[:4], "b": whole[4:], "none": whole[:0]}
        ztensor.torch.save_file(halves, path)
        self.assert_same(ztensor.torch.load_file(path), halves)

    def test_a_tied_weight_is_saved_once_and_restored(self):
        path, saved, metadata = self.folder / "m.safetensors", self.model(), {"format": "pt"}
        for function in ztensor.torch.save_model, ztensor.torch.save_model_async:
            if future := function(saved, path, metadata):
                future.result()
            with ztensor.safe_open(path, "pt") as file:
                self.assertEqual(file.keys(), ["0.weight", "1.bias"])
                left_out = {"1.weight": "0.weight", "row": "0.weight"}
                self.assertEqual(file.metadata(), {"format": "pt", **left_out})
            self.assertEqual(ztensor.torch.load_model(fresh := self.model(), path), ([], []))
            self.assert_same(dict(fresh.state_dict()), dict(saved.state_dict()))
            path.unlink()
        self.assertEqual(metadata, {"format": "pt"})

    def test_the_name_that_is_kept_is_the_one_that_the_others_borrow(self):
        path, model = self.folder / "m.safetensors", torch.nn.Module()
        model.shared = model.decoder = model.encoder = torch.nn.Embedding(6, 4)
        ztensor.torch.save_model(model, path)
        self.assertEqual(ztensor.open(path).keys(), ["shared.weight"])
        outer = torch.nn.Sequential(model)
        model._tied_weights_keys = ["shared.weight", r"^de.*r\.weight"]
        ztensor.torch.save_model(outer, path)
        self.assertEqual(ztensor.open(path).keys(), ["0.encoder.weight"])

    def test_every_shard_says_that_it_is_for_torch(self):
        ztensor.torch.save_model(self.model(), self.folder / "m.safetensors", max_shard_size=300)
        ztensor.torch.save_file(
            {"w": torch.ones(2)}, self.folder / "n.safetensors", max_shard_size=300
        )
        shards = self.folder.glob("*-of-*")
        self.assertEqual([ztensor.open(it).attributes["format"] for it in shards], ["pt"] * 3)

    def test_a_file_may_hold_both_names_unless_they_differ(self):
        path, state = self.folder / "m.pt", self.model().state_dict()
        torch.save(state, path)
        self.assertEqual(ztensor.torch.load_model(self.model(), path), ([], []))
        del state["1.bias"]
        torch.save({**state, "0.weight": torch.zeros(6, 4), "extra": torch.ones(1)}, path)
        outcome = ztensor.torch.load_model(self.model(), path, strict=False)
        self.assertEqual(outcome, (["1.bias"], ["0.weight", "extra"]))
        with self.assertRaisesRegex(RuntimeError, r"m\.pt.*Missing.*1\.bias.*Unexpected.*extra"):
            ztensor.torch.load_model(self.model(), path)

    def test_overlaps_that_no_tensor_covers_are_all_saved(self):
        model, whole = torch.nn.Module(), torch.arange(12.0).reshape(3, 4)
        for name, part in zip("ab", whole.chunk(2, dim=1), strict=True):
            model.register_buffer(name, part)
        ztensor.torch.save_model(model, self.folder / "m.zt")
        self.assert_same(ztensor.torch.load_file(self.folder / "m.zt"), dict(model.state_dict()))

    def test_tensors_without_values_are_refused(self):
        freed = torch.ones(1000)
        freed.untyped_storage().resize_(0)
        for cause, tensor in [
            ("sparse", torch.eye(2).to_sparse()),
            ("meta device", torch.ones(2, device="meta")),
            ("no memory", freed),
            ("not a torch tensor", np.ones(2)),
            ("no format stores", torch.empty(2, dtype=torch.bits16)),
        ]:
            with self.assertRaisesRegex(ValueError, rf"m\.zt: tensor 'w' .*{cause}"):
                ztensor.torch.save_file({"w": tensor}, self.folder / "m.zt")
