"""Who owns which memory, and that nothing a program does with it ends the interpreter."""

import gc
import mmap
import os
import random
import signal
import warnings

import ml_dtypes
import numpy as np
from support import (
    FIXTURES,
    HAS_TORCH,
    MIB,
    Case,
    hollow_safetensors,
    is_view,
    needs_linux,
    needs_torch,
    noise,
)

import ztensor
from ztensor.numpy import load_file, save_file

if HAS_TORCH:
    import torch

TENSORS = {f"w{i}": noise((i * 3000 + 1,), "i4", seed=i) for i in range(30)}
LOADERS = [load_file, ztensor.torch.load_file] if HAS_TORCH else [load_file]


@needs_linux
class MemoryTest(Case):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "m.safetensors"
        save_file(TENSORS, self.path)

    def test_no_default_load_depends_on_the_file(self):
        reader, file = ztensor.open(self.path), ztensor.safe_open(self.path, "np")
        loaded = [load(self.path)["w29"] for load in LOADERS]
        loaded += [load(self.path, copy=False, backend="pread")["w29"] for load in LOADERS]
        loaded += [reader["w29"], reader.read_numpy("w29"), reader.read("w29").numpy()]
        loaded += [reader.read_tensors(["w29"])["w29"], reader.read_numpy({"w29": ...})["w29"]]
        loaded += [file.get_tensor("w29"), file.get_tensors()["w29"], file.get_slice("w29")[:]]
        if HAS_TORCH:
            loaded += [
                reader.read_torch("w29"),
                ztensor.safe_open(self.path, "pt").get_tensor("w29"),
            ]
        self.assertEqual([is_view(it) for it in loaded], [False] * len(loaded))
        self.path.write_bytes(b"")
        for tensor in loaded:
            self.assert_same(np.asarray(tensor), TENSORS["w29"])

    def test_views_are_asked_for_and_copy_on_write(self):
        self.enterContext(warnings.catch_warnings(action="error", category=ztensor.CopyWarning))
        before = self.path.read_bytes()
        for load in LOADERS:
            first, second = load(self.path, copy=False)["w9"], load(self.path, backend="mmap")["w9"]
            self.assertTrue(is_view(first) and is_view(second))
            first[:] = 0
            self.assert_same(np.asarray(second), TENSORS["w9"])
        reader = ztensor.open(self.path)
        (changed := reader.read_numpy("w9", copy=False))[:] = 0
        self.assert_same(reader.read_numpy("w9", copy=False), TENSORS["w9"])
        self.assertFalse(changed.any())
        self.assertEqual(self.path.read_bytes(), before)

    def test_a_request_for_views_that_has_to_copy_says_so_once(self):
        header = b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}} '
        (self.folder / "odd.safetensors").write_bytes(
            len(header).to_bytes(8, "little") + header + bytes(4)
        )
        save_file({"w": np.zeros(9999)}, self.folder / "small.zt", compression=True)
        save_file({"w": np.zeros(4, ml_dtypes.int4)}, self.folder / "packed.zt")
        for name, reason in (
            ("odd.safetensors", "misaligned"),
            ("small.zt", "zstd"),
            ("packed.zt", "unpacked"),
        ):
            file = ztensor.safe_open(self.folder / name, "np", copy=False)
            with warnings.catch_warnings(record=True, action="always") as caught:
                self.assertFalse(is_view(found := file.get_tensor("w")), found)
                file.get_tensors(), load_file(self.folder / name)
            [warning] = caught
            self.assertEqual((warning.category, warning.filename), (ztensor.CopyWarning, __file__))
            self.assertRegex(str(warning.message), f"{name}: copies .*{reason}")

    def test_a_model_that_cannot_fit_is_refused_with_the_way_out(self):
        hollow_safetensors(self.path, 1 << 40)
        for load in LOADERS:
            with self.assertRaisesRegex(MemoryError, r"m\.safetensors.*`copy=False`"):
                load(self.path)
            self.assertEqual(load(self.path, copy=False)["w"][-1], 1)

    def test_tensors_outlive_the_reader_the_file_and_each_other(self):
        for read in ["read_numpy", "read_torch"] if HAS_TORCH else ["read_numpy"]:
            for copy in False, True:
                save_file(TENSORS, self.path)
                reader = ztensor.open(self.path)
                loaded = getattr(reader, read)(reader.keys(), copy=copy)
                save_file({"other": np.zeros(1)}, self.path)
                self.assert_same(reader["w29"], TENSORS["w29"])
                reader.close()
                with self.assertRaisesRegex(ValueError, r"m\.safetensors: the reader is closed"):
                    reader["w0"]
                self.path.unlink()
                gc.collect()
                for name in random.Random(2).sample(list(loaded), len(loaded)):
                    self.assert_same(np.asarray(loaded.pop(name)), TENSORS[name])

    def test_views_can_be_saved_over_their_own_file(self):
        save_file(load_file(self.path, copy=False), self.path)
        self.assert_same(load_file(self.path), TENSORS)

    def test_more_views_than_a_process_may_have_mappings(self):
        reader = ztensor.open(self.path)
        with warnings.catch_warnings(action="ignore", category=ztensor.CopyWarning):
            views = [reader.read_numpy("w1", copy=False) for _ in range(70_000)]
        self.assert_same(views[-1], TENSORS["w1"])
        with open("/proc/self/maps") as maps:
            self.assertLess(len(maps.readlines()), 30_000)

    def test_an_owned_load_takes_its_size_once_and_gives_it_back(self):
        save_file({name: np.ones(64 * MIB, "u1") for name in "ab"}, self.path)
        program = """
            import sys, ztensor
            load = getattr(ztensor, sys.argv[1]).load_file
            status = lambda: dict(line.split()[:2] for line in open("/proc/self/status") if "Vm" in line)
            before = int(status()["VmRSS:"])
            tensors = load("m.safetensors", copy=True)
            del tensors["a"]
            print(*[(int(status()[key]) - before) >> 10 for key in ("VmHWM:", "VmRSS:")])
        """
        for framework in ["numpy", "torch"] if HAS_TORCH else ["numpy"]:
            peak, kept = map(int, self.run_python(program, framework).split())
            self.assertAlmostEqual(peak, 128, delta=40)
            self.assertAlmostEqual(kept, 64, delta=16)

    def test_small_tensors_taken_one_at_a_time_take_little_memory(self):
        program = """
            import ztensor
            used = lambda: int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0]) >> 10
            reader = ztensor.open("m.safetensors")
            before = used()
            kept = [reader["w0"] for _ in range(20_000)]
            print(used() - before)
        """
        self.assertLess(int(self.run_python(program)), 30)

    def test_a_fork_while_other_threads_open_load_and_save(self):
        self.run_python("""
            import os, signal, threading, numpy, ztensor, ztensor.numpy as zt
            reader, strided = ztensor.open("m.safetensors"), {"w": numpy.ones((99, 99)).T}
            works = [
                lambda: zt.load_file("m.safetensors"),
                lambda: [reader.read_numpy(name, copy=False) for name in reader],
                lambda: reader.read_numpy({"w29": numpy.s_[5:900]}),
                lambda: zt.save_file_async(strided, f"{os.getpid()}.zt", sync=False).result(),
                lambda: ztensor.prefetch("m.safetensors").wait(),
            ]
            def repeat(work):
                while True:
                    work()
            for work in works:
                work()
                threading.Thread(target=repeat, args=[work], daemon=True).start()
            for _ in range(40):
                if os.fork() == 0:
                    signal.alarm(120)
                    for work in works:
                        work()
                    os._exit(0)
                assert os.wait()[1] == 0
            os._exit(0)
        """)

    def test_a_forked_child_reads_and_leaves_the_parents_saves_alone(self):
        self.run_python("""
            import os, sys, numpy, ztensor
            reader = ztensor.open("m.safetensors")
            views, owned = (reader.read_numpy(reader.keys(), copy=copy) for copy in (False, True))
            big = numpy.arange(4_000_000)
            writer = ztensor.Writer("open.zt")
            writer.add("w", big)
            saving = ztensor.numpy.save_file_async({"w": big}, "later.zt", compression=9)
            if os.fork() == 0:
                assert all((reader[k] == views[k]).all() and (views[k] == owned[k]).all() for k in reader)
                ztensor.numpy.save_file(owned, "child.zt")
                try:
                    writer.finish()
                except ztensor.ZTensorError:
                    del writer, owned, views, reader
                    sys.exit(0)
                sys.exit("a child finished its parent's file")
            assert os.wait()[1] == 0
            writer.finish(), saving.result()
            assert all((views[k] == owned[k]).all() for k in reader)
            assert all((ztensor.open(path)["w"] == big).all() for path in ("open.zt", "later.zt"))
        """)
        self.assert_same(load_file(self.folder / "child.zt"), TENSORS)

    @needs_torch
    def test_forked_data_loader_workers(self):
        file, names = ztensor.safe_open(self.path, "pt", copy=False), list(TENSORS)
        views, owned = file.get_tensors(), ztensor.torch.load_file(self.path, copy=True)

        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return len(names)

            def __getitem__(self, index):
                name = names[index]
                return file.get_tensor(name), file.get_slice(name)[:], views[name], owned[name]

        loader = torch.utils.data.DataLoader(
            Rows(), batch_size=None, num_workers=2, multiprocessing_context="fork", timeout=120
        )
        for name, tensors in zip(names, loader, strict=True):
            for tensor in tensors:
                self.assert_same(tensor.numpy(), TENSORS[name])

    def test_exiting_while_other_threads_load_and_save(self):
        self.run_python("""
            import threading, time, numpy, ztensor.numpy as zt
            strided = {"w": numpy.ones((2000, 2000)).T}
            def repeat(work):
                while True:
                    work()
            for work in lambda: zt.load_file("m.safetensors", copy=True), lambda: zt.save(strided):
                threading.Thread(target=repeat, args=[work], daemon=True).start()
            time.sleep(0.3)
        """)

    def test_read_into_fills_converts_and_takes_overlaps(self):
        reader = ztensor.open(self.path)
        shared, wide = np.zeros(6001, "i4"), np.zeros((9001, 2), "i4")
        targets = {"w1": shared[:3001], "w2": shared, "w3": wide[:, 0], "w4": np.zeros(12001, "f8")}
        reader.read_into(targets)
        for name in "w2", "w3", "w4":
            np.testing.assert_array_equal(targets[name], TENSORS[name])
        for target in np.zeros(5, "i4"), np.frombuffer(bytes(4 * 3001), "i4"):
            with self.assertRaisesRegex(ValueError, r"m\.safetensors: tensor 'w1'"):
                reader.read_into("w1", target)
        if HAS_TORCH:
            targets = {"w1": torch.zeros(3001, dtype=torch.int32), "w2": torch.zeros(6001).double()}
            reader.read_into(targets)
            for name, target in targets.items():
                np.testing.assert_array_equal(target.numpy(), TENSORS[name])
                self.assertGreater(target._version, 0)

    def test_read_into_refuses_what_would_give_other_values(self):
        blocks = ztensor.open(FIXTURES / "gguf" / "types.gguf").read("q4_0")
        stored = {"f": np.array([1.5, 300.7], "f4"), "i": np.array([1, 300]), "q": blocks}
        stored |= {"half": stored["f"].astype(ml_dtypes.bfloat16), "c": np.ones(2, "c8")}
        save_file(stored, self.folder / "m.zt")
        reader = ztensor.open(self.folder / "m.zt")
        misfits = [("f", (3, 2), "f4"), ("f", (1, 2), "f4"), ("f", 2, "i4"), ("half", 2, "i4")]
        misfits += [("i", 2, "i1"), ("i", 2, "?"), ("c", 2, "f4"), ("q", (2, 18), "f4")]
        for wrap in [np.asarray, torch.from_numpy] if HAS_TORCH else [np.asarray]:
            for name, shape, dtype in misfits:
                target = wrap(np.zeros(shape, dtype))
                with self.assertRaisesRegex(ValueError, rf"m\.zt: tensor '{name}' does not go"):
                    reader.read_into(name, target)
                self.assertFalse(target.any())
            reader.read_into("i", narrower := wrap(np.zeros(2, "i2")))
            self.assertEqual(narrower.tolist(), [1, 300])


