"""A contender of your own, in plain Python. Its format is a line of JSON, then all the bytes."""

import json
import mmap
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Message = dict[str, Any]


def write(job: Message) -> Iterator[Message]:
    manifest = json.loads(Path(job["manifest"]).read_bytes())
    data = Path(manifest["spool"]).read_bytes()
    yield {"reply": "ready"}

    start = time.perf_counter_ns()
    with open(job["path"], "wb") as file:  # The runner does the syncing.
        file.write(json.dumps(manifest["tensors"]).encode() + b"\n")
        file.write(data)
    yield {"reply": "done", "total_ns": time.perf_counter_ns() - start}


def read(job: Message) -> Iterator[Message]:
    yield {"reply": "ready"}

    start = time.perf_counter_ns()
    with open(job["path"], "rb") as file:
        index = json.loads(file.readline())
        data = memoryview(file.read())
    tensors = [data[entry["offset"] :][: entry["length"]] for entry in index]
    for tensor in tensors:
        bytes(tensor[:: mmap.PAGESIZE])  # Touch every page.
    total_ns = time.perf_counter_ns() - start

    digests = [
        {"name": e["name"], "dtype": e["dtype"], "shape": e["shape"], "crc32": zlib.crc32(tensor)}
        for e, tensor in zip(index, tensors, strict=True)
    ]
    yield {"reply": "done", "total_ns": total_ns, "tensors": digests}


for line in sys.stdin:
    request = json.loads(line)
    if request["op"] == "describe":
        contender = {"name": "mine", "extension": "bin", "scenarios": ["full_load"]}
        reply: Message = {"reply": "description", "protocol": 1, "contenders": [contender]}
    elif request["op"] == "prepare":
        sample = write(request) if request["action"] == "write" else read(request)
        reply = next(sample)
    else:
        reply = next(sample)
    print(json.dumps(reply), flush=True)
