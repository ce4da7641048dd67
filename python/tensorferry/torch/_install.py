"""Puts paged tensors into a model, and takes them out again."""

import fnmatch
import functools
import re
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import torch
from torch import nn

import tensorferry as ferry
from tensorferry.torch import _peft
from tensorferry.torch._matching import Weight, is_transformers_model, owner_of
from tensorferry.torch._paged import FastPagedTensor, PagedTensor
from tensorferry.torch._virtual import VirtualTensor
from tensorferry.torch._weights import PagedWeights

Model = TypeVar("Model", bound=nn.Module)
Patterns: TypeAlias = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]


@dataclass(frozen=True)
class _Offload:
    """What `undo_offload` puts back in one module, wherever a library has moved that since."""

    pager: ferry.Pager
    training: bool
    is_top: bool  # It is the model that was offloaded, or the one that peft has adapted in that.
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)


_offloads: weakref.WeakKeyDictionary[nn.Module, _Offload] = weakref.WeakKeyDictionary()


def install(model: Model, weights: list[Weight], paged: PagedWeights, resident: Patterns) -> Model:
    """Gives each weight its value. Whatever can fail comes before the model is changed."""
    stays = _named_by(resident, weights)
    pageable = [
        weight
        for weight in weights
        if weight.is_parameter
        and id(weight) not in stays
        and isinstance(weight.value, VirtualTensor)
    ]
    replacements = _paged_parameters(model, pageable, paged)
    others = [weight for weight in weights if id(weight) not in replacements]
    replacements |= {id(weight): _ordinary_tensor(weight, paged) for weight in others}
    _warn_if_large([w for w in others if w.is_parameter and id(w) not in stays], paged.budget)

    tops = model, _peft.base_of(model)
    for module in model.modules():
        _offloads[module] = _Offload(paged.pager, module.training, module in tops)
        _adapt_methods(module)
        if pageable and module in tops:
            vars(module)["_apply"] = _CheckedApply(module)
    uses = Counter(id(weight.tensor) for weight in weights)
    for weight in weights:
        new = replacements[id(weight)]
        is_resident = weight.is_parameter and not isinstance(new, PagedTensor)
        if is_resident and uses[id(weight.tensor)] == 1 and weight.tensor.device == new.device:
            weight.tensor.data, new = new.data, weight.tensor  # An optimiser may have it already.
        for module, name in (owner_of(model, each) for each in weight.names):
            if not is_resident:
                _offloads[module].tensors[name] = weight.tensor
            setattr(module, name, new)
    model.eval()
    return model


def undo_offload(model: Model) -> Model:
    """Gives the model back the tensors and mode that it had before `offload`, and returns it.

    Resident weights, and adapters that were added since, stay as they are.
    """
    _state_of("undo_offload", model)
    for module in model.modules():
        if (state := _offloads.pop(module, None)) is None:
            continue
        for name, tensor in state.tensors.items():
            setattr(module, name, tensor)
        vars(module).pop("_apply", None)
        if isinstance(module, nn.RNNBase):
            vars(module).pop("flatten_parameters", None)
        module.training = state.training
    return model


def pager_of(model: nn.Module) -> ferry.Pager:
    """The pager behind an offloaded model. Its `stats()` have the peak, the hits and the stalls."""
    return _state_of("pager_of", model).pager


def _state_of(operation: str, model: nn.Module) -> _Offload:
    """The model may be a wrapper that peft or `torch.compile` has put around the offloaded one."""
    for module in model.modules():
        if module in _offloads and _offloads[module].is_top:
            return _offloads[module]
    raise ferry.InvalidStateError(f"{operation}: this model was not given to offload()")


def _named_by(patterns: Patterns, weights: list[Weight]) -> set[int]:
    """The `id` of each weight that a pattern names."""
    named: set[int] = set()
    for pattern in [patterns] if isinstance(patterns, str | re.Pattern) else patterns:
        found = {id(each) for each in weights if any(_matches(pattern, n) for n in each.names)}
        if not found:
            raise ferry.InvalidArgumentError(f"offload: resident={pattern!r} names no weight")
        named |= found
    return named


