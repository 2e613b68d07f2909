"""Finds the files of a pretrained model: in a folder, on the hub, or at a URL."""

import json
import os
import posixpath
import urllib.parse
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import _native
from ._errors import InvalidArgumentError

# What transformers itself reads, in its order.
_STOCK_NAMES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_EXTENSIONS = ("zt", "safetensors", "pt", "pth", "bin", "npz", "gguf", "h5")
_SETTINGS = ("config.json", "generation_config.json", "adapter_config.json")
_MAX_SETTINGS_BYTES = 64 << 20
# A bucket that may be read but not listed answers 403 for a file that it lacks.
_ABSENT = FileNotFoundError, PermissionError


class Folder:
    """A local one. transformers reads the settings from `path`, given `options`."""

    def __init__(self, path: str, options: Mapping[str, Any]) -> None:
        self.name, self.path, self.options = path, path, dict(options)
        self.subfolder: str = options.get("subfolder") or ""

    def find(self, name: str) -> str | None:
        """Where to open a file, if there is one."""
        path = os.path.join(self.path, self.subfolder, name)
        return path if os.path.lexists(path) else None

    def named(self, name: str) -> str:
        """Where to open weights that the caller or the config has named."""
        if os.path.isabs(name) or os.pardir in name.split("/"):
            raise InvalidArgumentError(f"{self.name}: the weights {name!r} lie outside the folder")
        return self.require(name)

    def require(self, name: str) -> str:
        if (location := self.find(name)) is None:
            raise FileNotFoundError(f"{self.name} has no file {name}")
        return location

    def whole(self) -> str:
        """Where to open weights whose name is none of the usual ones."""
        return os.path.join(self.path, self.subfolder)

    def weights(self, variant: str | None, use_safetensors: bool | None) -> tuple[str, bool]:
        """Where they are, and whether transformers would have found them too."""
        names = [*_STOCK_NAMES, *(f"model.{it}" for it in _EXTENSIONS if it != "safetensors")]
        names = [it for it in names if use_safetensors in (None, "safetensors" in it)]
        tried = []
        for name in names:
            stem, extension = name.rsplit(".", 1)
            tried.append(f"{stem}.{variant}.{extension}" if variant else name)
            if found := self.find(tried[-1]):
                return found, name in _STOCK_NAMES
        if variant or use_safetensors is not None:
            raise FileNotFoundError(f"{self.name} has none of the files {tried}")
        return self.whole(), False


class Repository(Folder):
    """It is downloaded into the cache that transformers uses, all from one commit."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        from transformers.utils.hub import cached_file

        super().__init__(name, options)
        config = Path(str(cached_file(name, "config.json", **options)))
        self.options["revision"] = config.parents[len(Path(self.subfolder).parts)].name

    def find(self, name: str) -> str | None:
        from huggingface_hub import errors, hf_hub_download

        try:
            path = str(hf_hub_download(self.name, name, **self.options))
        except errors.EntryNotFoundError:
            return None
        if ".index." in name:
            for shard in set(json.loads(Path(path).read_bytes())["weight_map"].values()):
                hf_hub_download(self.name, shard, **self.options)
        return path

    def whole(self) -> str:
        from huggingface_hub import snapshot_download

        options = {key: value for key, value in self.options.items() if key != "subfolder"}
        patterns = [posixpath.join(self.subfolder, f"*.{it}") for it in _EXTENSIONS]
        snapshot = snapshot_download(self.name, allow_patterns=patterns, **options)
        return os.path.join(str(snapshot), self.subfolder)


class Remote(Folder):
    """Only its settings are copied, into `scratch`. The weights go straight into memory."""

    def __init__(self, url: str, options: Mapping[str, Any], scratch: str) -> None:
        super().__init__(scratch, {})
        self.name, self.url = _native.display_name(url), _below(url, options.get("subfolder"))
        if given := sorted(key for key, value in options.items() if value and key != "subfolder"):
            raise InvalidArgumentError(f"{self.name}: `{given[0]}` is for a hub name, not a URL")
        for name in _SETTINGS:
            with suppress(FileNotFoundError) if name == "config.json" else suppress(*_ABSENT):
                content = _native.fetch(_below(self.url, name), _MAX_SETTINGS_BYTES)
                Path(scratch, name).write_bytes(content)

    def find(self, name: str) -> str | None:
        try:
            _native.fetch(url := _below(self.url, name), 0)
        except _ABSENT:
            return None
        return url

    def require(self, name: str) -> str:
        """Opening it tells why it cannot be had."""
        return _below(self.url, name)

    def whole(self) -> str:
        if not self.url.lower().startswith("http"):
            return self.url
        raise FileNotFoundError(
            f"{self.name}: no weights can be read under a usual name, such as model.safetensors or "
            "model.zt, and HTTP lists no folders; give the URL of their file"
        )


def locate(path: str, options: Mapping[str, Any], scratch: str) -> tuple[Folder, str | None]:
    """The model's folder, and the name of its weights if `path` is their file."""
    if _native.is_url(path):
        parts = urllib.parse.urlsplit(path)
        folder, name = posixpath.split(parts.path)
        if name.endswith(tuple(f".{it}" for it in (*_EXTENSIONS, "json"))):
            return Remote(parts._replace(path=folder).geturl(), options, scratch), name
        return Remote(path, options, scratch), None
    if os.path.isfile(path):
        return Folder(os.path.dirname(path) or os.curdir, options), os.path.basename(path)
    return (Folder if os.path.isdir(path) else Repository)(path, options), None


def _below(url: str, name: str | None) -> str:
    """It keeps the query, which may be a signature."""
    parts = urllib.parse.urlsplit(url)
    return parts._replace(path=f"{parts.path.rstrip('/')}/{name}").geturl() if name else url
