"""Whole training states."""

import argparse
import collections
import os
import random
import signal
import struct
import subprocess
import sys
import textwrap
import time
import warnings

import numpy as np
from support import FIXTURES, HAS_TORCH, Case, bits, needs_torch, noise

import ztensor

if HAS_TORCH:
    import torch

    from ztensor.torch import load_checkpoint, load_file, save_checkpoint, save_checkpoint_async

NAMES = ("state.zt", "state.safetensors")


def exactly(value):
    """Equal for two states only if they have the same classes, order and bits."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        content = str(value.dtype), tuple(value.shape), bits(value)
        return type(value), content, getattr(value, "requires_grad", None)
    if isinstance(value, dict):
        content = [(exactly(key), exactly(item)) for key, item in value.items()]
    elif isinstance(value, list | tuple | collections.deque):
        content = [exactly(item) for item in value]
    else:
        content = struct.pack("d", value) if isinstance(value, float) else value
    extras = [getattr(value, it, None) for it in ("_metadata", "default_factory", "maxlen")]
    return type(value), content, extras


def random_tree(rng, depth=0):
    def key():
        return rng.choice(
            [0, 1, -5, 2**70, "", "0", "a", "b", "a.b", "a.b#1", "é\n", "__metadata__"]
        )

    leaves = [
        lambda: rng.choice([None, True, False, "", 'te"xt\0', b"", 1 + 2j, {1, "a"}]),
        lambda: rng.choice([-1, 1]) * 2 ** rng.randrange(200) + rng.randrange(-1, 2),
        lambda: rng.choice([0.1, -0.0, 1e300, 5e-324, 3.0, float("-inf"), float("nan")]),
        lambda: struct.unpack("d", rng.randbytes(8))[0],
        lambda: rng.randbytes(rng.randrange(400)),
        lambda: "é" * rng.randrange(400),
        lambda: rng.choice([np.float32, np.float64, np.int8, np.uint64, np.bool_])(
            rng.random() * 9
        ),
        lambda: rng.choice([torch.Size([2, 3]), torch.bfloat16, torch.device("cuda:1")]),
        lambda: noise((rng.randrange(3), 2), np.int16, rng.randrange(99)),
        lambda: torch.from_numpy(noise((2, 3), seed=rng.randrange(99))).t(),
        lambda: torch.nn.Parameter(torch.tensor(rng.random()), rng.random() < 0.5),
    ]
    if depth > 3 or rng.random() < depth / 4:
        return rng.choice(leaves)()
    items = [random_tree(rng, depth + 1) for _ in range(rng.randrange(6))]
    entries = {key(): item for item in items}
    ordered, default = collections.OrderedDict(entries), collections.defaultdict(list, entries)
    return rng.choice([items, tuple(items), collections.deque(items, 9), entries, ordered, default])


class Training:
    """A loop whose every step depends on the optimizer, the scheduler and three random states."""

    def __init__(self, seed):
        torch.manual_seed(seed), random.seed(seed), np.random.seed(seed)
        nn, schedulers = torch.nn, torch.optim.lr_scheduler
        self.model = nn.Sequential(
            nn.Embedding(9, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 9)
        )
        self.model[3].weight = self.model[0].weight
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 0.1)
        both = [
            schedulers.CosineAnnealingLR(self.optimizer, 9),
            schedulers.MultiStepLR(self.optimizer, [2, 5]),
        ]
        self.scheduler = schedulers.ChainedScheduler(both)
        self.step = 0

    def run(self, steps):
        for self.step in range(self.step + 1, self.step + steps + 1):  # noqa: B020
            tokens = torch.randint(9, (8,))
            loss = torch.nn.functional.cross_entropy(self.model(tokens), tokens)
            self.optimizer.zero_grad()
            (loss * (random.random() + np.random.rand())).backward()
            self.optimizer.step()
            self.scheduler.step()
        return self

    def state(self):
        parts = {it: getattr(self, it).state_dict() for it in ("model", "optimizer", "scheduler")}
        rng = torch.get_rng_state(), random.getstate(), np.random.get_state()
        return parts | {"step": self.step, "rng": rng}

    def resume(self, state):
        for part in ("model", "optimizer", "scheduler"):
            getattr(self, part).load_state_dict(state[part])
        setters = torch.set_rng_state, random.setstate, np.random.set_state
        for setter, value in zip(setters, state["rng"], strict=True):
            setter(value)
        self.step = state["step"]
        return self


@needs_torch
class Checkpoints(Case):
    def setUp(self):
        super().setUp()
        self.enterContext(warnings.catch_warnings(action="error", category=UserWarning))

    def ways(self, state):
        """The state as it comes back from each format, and from `torch.save`."""
        for name in NAMES:
            save_checkpoint(state, self.folder / name)
            yield load_checkpoint(self.folder / name)
        torch.save(state, self.folder / "state.pt")
        yield load_checkpoint(self.folder / "state.pt")

    def test_random_trees_come_back_exactly(self):
        for seed in range(150):
            state = random_tree(random.Random(seed))
            for way, found in enumerate(self.ways(state)):
                self.assertEqual(exactly(found), exactly(state), (seed, way))

    def assert_resumes(self, path, training):
        """`training` was saved to `path` after its third step."""
        expected = exactly(training.run(7 - training.step).state())
        resumed = Training(seed=2).resume(load_checkpoint(path)).run(4)
        self.assertEqual(exactly(resumed.state()), expected)

    def test_training_resumes_from_a_save(self):
        for name in NAMES:
            training = Training(seed=1).run(3)
            save_checkpoint(training.state(), self.folder / name)
            self.assert_resumes(self.folder / name, training)

    def test_training_resumes_from_a_background_save_that_raced_it(self):
        training = Training(seed=1).run(3)
        # It goes first, so that the writer reaches the weights only after they have changed.
        state = {"ballast": torch.ones(16 << 20)} | training.state()
        saving = save_checkpoint_async(state, self.folder / "state.zt")
        training.run(2)
        saving.result()
        self.assert_resumes(self.folder / "state.zt", training)

    def converted_to_planes(self):
        zt = os.path.abspath(os.environ["ZT"])
        command = [zt, "convert", "state.pt", "-o", "planes.zt", "--planes"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        return self.folder / "planes.zt"

    def test_training_resumes_from_a_torch_file_converted_to_byte_planes(self):
        if "ZT" not in os.environ:
            self.skipTest("needs the path of zt in ZT")
        training = Training(seed=1).run(3)
        torch.save(training.state(), self.folder / "state.pt")
        self.assert_resumes(self.converted_to_planes(), training)

    def test_a_fused_optimizer_resumes_with_channels_last(self):
        def start():
            torch.manual_seed(1)
            layer = torch.nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
            return layer, torch.optim.AdamW(layer.parameters(), 0.1, fused=True)

        def step(layer, optimizer):
            optimizer.zero_grad()
            layer(torch.arange(27.0).view(1, 3, 3, 3).sin()).square().sum().backward()
            optimizer.step()
            return [layer.state_dict(), optimizer.state_dict()]

        training = start()
        states = list(self.ways(step(*training)))
        if "ZT" in os.environ:
            states.append(load_checkpoint(self.converted_to_planes()))
        expected = exactly(step(*training))
        for state in states:
            for part, saved in zip(resumed := start(), state, strict=True):
                part.load_state_dict(saved)
            self.assertEqual(exactly(step(*resumed)), expected)

    def test_tensors_keep_the_order_of_their_axes(self):
        types = torch.float32, torch.bool, torch.complex64, torch.float8_e5m2
        state = [torch.arange(24.0).view(2, 3, 4).to(it).permute(1, 2, 0) for it in types]
        state.append(state[0].detach())
        for found in self.ways(state):
            self.assertEqual(exactly(found), exactly(state))
            self.assertEqual({it.stride() for it in found}, {(4, 1, 12)})
            self.assertEqual(found[0].data_ptr(), found[-1].data_ptr())

    def test_tied_tensors_come_back_tied_and_equal_ones_do_not(self):
        weight = torch.arange(12.0).view(4, 3)
        parameter = torch.nn.Parameter(torch.ones(2))
        state = {"t": weight.t(), "w": weight, "in": [weight.detach()], "rows": weight[1:3]}
        state |= {"copy": weight.clone(), "p": (parameter, parameter)}
        for found in self.ways(state):
            self.assertEqual(exactly(found), exactly(state))
            self.assertIs(*found["p"])
            found["w"][1, 2] = -1
            changed = (
                found["in"][0][1, 2],
                found["t"][2, 1],
                found["rows"][0, 2],
                found["copy"][1, 2],
            )
            self.assertEqual(changed, (-1, -1, -1, 5))

    def test_a_flat_state_dict_of_torch_keeps_its_ties_and_versions(self):
        state = Training(seed=1).model.state_dict()
        for found in self.ways(state):
            self.assertEqual(exactly(found), exactly(state))
            self.assertEqual(found["0.weight"].data_ptr(), found["3.weight"].data_ptr())

    def test_a_view_that_was_replaced_keeps_its_new_values(self):
        weight, path = torch.zeros(4), self.folder / "state.zt"
        save_checkpoint({"w": weight, "half": weight[2:]}, path)
        ztensor.replace_tensor(path, "half", np.ones(2, np.float32))
        found = load_checkpoint(path)
        self.assertEqual((found["w"].tolist(), found["half"].tolist()), ([0] * 4, [1] * 2))

    def test_an_edit_of_a_tied_name_leaves_the_others(self):
        path, state = self.folder / "state.zt", dict.fromkeys("abc", torch.zeros(1))
        for name in "ab":
            others = {it: [0] for it in state if it != name}
            save_checkpoint(state, path)
            ztensor.replace_tensor(path, name, torch.ones(1))
            found = {key: it.tolist() for key, it in load_checkpoint(path).items()}
            self.assertEqual(found, others | {name: [1]})

            save_checkpoint(state, path)
            ztensor.remove_tensors(path, path, [name])
            with self.assertWarnsRegex(UserWarning, f"skipped '{name}'"):
                found = load_checkpoint(path)
            self.assertEqual({key: it.tolist() for key, it in found.items()}, others)
            self.assertIs(*found.values())

    def test_other_readers_see_ordinary_tensors(self):
        weight, path = torch.ones(2), self.folder / "state.safetensors"
        save_checkpoint({"a.b": weight, "a": {"b": weight * 2, 0: weight}, "step": 1}, path)
        self.assert_same(load_file(path), {"a.b": weight, "a.b#1": weight * 2, "a.0": weight})

    def test_what_cannot_be_saved_is_refused_by_its_path(self):
        path, loop = self.folder / "state.zt", []
        loop.append(loop)
        save_checkpoint({"step": 1}, path)
        point = collections.namedtuple("point", "x")(1)
        sparse, strings = torch.eye(2).to_sparse(), np.array(["a"])
        mine = torch.ones(1).as_subclass(type("Mine", (torch.Tensor,), {}))
        for value in (print, object(), point, loop, {(1, 2): 3}, "\udc80", sparse, strings, mine):
            for save in (save_checkpoint, save_checkpoint_async):
                with self.assertRaisesRegex(ztensor.ZTensorError, r"state\.zt: .*'groups\.0\.x"):
                    save({"w": torch.ones(1), "groups": [{"x": value}]}, path)
        with self.assertRaisesRegex(ztensor.ZTensorError, "npz cannot hold"):
            save_checkpoint({"w": torch.ones(1)}, self.folder / "state.npz")
        self.assertEqual(
            (load_checkpoint(path), os.listdir(self.folder)), ({"step": 1}, [path.name])
        )

    def test_objects_are_left_out_with_a_warning_and_keep_their_tensors(self):
        layer, path = torch.nn.Linear(2, 2), self.folder / "state.pt"
        torch.save({"args": argparse.Namespace(), "net": layer, "hooks": [print, 1]}, path)
        with self.assertWarnsRegex(UserWarning, "'args': .*Namespace.*'net': .*'hooks.0'"):
            found = load_checkpoint(path)
        expected = {"net": dict(layer.state_dict()), "hooks": [None, 1]}
        self.assertEqual(exactly(found), exactly(expected))

    def test_sparse_tensors_of_torch_are_rebuilt(self):
        self.enterContext(warnings.catch_warnings(action="ignore"))
        dense, path = torch.eye(3), self.folder / "state.pt"
        torch.save([dense.to_sparse(), dense.to_sparse_csr()], path)
        coo, csr = load_checkpoint(path)
        self.assertEqual((coo.layout, csr.layout), (torch.sparse_coo, torch.sparse_csr))
        self.assertTrue(coo.to_dense().equal(dense) and csr.to_dense().equal(dense))

    def test_tensors_go_to_the_device_and_arrays_stay(self):
        with self.assertWarns(UserWarning):
            found = load_checkpoint(FIXTURES / "state/training.pt", device="meta")
        self.assertTrue(found["scale"].is_meta and found["model"]["column"].is_meta)
        self.assertIsInstance(
            load_checkpoint(FIXTURES / "state/values5.pkl", "meta")["array"], np.ndarray
        )

    def test_a_kill_leaves_the_old_checkpoint_or_the_new_one(self):
        program = """
            import itertools, os, sys, torch, ztensor.torch as zt
            for name in sys.stdin:
                if os.fork():
                    os.wait()
                    print(flush=True)
                    continue
                for step in itertools.count():
                    state = {"step": step, "w": [torch.full((1 << 12,), step)] * 2}
                    state["rest"] = [torch.full((1 << 12,), step) for _ in range(200)]
                    if step % 2:
                        zt.save_checkpoint_async(state, name.strip()).result()
                    else:
                        zt.save_checkpoint(state, name.strip())
                    if step == 0:
                        print(os.getpid(), flush=True)
        """
        command, pipe = [sys.executable, "-c", textwrap.dedent(program)], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as saver:
            for attempt in range(12):
                path = self.folder / NAMES[attempt % 2]
                print(path, file=saver.stdin, flush=True)
                process = int(saver.stdout.readline())
                time.sleep(attempt * 0.007)
                os.kill(process, signal.SIGKILL)
                saver.stdout.readline()
                found = load_checkpoint(path)
                values = torch.stack(found["w"] + found["rest"])
                self.assertTrue((values == found["step"]).all())
