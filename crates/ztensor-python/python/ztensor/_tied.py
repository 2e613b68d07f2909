"""Tensors that share memory, such as an embedding and the output layer that is tied to it."""

import re
from collections import defaultdict
from collections.abc import Mapping

import torch

from ._torch import has_values, span


def overlapping(tensors: Mapping[str, torch.Tensor]) -> list[list[str]]:
    """The groups of names whose tensors reach into the same stretch of memory."""
    by_address = defaultdict(list)
    for name, tensor in tensors.items():
        try:
            by_address[tensor.untyped_storage().data_ptr()].append(name)
        except (AttributeError, RuntimeError):
            continue  # It is no tensor, or has no storage of its own.
    by_storage = defaultdict(list)
    for address, names in by_address.items():
        for name in names if len(names) > 1 else ():
            if (tensor := tensors[name]).numel() and has_values(tensor):
                by_storage[tensor.device, address].append(name)
    groups: list[list[str]] = []
    for names in by_storage.values():
        reached = 0
        for (start, end), name in sorted((span(tensors[name]), name) for name in names):
            if start >= reached:
                groups.append([])
            groups[-1].append(name)
            reached = max(reached, end)
    return [sorted(group) for group in groups if len(group) > 1]


def holders(tensors: Mapping[str, torch.Tensor], group: list[str]) -> list[str]:
    """Those of an overlapping group that hold every value of the others."""
    spans = {name: span(tensors[name]) for name in group}
    whole = min(start for start, _ in spans.values()), max(end for _, end in spans.values())
    return [name for name in group if spans[name] == whole and _has_no_gaps(tensors[name])]


def left_out(model: torch.nn.Module, state: Mapping[str, torch.Tensor]) -> dict[str, str]:
    """The names that a save need not store, each with the name that holds its values.

    That is the one that the model defined first, which its other parts borrow, unless the model
    says otherwise. Tensors that overlap without one holding all the others are all stored.
    """
    if not (groups := overlapping(state)):
        return {}
    order = {name: position for position, name in enumerate(state)}
    # transformers lists the borrowing names, as patterns below each module.
    patterns = [
        re.compile(rf"{re.escape(prefix)}\.?(?:.*\.)?(?:{key.removeprefix('^')})$")
        for prefix, module in model.named_modules()
        for key in getattr(module, "_tied_weights_keys", None) or ()
    ]

    def rank(name: str) -> tuple[bool, int]:
        return any(pattern.match(name) for pattern in patterns), order[name]

    kept = [(min(holders(state, group), key=rank, default=None), group) for group in groups]
    return {name: one for one, group in kept if one is not None for name in group if name != one}


def _has_no_gaps(tensor: torch.Tensor) -> bool:
    by_stride = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
    return tensor.permute(by_stride).is_contiguous()
