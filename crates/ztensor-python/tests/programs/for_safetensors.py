"""Uses safetensors 0.8 as programs do, and prints what it sees. Run with its name replaced, too."""

import importlib.util
import sys

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, load_file, save_file

A = np.arange(24, dtype="f4").reshape(2, 3, 4)


def show(*values):
    print(*(f"{it.dtype} {tuple(it.shape)} {it.tolist()}" for it in values))


def fails(kind, function, *arguments):
    try:
        function(*arguments)
    except kind:
        return
    sys.exit(f"{function} raised no {kind}")


arrays = {"b": A, "a": np.array(1), "c": A[0] > 3, "d": A[1].astype("c8"), "e": A[:0]}
save_file(tensor_dict=arrays, filename="a.safetensors", metadata={"format": "np"})
for backend in "mmap", "pread":
    show(*[v for _, v in sorted(load_file("a.safetensors", backend=backend).items())])
with open("a.safetensors", "rb") as stream:
    show(load(stream.read())["b"])

has_torch = importlib.util.find_spec("torch") is not None
for framework in ["np", "numpy", "pt"] if has_torch else ["np"]:
    with safe_open("a.safetensors", framework=framework, device="cpu") as file:
        print(file.keys(), sorted(file.offset_keys()), file.metadata(), sorted(file.get_tensors()))
        print([(file.get_slice(k).get_dtype(), file.get_slice(k).get_shape()) for k in arrays])
        part, whole = file.get_slice("b"), file.get_tensor("b")
        fails(SafetensorError, file.get_tensor, "absent")
        fails(SafetensorError, file.get_slice, "absent")
    show(whole, part[...], part[-1], part[0, 1, 2], part[:, 1:], part[..., ::2], part[[]])
    fails(SafetensorError, file.keys)
fails(SafetensorError, safe_open, "a.safetensors", "other")
fails(FileNotFoundError, safe_open, "absent.safetensors", "np")
fails(SafetensorError, load, b"no tensors")

if has_torch:
    import torch
    from safetensors.torch import load_file, load_model, save_file, save_model, storage_size

    def model():
        tied = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2, bias=False))
        tied[1].weight = tied[0].weight
        return tied

    torch.manual_seed(0)
    tensor = torch.tensor(A)
    kinds = [torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.uint16]
    save_file({str(kind): tensor.to(kind) for kind in kinds}, "t.safetensors")
    show(*[v for _, v in sorted(load_file("t.safetensors", device="cpu").items())])
    with safe_open("t.safetensors", "pt") as file:
        print([file.get_slice(str(kind)).get_dtype() for kind in kinds], file.metadata())
    save_file({"first": tensor[0], "second": tensor[1]}, "t.safetensors")
    fails(RuntimeError, save_file, {"a": tensor, "b": tensor[1]}, "t.safetensors")
    save_model(model(), "m.safetensors")
    fresh = model()
    print([list(names) for names in load_model(fresh, "m.safetensors")])
    print(safe_open("m.safetensors", "pt").metadata(), storage_size(tensor))
    show(fresh[1].weight)
    fails(RuntimeError, load_model, torch.nn.Linear(2, 2), "m.safetensors")
