"""Models of transformers, from weights in any format and at any place."""

import functools
import math
import os
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

import torch
import transformers
from transformers.dynamic_module_utils import get_class_from_dynamic_module
from transformers.models.auto.auto_factory import add_generation_mixin_to_remote_model

from . import _native, _torch
from ._errors import InvalidArgumentError, ZTensorError
from ._loading import StrPath, open_model, read_named, readable_names
from ._pretrained import Folder, Remote, locate
from ._safe_open import TensorSlice

__all__ = ["from_pretrained"]

_HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
)
# A config would take these for its own settings.
_MODEL_OPTIONS = (
    "attn_implementation",
    "dtype",
    "experts_implementation",
    "generation_config",
    "quantization_config",
    "torch_dtype",
)
# With these, a process keeps only a part of the model, or keeps it in another form.
_PARTIAL_OPTIONS = ("distributed_config", "quantization_config", "tp_plan", "tp_size")
_REFUSED = {
    "adapter_kwargs": "load the base model, and then call its `load_adapter`",
    "adapter_name": "load the base model, and then call its `load_adapter`",
    "from_flax": "the weights need the names and the shapes of the torch model",
    "from_tf": "the weights need the names and the shapes of the torch model",
    "gguf_file": "llama.cpp's names and blocks are converted only by transformers' own call",
    "state_dict": "the weights come from the path",
}
_FLOATS = ("f64", "f32", "f16", "bf16")

Weights = dict[str, Any]


def from_pretrained(
    cls: Any, path: StrPath, *model_args: Any, copy: bool = True, **options: Any
) -> Any:
    """What `cls.from_pretrained(path, **options)` gives. `cls` may be an `Auto` class.

    `path` is a model's folder, a file of weights beside its `config.json`, the URL of either, or a
    name on the hub. With `copy=False`, parameters on the CPU are views of the file where they can be.
    """
    for option, reason in _REFUSED.items():
        if options.pop(option, None):
            raise InvalidArgumentError(f"`{option}` cannot be honoured: {reason}")
    hub_options = _take(options, _HUB_OPTIONS)
    wants_info = options.pop("output_loading_info", False)
    is_auto = hasattr(cls, "_model_mapping")
    with tempfile.TemporaryDirectory(prefix="ztensor-") as scratch:
        folder, named = locate(os.fsdecode(path), hub_options, scratch)
        _check(folder, options)
        code_options = _take(options, ("trust_remote_code", "code_revision"))
        choice = options.pop("variant", None), options.pop("use_safetensors", None)
        for_model = _take(options, _MODEL_OPTIONS)
        config, unused = _config(cls, is_auto, folder, options, code_options)

        named = named or getattr(config, "transformers_weights", None)
        location, is_stock = (folder.named(named), False) if named else folder.weights(*choice)
        extras = filter(None, map(folder.find, getattr(type(config), "extra_files", ())))
        files = {it: open_model(it, "auto") for it in (location, *extras)}
        for_model["dtype"] = _dtype(for_model, config, files[location])
        pending = [_start(*it, config, for_model | unused, copy) for it in files.items()]

        # This imports the model's code, which takes longer than most reads.
        if is_auto:
            cls, config = _model_class(cls, config, folder, code_options)
        generation = None
        if cls.can_generate() and for_model.get("generation_config") is None:
            changed = {} if is_auto else {k: v for k, v in options.items() if k not in unused}
            generation = for_model["generation_config"] = _generation_config(folder, changed)
        state = {name: value for weights in pending for name, value in weights().items()}
        del pending
        model, info = cls.from_pretrained(
            None,
            *model_args,
            config=config,
            state_dict=state,
            output_loading_info=True,
            **for_model,
            **unused,
        )
    # transformers' copy has forgotten that it is as published, and may refuse to be saved.
    if generation is not None and model.generation_config == generation:
        model.generation_config = generation
    if not is_stock:
        _check_fit(model, info["missing_keys"], files[location].name)
    _adopt(model, folder, code_options)
    return (model, info) if wants_info else model


def _take(options: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: options.pop(key) for key in keys if key in options}


def _check(folder: Folder, options: Mapping[str, Any]) -> None:
    if isinstance(folder, Remote) and options.get("trust_remote_code"):
        raise InvalidArgumentError(f"{folder.name}: `trust_remote_code` cannot be used with a URL")
    if transformers.utils.is_peft_available() and folder.find("adapter_config.json"):
        raise InvalidArgumentError(f"{folder.name} is an adapter: {_REFUSED['adapter_name']}")


