"""What each contender declares. This is known without importing its library."""

from dataclasses import dataclass, replace

NUMPY, TORCH, BOTH = ("numpy",), ("torch",), ("numpy", "torch")
OWNED = ("full_load", "fastest", "selective")
PARTS = ("blocks", "tensor_parallel")
CHECKPOINT = ("checkpoint",)
FLOAT8 = ("f8_e4m3fn", "f8_e5m2", "f8_e4m3fnuz", "f8_e5m2fnuz", "f8_e8m0")


@dataclass(frozen=True)
class Strategy:
    """One way to read. The runner keeps the first that fits, unless another beats it."""

    name: str
    tasks: tuple[str, ...] = OWNED
    cache: str | None = None


@dataclass(frozen=True)
class Entry:
    # As pip names it.
    package: str
    # As `zt info` names it.
    format: str
    extension: str
    loader: str
    # What rows call the library, where the package's name would not tell.
    library: str | None = None
    ours: bool = False
    # It stands for the user's functions.
    is_own: bool = False
    encoding: str = ""
    scenarios: tuple[str, ...] = OWNED
    # The backends whose tensors the library handles itself, and those in which it gives views.
    backends: tuple[str, ...] = NUMPY
    views: tuple[str, ...] = ()
    # It gives torch tensors whichever backend is asked for.
    only_torch: bool = False
    # On a user's file it gives torch tensors if it can, as the usual loader of that format does.
    prefers_torch: bool = False
    # Whether it reads its format as others wrote it.
    reads: bool = True
    also_reads: tuple[str, ...] = ()
    usual_rank: int | None = None
    real_types: tuple[str, ...] = ()
    # The URLs that it reads, and the further package that it needs for them.
    url_schemes: tuple[str, ...] = ()
    url_package: str | None = None
    file_of: str | None = None
    chunked: bool = False
    strategies: tuple[Strategy, ...] = ()

    def backend_for(self, asked: str) -> str:
        return "torch" if self.only_torch else asked


# These libraries read directly by default where they see fit. That is tried on a cold cache only,
# since in any other state it would pass over what the cache holds.
BY_CACHE = (Strategy("default", cache="cold"), Strategy("buffered"))

OURS = Entry(
    "ztensor",
    format="zt",
    extension="zt",
    loader="Python ztensor",
    library="ztensor (ztbench)",
    ours=True,
    url_schemes=("http", "https", "s3", "hf"),
    scenarios=(*OWNED, "zero_copy", *PARTS),
    backends=BOTH,
    views=BOTH,
    real_types=FLOAT8,
)

