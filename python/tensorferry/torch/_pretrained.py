"""A transformers model under a budget. transformers itself loads it, from lazy tensors."""

import copy
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import torch

import tensorferry as ferry
from tensorferry.torch import _devices
from tensorferry.torch._install import Patterns, install
from tensorferry.torch._matching import Rename, advice_on_quantised, stored_state, weights_of
from tensorferry.torch._reader import Reader
from tensorferry.torch._virtual import VirtualTensor
from tensorferry.torch._weights import PagedWeights

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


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
    for option in ("device_map", "quantization_config", "gguf_file", "state_dict", "subfolder"):
        if option in options:
            raise ferry.InvalidArgumentError(
                f"from_pretrained: {option}= cannot be used, since the weights are paged from the "
                "location onto one device"
            )
    checkpoint = _open(location, variant, revision)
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

    weights = weights_of(model)
    for weight in weights:
        weight.value = weight.tensor
        if isinstance(weight.value, VirtualTensor):  # `undo_offload` leaves an empty model.
            empty = torch.empty(weight.value.shape, dtype=weight.value.dtype, device="meta")
            weight.tensor = (
                torch.nn.Parameter(empty, weight.value.requires_grad)
                if weight.is_parameter
                else empty
            )
    install(model, weights, paged, resident)
    return result


def _open(
    location: str | os.PathLike[str] | ferry.Checkpoint, variant: str | None, revision: str | None
) -> ferry.Checkpoint:
    if isinstance(location, ferry.Checkpoint):
        return location
    if isinstance(location, str) and _HUB_NAME.fullmatch(location) and not Path(location).exists():
        return ferry.open(_download(location, variant, revision), variant=variant)
    return ferry.open(location, variant=variant, revision=revision)


def _download(name: str, variant: str | None, revision: str | None) -> Path:
    """Has transformers put a model of the Hub into its cache, and gives the folder there."""
    from transformers.utils.hub import cached_file, get_checkpoint_shard_files

    folder = Path(cached_file(name, "config.json", revision=revision)).parent
    commit = folder.name

    def optional(file: str) -> Any:
        return cached_file(name, file, revision=commit, _raise_exceptions_for_missing_entries=False)

    optional("generation_config.json")
    infix = f".{variant}" if variant else ""
    for stem, ending in (("model", "safetensors"), ("pytorch_model", "bin")):
        if optional(f"{stem}{infix}.{ending}"):
            break
        if index := optional(f"{stem}.{ending}.index{infix}.json"):
            get_checkpoint_shard_files(name, index, revision=commit)
            break
    return folder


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
            if (contents := checkpoint.read_beside(name)) is not None:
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
    if not reader.dequantize and (advice := advice_on_quantised(reader.checkpoint.tensors())):
        raise ferry.InvalidArgumentError(f"from_pretrained: the checkpoint is quantised{advice}")
    for each in (config, config.get_text_config(decoder=True)):
        for setting in ("quantization_config", "quantization"):
            if vars(each).pop(setting, None) and not reader.dequantize:
                raise ferry.InvalidArgumentError(
                    "from_pretrained: the checkpoint is quantised; pass dequantize=True"
                )
