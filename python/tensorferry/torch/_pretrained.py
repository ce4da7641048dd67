"""A transformers model under a budget. transformers itself loads it, from lazy tensors."""

import copy
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

import torch

import tensorferry as ferry
from tensorferry.torch import _devices
from tensorferry.torch._install import Patterns, install
from tensorferry.torch._lazy import final_value
from tensorferry.torch._matching import (
    Rename,
    Weight,
    advice_on_quantised,
    stored_state,
    weights_of,
)
from tensorferry.torch._reader import Reader
from tensorferry.torch._virtual import VirtualTensor
from tensorferry.torch._weights import PagedWeights

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "token")

_REFUSED_OPTIONS = {
    "device_map": "give one device= and a device_budget=",
    "quantization_config": "quantise the model first, and give the result's location",
    **dict.fromkeys(
        ("gguf_file", "state_dict", "subfolder", "use_safetensors"),
        "give the location of the file or folder that has the weights",
    ),
}


def from_pretrained(
    model_class: Any,
    location: str | os.PathLike[str] | ferry.Checkpoint,
    device: str | int | torch.device = "cpu",
    device_budget: int | str | None = None,
    host_budget: int | str = 0,
    *,
    dtype: torch.dtype | str | None = None,
    dequantize: bool = True,
    rename: Rename | None = None,
    resident: Patterns = (),
    variant: str | None = None,
    revision: str | None = None,
    **options: Any,
) -> Any:
    """The model that `model_class.from_pretrained` would give, with its weights paged in on demand.

    `location` is anything that `tensorferry.open` takes, or the name of a model on the Hugging Face
    Hub, which is downloaded to the Hub's cache. Quantised weights are decoded as they are paged in.
    The budgets, `rename` and `resident` are those of `offload`. `dtype` and any other options, such
    as `attn_implementation`, go to transformers.

    Raises `InvalidArgumentError` if there is no config.json beside the weights, and
    `OutOfMemoryError` if a weight is larger than the budget.
    """
    for option, reason in _REFUSED_OPTIONS.items():
        if options.pop(option, None) is not None:
            raise ferry.InvalidArgumentError(f"from_pretrained: {option}= cannot be used; {reason}")
    dtype = dtype or options.pop("torch_dtype", None)
    hub_options = {name: options.pop(name) for name in _HUB_OPTIONS if name in options}
    checkpoint = _open(location, variant, revision, hub_options)
    has_adapter = _has_adapter(checkpoint)
    reader = Reader(checkpoint, dequantize)
    paged = PagedWeights(reader, _devices.resolve(device), device_budget, host_budget)

    with tempfile.TemporaryDirectory() as scratch:
        folder = _folder_with_configs(checkpoint, Path(scratch))
        config, options = _config(model_class, folder, options)
        _forget_quantisation(config, reader)
        options.setdefault("generation_config", _generation_config(folder))
    if not hasattr(model_class, "config_class"):
        model_class, config = _class_for(model_class, config, options.get("trust_remote_code"))

    state = stored_state(reader, rename)
    result = model_class.from_pretrained(
        None, config=config, state_dict=state, dtype=dtype, **options
    )
    model = result[0] if options.get("output_loading_info") else result
    named = checkpoint.location if isinstance(location, ferry.Checkpoint) else os.fspath(location)
    # A URL may hold a secret, and peft writes this name into an adapter's config.
    model.name_or_path = model.config.name_or_path = "" if "://" in (named or "://") else named

    install(model, _loaded_weights(model), paged, resident)
    if has_adapter:
        model.load_adapter(str(folder))
    return result


def _loaded_weights(model: torch.nn.Module) -> list[Weight]:
    """Those that are lazy stand for empty ones, which is what `undo_offload` will leave."""
    weights = weights_of(model)
    for weight in weights:
        loaded = weight.tensor
        weight.value = final_value(loaded)
        if isinstance(loaded, VirtualTensor):
            empty = torch.empty(loaded.shape, dtype=loaded.dtype, device="meta")
            weight.tensor = (
                torch.nn.Parameter(empty, loaded.requires_grad) if weight.is_parameter else empty
            )
    return weights


def _open(
    location: str | os.PathLike[str] | ferry.Checkpoint,
    variant: str | None,
    revision: str | None,
    hub_options: dict[str, Any],
) -> ferry.Checkpoint:
    if isinstance(location, ferry.Checkpoint):
        return location
    if isinstance(location, str) and _HUB_NAME.fullmatch(location) and not Path(location).exists():
        location, revision = _download(location, variant, revision, hub_options), None
    config = Path(location, "config.json")
    if config.is_file() and (named := _named_weights(config.read_bytes())):
        location = Path(location, named)
    checkpoint = ferry.open(location, variant=variant, revision=revision)
    url = None if checkpoint.path else _url_of_named_weights(os.fspath(location), checkpoint)
    return ferry.open(url) if url else checkpoint


def _url_of_named_weights(given: str, opened: ferry.Checkpoint) -> str | None:
    """The URL of the weights that the config names, if `given` is a folder and its config does."""
    url = opened.location or ""
    is_web = url.startswith(("http://", "https://"))
    path, mark, query = url.partition("?") if is_web else (url, "", "")
    folder, _, name = path.rpartition("/")
    if not url or given.removesuffix(mark + query).endswith(f"/{name}"):
        return None
    named = _named_weights(_read_if_there(opened, "config.json") or b"{}")
    return named and f"{folder}/{quote(named) if is_web else named}{mark}{query}"