def _matches(pattern: str | re.Pattern[str], name: str) -> bool:
    if isinstance(pattern, str):
        return fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*")
    return pattern.search(name) is not None


def _paged_parameters(
    model: nn.Module, weights: list[Weight], paged: PagedWeights
) -> dict[int, torch.Tensor]:
    """By each weight's `id`."""
    attention = (nn.MultiheadAttention, nn.TransformerEncoderLayer)
    in_attention = {
        module
        for each in model.modules()
        if isinstance(each, attention)
        for module in each.modules()
    }
    outside_embeddings = {
        id(parameter)
        for module in model.modules()
        if not isinstance(module, nn.Embedding)
        for parameter in module.parameters(recurse=False)
    }
    parameters, expressions = {}, set()
    for weight in weights:
        assert isinstance(weight.value, VirtualTensor)
        stored = weight.value.stored.narrowed()
        owners = [owner_of(model, name)[0] for name in weight.names]
        is_table = (
            id(weight.tensor) not in outside_embeddings
            and id(weight.value) not in outside_embeddings
        )
        # Groups are made for the way that a weight will be used, so that what cannot fit is refused
        # now, and the pager sets its memory aside at once. Any other use makes its own group.
        is_stack = weight.tensor.ndim == 3 and not isinstance(owners[0], nn.modules.conv._ConvNd)
        fits = stored.expression.nbytes <= paged.budget
        if is_stack and ("expert" in weight.names[0] or not fits):
            for expert in range(len(weight.tensor)):
                paged.add(stored.rows(expert, expert + 1).expression)
        elif fits or not is_table:
            paged.add(stored.expression)
        expressions.add(stored.expression)

        kind = FastPagedTensor if in_attention.isdisjoint(owners) else PagedTensor
        parameters[id(weight)] = _parameter(kind(paged, weight.names[0], stored), weight)
    paged.keeps_leases = sum(expression.nbytes for expression in expressions) <= paged.budget
    return parameters


def _parameter(value: torch.Tensor, weight: Weight) -> torch.Tensor:
    # PyTorch picks some kernels by `requires_grad`, so keeping it keeps the results' last bits.
    return nn.Parameter(value, weight.tensor.requires_grad)


def _ordinary_tensor(weight: Weight, paged: PagedWeights) -> torch.Tensor:
    value = weight.value
    assert value is not None
    if isinstance(value, VirtualTensor):
        value = paged.reader.read(value.stored, paged.device)
    value = value.detach().to(paged.device)
    return _parameter(value, weight) if weight.is_parameter else value


def _warn_if_large(unpaged: list[Weight], budget: int) -> None:
    if (size := sum(weight.tensor.nbytes for weight in unpaged)) > budget:
        largest = max(unpaged, key=lambda weight: weight.tensor.nbytes).names[0]
        warnings.warn(
            f'offload: "{largest}" and other weights are not as the checkpoint has them, '
            f"so their {size} bytes stay in memory beside the budget",
            stacklevel=4,
        )


def _adapt_methods(module: nn.Module) -> None:
    if isinstance(module, nn.RNNBase):
        # On CUDA it would move the weights into one block, for good. cuDNN also takes them apart.
        module.flatten_parameters = lambda: None
    if is_transformers_model(module):
        from tensorferry.torch._save_pretrained import extend_save_pretrained

        extend_save_pretrained()


class _CheckedApply:
    """Stands in for a model's `_apply`, so that `to`, `half` and the like refuse a paged weight
    before they have rounded a resident one.
    """

    def __init__(self, model: nn.Module) -> None:
        self._model = weakref.ref(model)  # A cycle would keep a dropped model's memory.

    def __call__(self, convert: Callable[[Any], Any], *args: Any, **kwargs: Any) -> Any:
        model: Any = self._model()
        for weight in model.parameters():
            if isinstance(weight, PagedTensor):
                new = convert(torch.empty(0, dtype=weight.dtype, device=weight.device))
                if not new.is_meta and (new.dtype, new.device) != (weight.dtype, weight.device):
                    weight.refuse_replacement()
        return type(model)._apply(model, convert, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the model has no paged weights, and gets the usual `_apply` on itself."""
        model: Any = self._model()
        return functools.partial, (type(model)._apply, model)
