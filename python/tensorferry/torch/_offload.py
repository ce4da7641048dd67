"""Inference with a model whose weights stay on disk until they are needed."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

import tensorferry as ferry
from tensorferry.torch import _devices, _peft
from tensorferry.torch._install import Model, Patterns, install
from tensorferry.torch._matching import Rename, Weight, advice_on_quantised, match, owner_of
from tensorferry.torch._paged import PagedTensor
from tensorferry.torch._reader import Reader
from tensorferry.torch._weights import PagedWeights


def offload(
    model: Model,
    checkpoint: str | os.PathLike[str] | ferry.Checkpoint,
    device: str | int | torch.device = "cpu",
    device_budget: int | str | None = None,
    host_budget: int | str = 0,
    *,
    dequantize: bool = False,
    rename: Rename | None = None,
    resident: Patterns = (),
) -> Model:
    """Readies a model for inference with its parameters paged in from a checkpoint, and returns it.

    The parameters may be on the meta device; they are cast to the dtypes that they have there. They
    never take more than `device_budget` on the device, nor `host_budget` in a cache on the host.
    Buffers are loaded for good, outside the budgets, and so are the weights that `resident` names,
    which may be written. The model is put in evaluation mode.

    `rename` gives the model's name for a stored tensor's, or None to leave that tensor out. With
    `dequantize`, quantised weights are decoded each time they are paged in, and the host's cache
    keeps them as they are stored.

    Raises `InvalidArgumentError` if a weight is missing or does not fit its place, and
    `OutOfMemoryError` if one is larger than the budget. The model is then unchanged.
    """
    if any(isinstance(parameter, PagedTensor) for parameter in model.parameters()):
        raise ferry.InvalidStateError("offload: the model is offloaded already")
    if not isinstance(checkpoint, ferry.Checkpoint):
        checkpoint = ferry.open(checkpoint)
    reader = Reader(checkpoint, dequantize)
    paged = PagedWeights(reader, _devices.resolve(device), device_budget, host_budget)

    with _extra_state_restored_on_failure(model):
        weights = match(model, reader, rename)
        adapters = _peft.added_tensors(model)
        for weight in (each for each in weights if each.value is None):
            if not weight.is_parameter:
                weight.value = _unstored_buffer(model, weight, paged.device)
            elif id(weight.tensor) in adapters and not weight.tensor.is_meta:
                weight.value = weight.tensor
        _check_complete(model, weights, adapters, reader)
        return install(model, weights, paged, resident)


@contextmanager
def _extra_state_restored_on_failure(model: torch.nn.Module) -> Iterator[None]:
    before = {
        module: copy.deepcopy(module.get_extra_state())
        for module in model.modules()
        if type(module).get_extra_state is not torch.nn.Module.get_extra_state
        and type(module).set_extra_state is not torch.nn.Module.set_extra_state
    }
    try:
        yield
    except BaseException:
        for module, state in before.items():
            module.set_extra_state(state)
        raise


def _check_complete(
    model: torch.nn.Module, weights: list[Weight], adapters: set[int], reader: Reader
) -> None:
    missing = [weight for weight in weights if weight.value is None]
    names = _unregistered_meta_tensors(model) + [weight.names[0] for weight in missing]
    if not names:
        return
    if any(id(weight.tensor) in adapters for weight in missing):
        advice = "; the adapter has no values on the meta device, so add it after offload()"
    else:
        advice = "" if reader.dequantize else advice_on_quantised(reader.checkpoint.tensors())
    raise ferry.InvalidArgumentError(
        f"offload: {reader.checkpoint.files[0]} lacks {_listed(names)}{advice}"
    )


def _unregistered_meta_tensors(model: torch.nn.Module) -> list[str]:
    """No checkpoint has their values, and some operators would read garbage in their place."""
    return [
        f"{path}.{name}".removeprefix(".")
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, torch.Tensor) and value.is_meta and not _is_computed(module, name)
    ]


def _is_computed(module: torch.nn.Module, name: str) -> bool:
    """Whether a hook sets it before each call, as those of `weight_norm` and `prune` do."""
    return any(
        name in (getattr(hook, "name", None), getattr(hook, "_tensor_name", None))
        for hook in module._forward_pre_hooks.values()
    )


def _unstored_buffer(
    model: torch.nn.Module, weight: Weight, device: torch.device
) -> torch.Tensor | None:
    """The value of a buffer that the checkpoint lacks, if the model has it or can compute it."""
    if not weight.tensor.is_meta:
        return weight.tensor.to(device)
    module, name = owner_of(model, weight.names[0])
    # This is how transformers itself fills such buffers, rotary frequencies among them.
    initialise = getattr(model, "_init_weights", None)
    if initialise is None or name not in module._non_persistent_buffers_set:
        return None
    if not all(parameter.is_meta for parameter in module.parameters()):
        return None  # It would overwrite them.

    def initialised_from(value: int) -> torch.Tensor:
        module._buffers[name] = torch.full_like(weight.tensor, value, device=device)
        try:
            initialise(module)
            return module._buffers[name]
        finally:
            module._buffers[name] = weight.tensor

    # It passes over the buffers that it does not know, in silence.
    first, second = initialised_from(0), initialised_from(1)
    return first if torch.equal(first, second) else None


def _listed(names: list[str], most: int = 10) -> str:
    text = ", ".join(f'"{name}"' for name in names[:most])
    return text if len(names) <= most else f"{text} and {len(names) - most} more"