def _config(
    cls: Any, is_auto: bool, folder: Folder, options: dict[str, Any], code_options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The config, and the options that it leaves for the model."""
    given = options.pop("config", None)
    if isinstance(given, transformers.PreTrainedConfig):
        return given, options
    if (
        isinstance(folder, Remote)
        and given is None
        and not os.path.exists(f"{folder.path}/config.json")
    ):
        raise FileNotFoundError(f"{folder.name} has no config.json")
    kind: Any = transformers.AutoConfig if is_auto else cls.config_class
    config, unused = kind.from_pretrained(
        given or folder.path,
        return_unused_kwargs=True,
        **folder.options,
        **options,
        **(code_options if is_auto else {}),
    )
    return config, {key: value for key, value in unused.items() if key in options}


def _model_class(
    auto: Any, config: Any, folder: Folder, code_options: dict[str, Any]
) -> tuple[Any, Any]:
    """The class that an `Auto` class stands for, and the part of the config that it takes."""
    reference = (getattr(config, "auto_map", None) or {}).get(auto.__name__)
    if reference and code_options.get("trust_remote_code"):
        options = folder.options | code_options
        cls = get_class_from_dynamic_module(reference, folder.path, **options)
        cls.register_for_auto_class(auto)
        return add_generation_mixin_to_remote_model(cls), config
    if type(config) not in auto._model_mapping:
        # transformers asks whether the model's own code may run, or says that there is none.
        with torch.device("meta"):
            return type(auto.from_config(config, **code_options)), config
    classes = auto._model_mapping[type(config)]
    classes = classes if isinstance(classes, list | tuple) else [classes]
    cls = next((it for it in classes if it.__name__ in (config.architectures or ())), classes[0])
    if cls.config_class is config.sub_configs.get("text_config", False):
        whole, config = config, config.get_text_config()
        if quantization := getattr(whole, "quantization_config", None):
            config.quantization_config = quantization
    return cls, config


def _generation_config(folder: Folder, options: Mapping[str, Any]) -> Any:
    load = functools.partial(
        transformers.GenerationConfig.from_pretrained, folder.path, **folder.options, **options
    )
    try:
        return load()
    except OSError:
        pass
    try:
        return load(config_file_name="config.json", _from_model_config=True)
    except OSError:
        return None


def _dtype(for_model: dict[str, Any], config: Any, file: _native.Reader) -> Any:
    """As transformers chooses it. It could not ask a tensor that is not read yet."""
    old_spelling = for_model.pop("torch_dtype", None)
    dtype = for_model.get("dtype") or old_spelling or "auto"
    if dtype == "auto":
        names = file.stored_names() if file.format == "torch" else file.sorted_names()
        kinds = (kind for name in names if (kind := file.header(name)[0]) in _FLOATS)
        dtype = getattr(config, "dtype", None) or _torch.DTYPES[next(kinds, "f32")]
    return getattr(torch, dtype, dtype) if isinstance(dtype, str) else dtype


def _start(
    location: str, file: _native.Reader, config: Any, options: Mapping[str, Any], copy: bool
) -> Callable[[], Weights]:
    """Starts to read, and gives the function that waits for the weights."""
    names, loader = readable_names(file), _torch.Loader("cpu", copy)
    if (device_map := options.get("device_map")) is None:
        device_map = torch.get_default_device()
    devices = device_map.values() if isinstance(device_map, dict) else [device_map]
    is_whole = all(str(it) == "cpu" for it in devices)
    is_whole &= not any(options.get(it) for it in _PARTIAL_OPTIONS)
    quantization = getattr(config, "quantization_config", None)
    if isinstance(quantization, dict) and quantization.get("quant_method") == "torchao":
        raise InvalidArgumentError(
            f"{file.name}: only transformers' own call reads torchao weights"
        )
    cast = set() if quantization else _types_to_cast(file, options["dtype"])
    # Only widening suits every layer, since a model may keep some in a wider type than it is told.
    widens = options["dtype"] is torch.float32 and "f64" not in cast
    if not is_whole or (cast and not widens):
        # transformers reads each as it gets to it, so the stored model is never in memory whole.
        return lambda: {name: TensorSlice(file, loader, name) for name in names}
    if cast:
        file = open_model(location, "auto", dtype="f32")

    future: Future[Weights] = Future()

    def read() -> None:
        try:
            future.set_result(read_named(file, loader, names))
        except BaseException as error:  # noqa: BLE001 - it goes to the future
            future.set_exception(error)

    threading.Thread(target=read, name="ztensor-load", daemon=True).start()
    return future.result


def _types_to_cast(file: _native.Reader, dtype: Any) -> set[str]:
    """Empty if that would change at most an eighth of the values, which are left to transformers."""
    counts: Counter[str] = Counter()
    for kind, shape in map(file.header, file.stored_names()):
        counts[kind] += math.prod(shape)
    kinds = {kind for kind in counts if kind in _FLOATS and _torch.DTYPES[kind] != dtype}
    return kinds if sum(counts[kind] for kind in kinds) > counts.total() // 8 else set()


def _check_fit(model: Any, missing: set[str], file: str) -> None:
    """transformers fills what is missing with random numbers, and only logs it."""
    sizes = {name: parameter.numel() for name, parameter in model.named_parameters()}
    if 2 * sum(sizes.get(name, 0) for name in missing) > sum(sizes.values()):
        raise ZTensorError(
            f"{file} lacks most weights of {type(model).__name__}, such as {min(missing)!r}; "
            "its tensors need the names of the torch model"
        )


def _adopt(model: Any, folder: Folder, code_options: Mapping[str, Any]) -> None:
    """Gives the model what transformers takes from the path, which it was not told."""
    for module in model.modules():
        if isinstance(module, transformers.PreTrainedModel):
            if module.config.name_or_path == str(None):
                module.config.name_or_path = folder.name
            if module.name_or_path == str(None):
                module.name_or_path = folder.name
    if code_options.get("trust_remote_code") and model.can_generate():
        try:
            generate = model.load_custom_generate(folder.path, True, **folder.options)
        except OSError:
            return
        model.generate = functools.partial(generate, model=model)
