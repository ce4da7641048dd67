"""`save_pretrained` for an offloaded model. transformers' own needs each shard whole in memory."""

import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers.core_model_loading import revert_weight_conversion
from transformers.modeling_utils import PreTrainedModel, remove_tied_weights_from_state_dict

import tensorferry as ferry
from tensorferry.torch._lazy import LazyTensor
from tensorferry.torch._save import save_file
from tensorferry.torch._virtual import VirtualTensor


@functools.cache
def extend_save_pretrained() -> None:
    """Has transformers' method stream the weights of an offloaded model. Others are not affected.

    A method of the model's own would make a reference cycle, so that `del model` freed nothing.
    """
    original = PreTrainedModel.save_pretrained

    @functools.wraps(original)
    def save_pretrained(model: Any, *args: Any, **kwargs: Any) -> Any:
        is_offloaded = any(isinstance(each, VirtualTensor) for each in model.parameters())
        saves_only_adapter = getattr(model, "_hf_peft_config_loaded", False)
        if is_offloaded and not saves_only_adapter:
            return _save_offloaded(original, model, *args, **kwargs)
        return original(model, *args, **kwargs)

    PreTrainedModel.save_pretrained = save_pretrained


def _save_offloaded(
    save_by_transformers: Callable[..., None],
    model: Any,
    save_directory: str | os.PathLike[str],
    is_main_process: bool = True,
    state_dict: dict[str, torch.Tensor] | None = None,
    push_to_hub: bool = False,
    max_shard_size: int | str = "50GB",
    variant: str | None = None,
    save_original_format: bool = True,
    **options: Any,
) -> None:
    """Writes the files that transformers would, reading the weights a few rows at a time."""
    if push_to_hub or variant:
        raise ferry.UnsupportedError(
            "save_pretrained: an offloaded model is saved only to a folder and without a variant; "
            "upload or rename the files afterwards"
        )
    if not is_main_process:
        return

    state = _lazy_state(model, model.state_dict() if state_dict is None else state_dict)
    if save_original_format:
        state = revert_weight_conversion(model, state)
    with tempfile.TemporaryDirectory() as configs:
        save_by_transformers(model, configs, state_dict={}, **options)
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        save_file(state, save_directory, {"format": "pt"}, max_shard_size=max_shard_size)
        for file in Path(configs).iterdir():
            if file.suffix != ".safetensors":
                shutil.copyfile(file, Path(save_directory, file.name))


def _lazy_state(model: Any, state: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The tensors to save, each tied one once. Rearranging the offloaded ones reads nothing."""
    ignored = model._keys_to_ignore_on_save or ()
    # transformers tells which tensors on the meta device are tied by the model's parameters.
    with_addresses = {
        name: tensor.stored.meta if isinstance(tensor, VirtualTensor) else tensor
        for name, tensor in state.items()
        if name not in ignored
    }
    return {
        name: LazyTensor(state[name].reader, state[name].stored) if tensor.is_meta else tensor
        for name, tensor in remove_tied_weights_from_state_dict(with_addresses, model).items()
    }
