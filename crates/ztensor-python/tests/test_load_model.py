"""`load_model` gives what `load_state_dict` would, without a second copy of the model."""

from support import HAS_TORCH, Case, needs_linux, needs_torch

import ztensor

if HAS_TORCH:
    import torch
    from torch import nn

    from ztensor.torch import load_file, load_model, save_file


def network():
    layers = nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.Linear(4, 4), nn.Linear(4, 4)
    return nn.Sequential(*layers)


@needs_torch
class LoadModelTest(Case):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "m.safetensors"
        self.state = network().state_dict()

    def assert_as_torch(self, make, state):
        save_file(state, self.path)
        ours, theirs = (torch.manual_seed(1) and make() for _ in range(2))
        outcome = theirs.load_state_dict(load_file(self.path), strict=False)
        self.assertEqual(load_model(ours, self.path, strict=False), tuple(map(sorted, outcome)))
        self.assert_same(dict(ours.state_dict()), dict(theirs.state_dict()))

    def test_other_types_and_memory_formats(self):
        self.assert_as_torch(network, self.state)
        self.assert_as_torch(network, {k: v.bfloat16() for k, v in self.state.items()})
        self.assert_as_torch(lambda: network().to(memory_format=torch.channels_last), self.state)

    def test_missing_and_unexpected_names(self):
        del self.state["2.bias"], self.state["1.num_batches_tracked"]
        self.assert_as_torch(network, self.state | {"9.w": torch.ones(1), "2.w": torch.ones(1)})

    def test_hooks_see_the_stored_values(self):
        def swap(module, state, prefix, *_):
            state["2.weight"], state["3.weight"] = state["3.weight"].T, state["2.weight"]
            del state["2.bias"]

        def double(module, _):
            module.bias.data *= 2

        def hooked(register):
            return lambda: (register(model := network()), model)[1]

        for register in [
            lambda it: it.register_load_state_dict_pre_hook(swap),
            lambda it: it[2].register_load_state_dict_post_hook(double),
        ]:
            self.assert_as_torch(hooked(register), self.state)
        self.state["2.weight_v"], self.state["2.weight_g"] = (
            self.state.pop("2.weight"),
            torch.ones(4, 1),
        )
        self.assert_as_torch(
            hooked(lambda it: nn.utils.parametrizations.weight_norm(it[2])), self.state
        )

    def test_a_file_that_does_not_fit_is_refused_before_it_is_read(self):
        model = network()
        before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        for misfit, message in [("extra", "Unexpected"), ("3.bias", "size mismatch")]:
            save_file(self.state | {misfit: torch.ones(1)}, self.path)
            with self.assertRaisesRegex(RuntimeError, message):
                load_model(model, self.path)
            self.assert_same(dict(model.state_dict()), before)

    def test_checksums_are_checked(self):
        save_file({"weight": torch.ones(64, 64)}, path := self.folder / "m.zt", checksum="crc32c")
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
        with self.assertRaisesRegex(ztensor.ZTensorError, "m.zt.*weight"):
            load_model(nn.Linear(64, 64, bias=False), path)

    @needs_linux
    def test_it_takes_no_second_copy(self):
        save_file({"weight": torch.ones(4096, 8192)}, self.path)
        program = """
            import torch, ztensor.torch
            peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
            model = torch.nn.Linear(8192, 4096, bias=False)
            before = peak()
            ztensor.torch.load_model(model, "m.safetensors")
            print(peak() - before, int(model.weight.min()))
        """
        grown, least = map(int, self.run_python(program).split())
        self.assertLess(grown, 32)
        self.assertEqual(least, 1)