TABLE = {
    "py_zt": replace(OURS, also_reads=("*",), scenarios=(*OURS.scenarios, *CHECKPOINT)),
    "py_zt_async": replace(
        OURS,
        loader="Python ztensor, in the background",
        scenarios=CHECKPOINT,
        backends=TORCH,
        reads=False,
    ),
    "py_zt_read_st": replace(
        OURS,
        format="safetensors",
        extension="safetensors",
        file_of="safetensors",
        prefers_torch=True,
    ),
    "py_zt_read_pt": replace(
        OURS, format="torch", extension="pt", file_of="torch", prefers_torch=True
    ),
    "py_zt_read_gguf": replace(
        OURS, format="gguf", extension="gguf", file_of="gguf", real_types=("gguf.*",)
    ),
    "py_safetensors": Entry(
        "safetensors",
        format="safetensors",
        extension="safetensors",
        loader="Python safetensors",
        scenarios=(*OWNED, "zero_copy", *PARTS, *CHECKPOINT),
        backends=BOTH,
        views=TORCH,
        usual_rank=2,
        real_types=FLOAT8,
        strategies=tuple(Strategy(it, (*OWNED, *CHECKPOINT)) for it in ("mmap", "pread")),
    ),
    "py_safetensors_torch": Entry(
        "safetensors",
        format="safetensors",
        extension="safetensors",
        loader="Python safetensors, torch views",
        scenarios=("zero_copy", "fastest"),
        backends=TORCH,
        views=TORCH,
        only_torch=True,
        usual_rank=1,
        real_types=FLOAT8,
        file_of="safetensors",
    ),
    "py_pickle": Entry(
        "pickle",
        format="pickle",
        extension="pkl",
        loader="Python pickle",
        usual_rank=1,
        real_types=FLOAT8,
    ),
    "py_h5py": Entry(
        "h5py",
        format="hdf5",
        extension="h5",
        loader="Python h5py",
        scenarios=(*OWNED, *PARTS),
        usual_rank=1,
    ),
    "py_gguf": Entry(
        "gguf",
        format="gguf",
        extension="gguf",
        loader="Python gguf",
        scenarios=(*OWNED, "zero_copy", *PARTS),
        views=BOTH,
        usual_rank=1,
        real_types=("gguf.*",),
    ),
    "py_npz": Entry("numpy", format="npz", extension="npz", loader="Python numpy", usual_rank=1),
    "py_npy": Entry(
        "numpy",
        format="npy",
        extension="npy",
        loader="Python numpy",
        scenarios=(*OWNED, "zero_copy", *PARTS),
        views=BOTH,
        usual_rank=1,
        strategies=(Strategy("mmap", ("fastest",)), Strategy("read", ("fastest",))),
    ),
    "py_onnx": Entry(
        "onnx",
        format="onnx",
        extension="onnx",
        loader="Python onnx",
        usual_rank=1,
        real_types=FLOAT8,
    ),
    "py_torch": Entry(
        "torch",
        format="torch",
        extension="pt",
        loader="Python torch",
        scenarios=(*OWNED, "zero_copy", *PARTS, *CHECKPOINT),
        backends=TORCH,
        views=BOTH,
        usual_rank=1,
        real_types=FLOAT8,
        strategies=tuple(Strategy(it, ("full_load", *CHECKPOINT)) for it in ("read", "mmap")),
    ),
    "py_ztensor": Entry(
        "ztensor",
        format="zt",
        extension="zt",
        loader="Python ztensor (upstream)",
        library="upstream ztensor",
        scenarios=(*OWNED, "zero_copy", *PARTS),
        backends=BOTH,
        views=BOTH,
        usual_rank=1,
    ),
    "py_zarr": Entry(
        "zarr",
        format="zarr",
        extension="zarr",
        loader="Python zarr",
        scenarios=(*OWNED, *PARTS),
        usual_rank=1,
        chunked=True,
    ),
    "py_tensorstore": Entry(
        "tensorstore",
        format="zarr",
        extension="zarr",
        loader="Python TensorStore",
        scenarios=(*OWNED, *PARTS),
        real_types=FLOAT8,
        chunked=True,
        strategies=(Strategy("default", (*OWNED, *PARTS)), Strategy("memmap", (*OWNED, *PARTS))),
    ),
    "py_runai": Entry(
        "runai-model-streamer",
        format="safetensors",
        extension="safetensors",
        loader="Python Run:ai Model Streamer",
        url_schemes=("s3",),
        url_package="runai-model-streamer-s3",
        backends=TORCH,
        only_torch=True,
        real_types=FLOAT8,
        file_of="safetensors",
        strategies=(
            *BY_CACHE,
            Strategy("default", cache="remote"),
            Strategy("concurrency 32", cache="remote"),
            Strategy("chunks of 5 MiB", cache="remote"),
            Strategy("concurrency 32, chunks of 5 MiB", cache="remote"),
        ),
    ),
    "py_fastsafetensors": Entry(
        "fastsafetensors",
        format="safetensors",
        extension="safetensors",
        loader="Python fastsafetensors",
        backends=TORCH,
        only_torch=True,
        real_types=("f8_e4m3fn", "f8_e5m2", "f8_e8m0"),
        file_of="safetensors",
        strategies=BY_CACHE,
    ),
    "py_flashpack": Entry(
        "flashpack",
        format="flashpack",
        extension="flashpack",
        loader="Python FlashPack",
        scenarios=(*OWNED, "zero_copy", *PARTS),
        backends=TORCH,
        views=TORCH,
        only_torch=True,
        reads=False,
        real_types=FLOAT8,
        strategies=(
            Strategy("buffered", ("full_load",)),
            Strategy("direct", ("full_load",), "cold"),
            Strategy("mmap", ("fastest",)),
            Strategy("buffered", ("fastest",), "cold"),
        ),
    ),
    "py_tensorizer": Entry(
        "tensorizer",
        format="tensorizer",
        extension="tensors",
        loader="Python Tensorizer",
        url_schemes=("s3",),
        backends=TORCH,
        only_torch=True,
        reads=False,
        real_types=FLOAT8,
    ),
    "py_dcp": Entry(
        "torch",
        format="torch",
        encoding="distributed checkpoint",
        extension="dcp",
        loader="Python torch.distributed.checkpoint",
        scenarios=(*OWNED, *CHECKPOINT),
        backends=TORCH,
        only_torch=True,
        usual_rank=2,
        real_types=FLOAT8,
    ),
    "py_dcp_async": Entry(
        "torch",
        format="torch",
        encoding="distributed checkpoint",
        extension="dcp",
        loader="Python torch.distributed.checkpoint, in the background",
        scenarios=CHECKPOINT,
        backends=TORCH,
        only_torch=True,
        reads=False,
        strategies=(Strategy("kept stager", ("write",)), Strategy("default", ("write",))),
    ),
}
