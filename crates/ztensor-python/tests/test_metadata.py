"""Metadata comes back as it went in, and GGUF gets the types that llama.cpp asks for."""

import copy
import json
import struct

import numpy as np
from support import FIXTURES, Case

import ztensor
from ztensor.numpy import save, save_file, save_file_async

U8, U16, U32, I32, F32, ARRAY, U64, F64 = 0, 2, 4, 5, 6, 9, 10, 12


def gguf_types(content, key):
    """The type of a key's value, and of its items if it is an array."""
    named = struct.pack("<Q", len(key)) + key.encode()
    first, second = struct.unpack_from("<II", content + bytes(4), content.index(named) + len(named))
    return (first, second) if first == ARRAY else first


class MetadataTest(Case):
    def saved(self, name, metadata):
        save_file({}, self.folder / name, metadata)
        return self.folder / name

    def test_empty_metadata_is_not_none(self):
        path = self.folder / "m.safetensors"
        for metadata in None, {}, {"a": "b"}:
            for write in save_file, lambda *given: save_file_async(*given).result():
                write({"w": np.ones(1)}, path, metadata)
                self.assertEqual(ztensor.safe_open(path, "np").metadata(), metadata)
                self.assertEqual(ztensor.open(path).attributes, metadata or {})
                self.assertEqual(b"__metadata__" in path.read_bytes(), metadata is not None)

    def test_new_values_get_the_types_of_llama_cpp(self):
        expected = {
            "llama.attention.layer_norm_rms_epsilon": (1e-5, F32),
            "llama.rope.freq_base": (100000, F32),
            "llama.attention.scale": (1 / 12, F32),
            "llama.block_count": (np.int64(2), U32),
            "tokenizer.ggml.scores": ([0, -0.1], (ARRAY, F32)),
            "tokenizer.ggml.token_type": (np.array([1, 3]), (ARRAY, I32)),
            "split.no": (np.uint16(0), U16),
            "mine.bytes": (np.ones(2, "u1"), (ARRAY, U8)),
            "mine.rate": (0.1, F64),
            "general.huge": (1e300, F64),
        }
        metadata = {key: value for key, (value, _) in expected.items()}
        content = save({}, metadata | {"general.architecture": "llama"}, format="gguf")
        found = {key: gguf_types(content, key) for key in expected}
        self.assertEqual(found, {key: kind for key, (_, kind) in expected.items()})

    def test_values_that_were_read_keep_their_types(self):
        given = self.folder / "given.gguf"
        save_file(
            {}, given, {"count": np.uint64(3), "ids": np.ones(2, "u4"), "none": np.ones(0, "f4")}
        )
        self.assertEqual(gguf_types(given.read_bytes(), "count"), U64)
        self.assertEqual(json.loads(json.dumps(ztensor.open(given).attributes))["ids"], [1, 1])
        for path in given, FIXTURES / "gguf" / "metadata.gguf":
            attributes = ztensor.open(path).attributes
            by_zt = ztensor.open(self.saved("between.zt", attributes)).attributes
            as_text = ztensor.safe_open(path, "np").metadata()
            self.assertEqual(ztensor.open(self.saved("m.safetensors", as_text)).attributes, as_text)
            more = {**attributes, "new": 1}
            for metadata in attributes, more, copy.deepcopy(attributes), by_zt, as_text:
                again = self.saved("again.gguf", metadata)
                expected = more if metadata is more else attributes
                self.assertEqual(ztensor.open(again).attributes, expected)
                for key in attributes:
                    found = gguf_types(again.read_bytes(), key)
                    self.assertEqual(found, gguf_types(path.read_bytes(), key), key)
