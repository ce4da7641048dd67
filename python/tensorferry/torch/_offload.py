"""Inference with a model whose weights stay on disk until they are needed."""

import os
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import torch

import tensorferry as ferry
from tensorferry.torch import _devices
from tensorferry.torch._matching import Weight, advice_on_quantised, match
from tensorferry.torch._paged import PagedTensor, Source

Model = TypeVar("Model", bound=torch.nn.Module)


@dataclass(frozen=True)
class _Offload:
    """What `undo_offload` puts back. It goes by name, so that it does not keep the model alive."""

    pager: ferry.Pager
    tensors: dict[str, torch.Tensor]
    training: dict[str, bool]


_offloads: weakref.WeakKeyDictionary[torch.nn.Module, _Offload] = weakref.WeakKeyDictionary()


def offload(
    model: Model,
    checkpoint: str | os.PathLike[str] | ferry.Checkpoint,
    device: str | int | torch.device = "cpu",
    device_budget: int | str | None = None,
    host_budget: int | str = 0,
    *,
    dequantize: bool = False,
) -> Model:
    """Readies a model for inference with its parameters paged in from a checkpoint, and returns it.

    The parameters may be on the meta device; they are cast to the dtypes that they have there. They
    never take more than `device_budget` on the device, nor `host_budget` in a cache on the host.
    Buffers are loaded for good, outside the budgets. The model is put in evaluation mode.

    With `dequantize`, quantised weights are decoded each time they are paged in, and the host's
    cache keeps them as they are stored.

    Raises `InvalidArgumentError` if a weight is missing or does not fit its place, and
    `OutOfMemoryError` if one is larger than the budget. The model is then unchanged.
    """
    if any(isinstance(parameter, PagedTensor) for parameter in model.parameters()):
        raise ferry.InvalidStateError("offload: the model is offloaded already")
    target = _devices.resolve(device)
    if (shared := _devices.shared_with(target)) is None:
        raise ferry.UnsupportedError(f"offload: the device must be the CPU or CUDA's, not {target}")
    if not isinstance(checkpoint, ferry.Checkpoint):
        checkpoint = ferry.open(checkpoint)

    weights = match(model, checkpoint, dequantize)
    pager = ferry.Pager(shared, device_budget=device_budget, host_budget=host_budget)
    buffers: list[tuple[str, tuple[()], torch.Tensor]] = []
    replacements: dict[str, torch.Tensor] = {}
    missing = _unregistered_meta_tensors(model)
    for weight in weights:
        if weight.stored is None:
            replacement = None if weight.is_parameter else _unstored_buffer(model, weight, target)
        elif weight.is_parameter:
            source = Source(pager, weight.stored.name, target)
            replacement = _paged_parameter(weight.tensor, source, checkpoint, dequantize)
        else:
            replacement = torch.empty(weight.tensor.shape, dtype=weight.tensor.dtype, device=target)
            buffers.append((weight.stored.name, (), replacement))
        if replacement is None:
            missing.append(weight.names[0])
        else:
            replacements |= dict.fromkeys(weight.names, replacement)
    if missing:
        advice = "" if dequantize else advice_on_quantised(checkpoint.tensors())
        raise ferry.InvalidArgumentError(
            f"offload: {checkpoint.files[0]} lacks {_listed(missing)}{advice}"
        )
    checkpoint.load_into([part for part in buffers if part[2].numel()], dequantize=dequantize)

    _offloads[model] = _Offload(
        pager,
        {name: weight.tensor for weight in weights for name in weight.names},
        {name: module.training for name, module in model.named_modules()},
    )
    _install(model, replacements)
    for module in _recurrent_modules(model):
        # On CUDA it would move the weights into one block, for good. cuDNN also takes them apart.
        module.flatten_parameters = lambda: None
    model.eval()
    return model


def undo_offload(model: Model) -> Model:
    """Gives the model back the tensors and mode that it had before `offload`, and returns it."""
    state = _state_of("undo_offload", model)
    _install(model, state.tensors)
    for module in _recurrent_modules(model):
        vars(module).pop("flatten_parameters", None)
    for name, training in state.training.items():
        model.get_submodule(name).training = training
    del _offloads[model]
    return model


def pager_of(model: torch.nn.Module) -> ferry.Pager:
    """The pager behind an offloaded model. Its `stats()` have the peak, the hits and the stalls."""
    return _state_of("pager_of", model).pager


def _state_of(operation: str, model: torch.nn.Module) -> _Offload:
    if model not in _offloads:
        raise ferry.InvalidStateError(f"{operation}: this model was not given to offload()")
    return _offloads[model]


def _paged_parameter(
    original: torch.Tensor, source: Source, checkpoint: ferry.Checkpoint, dequantize: bool
) -> torch.Tensor:
    if source.key not in source.pager:
        dtype = original.dtype if original.is_floating_point() else None
        source.pager.add(source.key, checkpoint, [source.key], dtype=dtype, dequantize=dequantize)
    paged = PagedTensor(source, torch.empty(original.shape, dtype=original.dtype, device="meta"))
    # PyTorch picks some kernels by `requires_grad`, so keeping it keeps the results' last bits.
    return torch.nn.Parameter(paged, original.requires_grad)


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
    path, _, name = weight.names[0].rpartition(".")
    module = model.get_submodule(path)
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


def _install(model: torch.nn.Module, tensors: Mapping[str, torch.Tensor]) -> None:
    for qualified, tensor in tensors.items():
        path, _, name = qualified.rpartition(".")
        setattr(model.get_submodule(path), name, tensor)


def _recurrent_modules(model: torch.nn.Module) -> list[torch.nn.RNNBase]:
    return [module for module in model.modules() if isinstance(module, torch.nn.RNNBase)]


def _listed(names: list[str], most: int = 10) -> str:
    text = ", ".join(f'"{name}"' for name in names[:most])
    return text if len(names) <= most else f"{text} and {len(names) - most} more"
