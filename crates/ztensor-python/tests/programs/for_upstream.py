"""Uses all of upstream's package 1.2.3, and prints what it sees."""

import sys

import ml_dtypes
import numpy as np

import ztensor
import ztensor.numpy

A = np.arange(6, dtype="f4").reshape(2, 3)


def show(*values):
    print(*(f"{it.dtype} {it.tolist()}" if hasattr(it, "tolist") else it for it in values))


def fails(kind, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind:
        return
    sys.exit(f"{function} raised no {kind}")


with ztensor.Writer("a.zt") as writer:
    show(writer)
    writer.add("plain", A)
    writer.add("listed", [1, 2])
    writer.add("zstd", A, True, "crc32c")
    writer.write_numpy("half", A.astype(ml_dtypes.bfloat16).T, compress=5, checksum="sha256")
    notes = {"bits": 4, "more": [1.5, "a", None, b"b", {"c": True}]}
    writer.write("own", ztensor.Tensor({"data": np.ones(4, "u1")}, type="mine", attributes=notes))
    writer.write("float8", ztensor.Tensor({"data": np.ones(4, "u1")}, type="f8_e4m3fn"))
    parts = {
        "values": A[1],
        "indices": np.array([0, 1, 1], "u8"),
        "indptr": np.array([0, 2, 3], "u8"),
    }
    writer.write("csr", ztensor.Tensor(parts, shape=[2, 2], format="sparse_csr"))
    parts = {"packed_weight": np.ones(2, "i4"), "scales": A, "zeros": A[0]}
    writer.write("group", ztensor.Tensor(parts, shape=[4, 4], format="quantized_group"))
    fails(RuntimeError, writer.add, "plain", A)
    fails(ValueError, writer.add, "x", A, checksum="md5")
    fails(TypeError, writer.add, "x", A, compress="zstd")
show(writer)
fails(RuntimeError, writer.finish)
fails(RuntimeError, writer.add, "late", A)

writer = ztensor.Writer.append("a.zt")
writer.add("appended", A + 1)
show(writer.finish() > 0)
ztensor.replace_tensor("a.zt", "appended", A + 2)
ztensor.remove_tensors("a.zt", "b.zt", ["listed"])
fails(KeyError, ztensor.remove_tensors, "a.zt", "c.zt", ["absent"])
fails(RuntimeError, ztensor.replace_tensor, "a.zt", "plain", A[0])

with ztensor.open("b.zt") as reader:
    show(reader, reader.format, len(reader), list(reader), "plain" in reader, "listed" in reader)
for it in reader.metadata(reader.keys()):
    show(it, it.format, it.attributes)
    show(
        sorted(
            (k, v["dtype"], v["type"], v["encoding"], sorted(v)) for k, v in it.components.items()
        )
    )
    tensor = reader.read(it.name, copy=True)
    show(tensor, tensor.type, tensor.attributes, *[v for _, v in sorted(tensor.components.items())])
show(
    reader["half"],
    reader["own"],
    reader.read_numpy("zstd", copy=True),
    reader.read("plain").numpy(),
)
show(reader.read_tensors(["plain", "appended"])["appended"])
first = ztensor.open("a.zt")
show(list(first.read_numpy(["half", "zstd", "plain"])), list(first.read(["csr", "own", "listed"])))
reader.read_into("plain", wide := np.zeros((2, 3)))
reader.read_into({"zstd": (same := np.zeros_like(A))})
show(wide, same)
fails(KeyError, reader.metadata, "absent")
fails(KeyError, reader.read_numpy, ["absent"])
fails(TypeError, reader.read_numpy, "csr")
fails(TypeError, reader.read, 3)
fails(TypeError, reader.read_into, "plain")
fails(RuntimeError, reader.read("csr").numpy)
fails(OSError, ztensor.Reader, "absent.zt")
fails(ValueError, ztensor.Tensor, {"values": A}, format="sparse_coo")
fails(ValueError, ztensor.numpy.save_file, {"a": [1]}, "c.zt")
show(ztensor.TensorMetadata("a", "uint8", [1], "dense", type="t"), ztensor.ZTensorError.__name__)
show(ztensor.ML_DTYPES_AVAILABLE, ztensor.TORCH_AVAILABLE, sorted(ztensor.DTYPE_NP_TO_ZT.values()))

ztensor.numpy.save_file(tensors={"a": A}, filename="c.bin", metadata={"k": "v"}, compression=True)
data = ztensor.numpy.save({"b": A, "c": A, "a": A}, None, 3)
show(data[:8], ztensor.numpy.load(data)["a"], list(ztensor.numpy.load(data)))
with open("c.bin", "rb") as file:
    show(file.read(8))

if ztensor.TORCH_AVAILABLE:
    import torch

    import ztensor.torch

    def model():
        tied = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2, bias=False))
        tied[1].weight = tied[0].weight
        return tied

    torch.manual_seed(0)
    tensor = torch.tensor(A).bfloat16()
    ztensor.torch.save_file({"t": tensor.T}, "t.zt", compression=3)
    show(ztensor.torch.load_file("t.zt", "cpu", True)["t"], reader.read("plain").torch())
    show(ztensor.torch.load(ztensor.torch.save({"t": tensor}))["t"], reader.read_torch(["half"]))
    fails(ValueError, ztensor.torch.save_file, {"a": tensor, "b": tensor}, "t.zt")
    ztensor.torch.save_model(model(), "m.zt")
    show(ztensor.torch.load_model(fresh := model(), "m.zt"), ztensor.open("m.zt").keys())
    show(fresh[1].weight)
    with ztensor.Writer("w.zt") as writer:
        writer.write_torch("w", fresh[0].bias)
    ztensor.open("w.zt").read_into("w", target := torch.zeros(2))
    torch.save({"w": target}, "w.pt")
    show(ztensor.open("w.pt").format, ztensor.open("w.pt").read_torch("w"))