@needs_linux
class InterruptTest(Case):
    def interrupt_soon(self):
        previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
        self.addCleanup(signal.signal, signal.SIGALRM, previous)
        self.addCleanup(signal.setitimer, signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_REAL, 0.04)

    def test_a_load_stops_before_its_end_and_the_reader_goes_on(self):
        size = 4096 * MIB
        hollow_safetensors(self.folder / "m.safetensors", size)
        reader = ztensor.open(self.folder / "m.safetensors")
        target = np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), "u1")
        with self.assertRaises(KeyboardInterrupt):
            self.interrupt_soon()
            reader.read_into("w", target)
        self.assertEqual(target[-1], 0)
        self.assertEqual(reader.read_numpy({"w": -1}, copy=True)["w"], 1)

    def test_a_save_stops_and_leaves_the_old_file(self):
        path, old, new = self.folder / "m.zt", {"old": noise((3,))}, noise((64 * MIB,), "u1") & 15
        save_file(old, path)
        with self.assertRaises(KeyboardInterrupt):
            self.interrupt_soon()
            save_file({"new": new}, path, compression=15)
        writer = ztensor.Writer(path)
        with self.assertRaises(KeyboardInterrupt):
            self.interrupt_soon()
            writer.add("new", new, compress=15)
        with self.assertRaisesRegex(ztensor.ZTensorError, "interrupted"):
            writer.finish()
        self.assert_same(load_file(path), old)
        self.assertEqual(os.listdir(self.folder), ["m.zt"])