def _download(
    name: str, variant: str | None, revision: str | None, options: dict[str, Any]
) -> Path:
    """Has transformers put a model of the Hub into its cache, and gives the folder there."""
    from transformers.utils.hub import cached_file, get_checkpoint_shard_files

    config = Path(cached_file(name, "config.json", revision=revision, **options))
    options = options | {"revision": config.parent.name}  # The commit.

    def optional(file: str) -> Any:
        return cached_file(name, file, _raise_exceptions_for_missing_entries=False, **options)

    optional("generation_config.json")
    if optional("adapter_config.json") and not optional("adapter_model.safetensors"):
        optional("adapter_model.bin")
    infix = f".{variant}" if variant else ""
    named = _named_weights(config.read_bytes())
    usual = (
        f"model{infix}.safetensors",
        f"model.safetensors.index{infix}.json",
        f"pytorch_model{infix}.bin",
        f"pytorch_model.bin.index{infix}.json",
    )
    weights = next(filter(None, map(optional, [named] if named else usual)), "")
    if weights.endswith(".json"):
        get_checkpoint_shard_files(name, weights, **options)
    return config.parent


def _named_weights(config: bytes) -> str | None:
    """The file of weights that a config names in place of the usual ones, if it does."""
    name: str | None = json.loads(config).get("transformers_weights")
    if name and (Path(name).is_absolute() or ".." in Path(name).parts):
        raise ferry.BadFormatError("from_pretrained: config.json names weights outside its folder")
    return name


def _read_if_there(checkpoint: ferry.Checkpoint, name: str) -> bytes | None:
    try:
        return checkpoint.read_beside(name)
    except PermissionError:
        if checkpoint.path:
            raise
        return None  # A bucket that may not be listed says so of any file that it lacks.


def _has_adapter(checkpoint: ferry.Checkpoint) -> bool:
    """Whether one of peft's is in the model's folder. transformers would apply it."""
    if _read_if_there(checkpoint, "adapter_config.json") is None:
        return False
    if checkpoint.path is None or checkpoint.path.name.startswith("adapter_model"):
        raise ferry.UnsupportedError(
            "from_pretrained: the location has an adapter; give that of the base model alone, and "
            "then call the model's load_adapter()"
        )
    return True


def _folder_with_configs(checkpoint: ferry.Checkpoint, scratch: Path) -> Path:
    """The checkpoint's own if that is on this machine, and otherwise `scratch`, with copies."""
    if "general.architecture" in checkpoint.metadata:
        raise ferry.UnsupportedError(
            "from_pretrained: transformers can rearrange a GGUF file's weights only in memory; "
            "use the model's safetensors, or offload() with a module and a rename= of your own"
        )
    folder = checkpoint.path.parent if checkpoint.path else scratch
    if folder is scratch:
        for name in ("config.json", "generation_config.json"):
            if (contents := _read_if_there(checkpoint, name)) is not None:
                (scratch / name).write_bytes(contents)
    return folder


def _config(model_class: Any, folder: Path, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The config, and the options that are not settings of it."""
    import transformers

    given = options.pop("config", None)
    if isinstance(given, transformers.PreTrainedConfig):
        return copy.deepcopy(given), options
    if given is None and not (folder / "config.json").exists():
        raise ferry.InvalidArgumentError(
            "from_pretrained: there is no config.json beside the weights; pass config="
        )
    config_class = getattr(model_class, "config_class", None) or transformers.AutoConfig
    config, rest = config_class.from_pretrained(
        given or folder, return_unused_kwargs=True, **options
    )
    rest.pop("name_or_path", None)
    return config, rest | {k: options[k] for k in ("trust_remote_code",) if k in options}


def _class_for(auto_class: Any, config: Any, trust_remote_code: bool | None) -> tuple[Any, Any]:
    """The class that an Auto class stands for, and the part of the config that it takes."""
    from transformers.models.auto.auto_factory import _get_model_class

    if type(config) in auto_class._model_mapping and not trust_remote_code:
        found = _get_model_class(config, auto_class._model_mapping)
    else:
        with torch.device("meta"):  # It finds a model's own code by the config's folder.
            found = type(
                auto_class.from_config(copy.deepcopy(config), trust_remote_code=trust_remote_code)
            )
    takes_text_config = found.config_class is config.sub_configs.get("text_config")
    return found, config.get_text_config() if takes_text_config else config


def _generation_config(folder: Path) -> Any:
    from transformers import GenerationConfig

    if (folder / "generation_config.json").exists():
        return GenerationConfig.from_pretrained(folder)
    if not (folder / "config.json").exists():
        return None
    return GenerationConfig.from_pretrained(folder, "config.json", _from_model_config=True)


def _forget_quantisation(config: Any, reader: Reader) -> None:
    """The weights arrive decoded, so transformers must build the plain model."""
    advice = advice_on_quantised(reader.checkpoint.tensors())
    if advice and not reader.dequantize:
        raise ferry.InvalidArgumentError(f"from_pretrained: the checkpoint is quantised{advice}")
    for each in (config, config.get_text_config(decoder=True)):
        vars(each).pop("quantization", None)  # MLX's.
        if (settings := vars(each).pop("quantization_config", None)) and not advice:
            method = settings.get("quant_method") if isinstance(settings, dict) else settings
            raise ferry.UnsupportedError(
                f"from_pretrained: the config says that the model is quantised by {method}, but no "
                "weight has a known encoding; to run it as stored, pass a config= without that"
            )
