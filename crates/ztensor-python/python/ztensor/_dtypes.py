"""The library's names for types, and those of numpy, ml_dtypes and torch, which agree."""

STORAGE = {
    **{f"f{bits}": f"float{bits}" for bits in (64, 32, 16)},
    "bf16": "bfloat16",
    **{f"i{bits}": f"int{bits}" for bits in (64, 32, 16, 8)},
    **{f"u{bits}": f"uint{bits}" for bits in (64, 32, 16, 8)},
    "bool": "bool",
}

# Each is stored as pairs of this type.
COMPLEX = {"complex32": "f16", "complex64": "f32", "complex128": "f64"}

USUAL_FLOAT8 = {
    **{f"f8_{kind}": f"float8_{kind}" for kind in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")},
    "f8_e8m0": "float8_e8m0fnu",
}
# The library does not know the others, but `.zt` keeps any type's name beside its bytes.
FLOAT8 = USUAL_FLOAT8 | {
    f"f8_{kind}": f"float8_{kind}" for kind in ("e3m4", "e4m3", "e4m3b11fnuz", "e5m3fnu")
}

# Files pack these, low bits first. ml_dtypes gives each value a byte.
NARROW = {
    "f6_e2m3": "float6_e2m3fn",
    "f6_e3m2": "float6_e3m2fn",
    "f4_e2m1": "float4_e2m1fn",
    **{f"i{bits}": f"int{bits}" for bits in (4, 2)},
    **{f"u{bits}": f"uint{bits}" for bits in (4, 2)},
}

NAMES = STORAGE | {name: name for name in COMPLEX} | FLOAT8 | NARROW
OUR_NAMES = {theirs: ours for ours, theirs in NAMES.items()}

# Where safetensors' name is not ours in capitals.
_SAFETENSORS_NAMES = {"f8_e4m3fn": "F8_E4M3", "f4_e2m1": "F4", "complex64": "C64"}


def name_of(dtype: object) -> str:
    """Our name for a type of numpy or torch, or for a name of theirs or of safetensors."""
    if isinstance(dtype, type):
        import numpy as np

        dtype = np.dtype(dtype)
    name = str(dtype).removeprefix("torch.").lower()
    return OUR_NAMES.get(name, name)


def stored_as(name: str) -> tuple[str, str | None]:
    """The storage type, and the logical type if there is one."""
    return (name, None) if name in STORAGE else (COMPLEX.get(name, "u8"), name)


def narrow_bits(name: str) -> int:
    return int(name[1])


def integer_range(name: str) -> range | None:
    """The values of an integer type, and `None` for any other."""
    if name not in NAMES or name[0] not in "iu":
        return None
    count = 1 << int(name[1:])
    return range(count) if name[0] == "u" else range(-count // 2, count // 2)


def is_packed(name: str) -> bool:
    """Whether a byte of the file may hold parts of several values."""
    return name in NARROW or name.startswith("gguf.")


def safetensors_name(name: str) -> str:
    return _SAFETENSORS_NAMES.get(name) or name.removeprefix("gguf.").upper()
