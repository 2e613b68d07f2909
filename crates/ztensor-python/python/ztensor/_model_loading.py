"""Loads a file into a torch module, straight into its parameters wherever that is the same."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch.nn import Module
from torch.nn.modules.batchnorm import _NormBase

from . import _filling, _native, _tied, _torch
from ._errors import ZTensorError
from ._loading import read_named, readable_names

# These copy each value into the parameter or buffer of its name, and never look at it.
_PLAIN_LOADS = (Module._load_from_state_dict, _NormBase._load_from_state_dict)


def load_model(
    model: Module, file: _native.Reader, loader: _torch.Loader, strict: bool
) -> tuple[list[str], list[str]]:
    names, places = readable_names(file), _Places()
    places.add(model, "")
    state = model.state_dict() if places.own_prefixes else places.tensors
    groups = _tied.overlapping(state)
    repeated = [given for it in groups if len(given := [n for n in it if n in file]) > 1]
    # These are compared afterwards, so they need memory of their own.
    compared = {name for given in repeated for name in given}
    direct = dict(places.alike(file, [name for name in names if name not in compared]))
    held = [it for it in groups if any(name in file for name in _tied.holders(state, it))]
    tied = {name for group in held for name in group}

    missing: set[str] = set()
    unexpected: set[str] = set()
    if places.own_prefixes or len(direct) < len(names) or state.keys() - direct.keys() - tied:
        rest = [name for name in names if name not in direct and places.takes(name)]
        loaded = read_named(file, loader, rest)
        # torch finds what is missing or unexpected. Copying a tensor onto itself costs it nothing.
        values = dict.fromkeys(names, torch.empty(0)) | direct | loaded
        outcome = model.load_state_dict(values, strict=False)
        missing, unexpected = set(outcome.missing_keys) - tied, set(outcome.unexpected_keys)
        unexpected.update(n for n in compared & loaded.keys() if not _holds(state[n], loaded[n]))
    if strict and (missing or unexpected):
        lists = {"Missing": missing, "Unexpected": unexpected}
        problems = [f"{kind} key(s): {sorted(keys)}" for kind, keys in lists.items() if keys]
        misfit = f"{file.name} does not fit {type(model).__name__}"
        raise ZTensorError(". ".join([misfit, *problems]))
    _filling.fill(file, direct)
    return sorted(missing), sorted(unexpected)


@dataclass
class _Places:
    """Where `load_state_dict` would put each name."""

    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    # Of the modules that load in a way of their own, and may rename or change what they are given.
    own_prefixes: tuple[str, ...] = ()

    def add(self, module: Module, prefix: str) -> None:
        kind = type(module)
        if (
            kind._load_from_state_dict not in _PLAIN_LOADS
            or kind.set_extra_state is not Module.set_extra_state
            or module._load_state_dict_pre_hooks
            or module._load_state_dict_post_hooks
            or getattr(module.load_state_dict, "__func__", None) is not Module.load_state_dict
        ):
            self.own_prefixes += (prefix,)
            return
        for name, tensor in (module._parameters | module._buffers).items():
            if tensor is not None and name not in module._non_persistent_buffers_set:
                self.tensors[prefix + name] = tensor
        for name, child in module._modules.items():
            if child is not None:
                self.add(child, f"{prefix}{name}.")

    def takes(self, name: str) -> bool:
        return name in self.tensors or name.startswith(self.own_prefixes)

    def alike(self, file: _native.Reader, names: list[str]) -> Iterator[tuple[str, torch.Tensor]]:
        """The ordinary tensors that have the stored shape, and the stored kind of number."""
        names = [name for name in names if name in self.tensors]
        for name, (kind, element, shape) in zip(names, file.measure(names), strict=True):
            tensor, stored = self.tensors[name], _torch.dtype_of(kind, element)
            if (
                type(tensor) in (torch.nn.Parameter, torch.Tensor)
                and tensor.layout == torch.strided
                and not tensor.is_meta
                and list(tensor.shape) == shape
                and (
                    tensor.dtype == stored
                    or (tensor.is_floating_point() and stored.is_floating_point)
                )
            ):
                yield name, tensor


def _holds(target: torch.Tensor, source: torch.Tensor) -> bool:
    """Whether `target` has the bits that copying `source` into it would give it."""
    ours, theirs = (
        it.contiguous().view(-1).view(torch.uint8) for it in (target, source.to(target))
    )
    return torch.equal(ours, theirs)
