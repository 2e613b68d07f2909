"""What the interpreter of a `startup` sample does once its first forward pass has ended."""

import importlib.util
import inspect
import json
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from . import counters

# Long imports hide more of a read, which flatters a prefetch.
NOT_COMPILED = (
    "transformers has no bytecode here, which lengthens the imports; see `python -m compileall`"
)


def report(model: Any, marks: list[int], descriptor: str, manifest: str, cast: str) -> NoReturn:
    """Gives the counters, waits for its input to close, and gives the parameters' digests."""
    with os.fdopen(int(descriptor), "w") as replies:
        # The process is new, so its totals are those of the sample.
        measured = {"marks": marks, **counters.snapshot(), **counters.memory(unmapped=False)}
        counters.wait_until_idle()
        print(json.dumps(measured), file=replies, flush=True)
        sys.stdin.read()

        import torch

        from .arrays import NUMPY_NAMES, PROTOCOL_NAMES, Dataset, Quantized, are_views, digest

        stored = {tensor.name: tensor.dtype for tensor in Dataset(Path(manifest)).tensors}
        digests, arrays = [], []
        for name, parameter in model.named_parameters():
            if (short := name.removeprefix(f"{model.base_model_prefix}.")) in stored:
                name = name if name in stored else short
            tensor = parameter.detach().contiguous()
            arrays.append(tensor.reshape(-1).view(torch.uint8).numpy())
            # The config may ask for a wider type than the file has.
            if name in stored and not cast:
                tensor = tensor.to(getattr(torch, NUMPY_NAMES[stored[name]]))
            dtype = PROTOCOL_NAMES[str(tensor.dtype).removeprefix("torch.")]
            data = tensor.reshape(-1).view(torch.uint8).numpy()
            digests.append(digest(name, data, Quantized(dtype, tuple(tensor.shape))))
        mode = "view" if are_views(arrays) else "owned"
        note = None if _is_compiled(type(model)) else NOT_COMPILED
        checked = {"mode": mode, "tensors": digests, "note": note}
        print(json.dumps(checked), file=replies, flush=True)
    os._exit(0)


def _is_compiled(cls: type) -> bool:
    return os.path.exists(importlib.util.cache_from_source(inspect.getfile(cls)))
