"""Finds each of a model's tensors in a checkpoint, by having the model load lazy tensors."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import torch

import tensorferry as ferry
from tensorferry.torch import _peft
from tensorferry.torch._expressions import CASTABLE
from tensorferry.torch._lazy import final_value, lazy_tensors, placeholder
from tensorferry.torch._reader import Reader
from tensorferry.torch._virtual import VirtualTensor

State = dict[str, torch.Tensor]
# From a stored tensor's name to the model's, or to None for one that is to be left out.
Rename = Callable[[str], str | None]


@dataclass
class Weight:
    """A parameter or a buffer, and every name that the model has for it."""

    tensor: torch.Tensor
    is_parameter: bool
    names: list[str] = field(default_factory=list)
    value: torch.Tensor | None = None  # What the checkpoint has for it: lazy, unless computed.


def weights_of(model: torch.nn.Module) -> list[Weight]:
    by_identity: dict[int, Weight] = {}
    for is_parameter, named in ((True, model.named_parameters), (False, model.named_buffers)):
        for name, tensor in named(remove_duplicate=False):
            by_identity.setdefault(id(tensor), Weight(tensor, is_parameter)).names.append(name)
    return list(by_identity.values())


def owner_of(model: torch.nn.Module, name: str) -> tuple[torch.nn.Module, str]:
    """The module that has a tensor, and its name there."""
    path, _, attribute = name.rpartition(".")
    return model.get_submodule(path), attribute


def stored_state(reader: Reader, rename: Rename | None) -> State:
    """A state dict of lazy tensors."""
    state: State = {}
    stored_names: dict[str, str] = {}
    for stored, tensor in lazy_tensors(reader).items():
        if (name := rename(stored) if rename else stored) is None:
            continue
        if stored_names.setdefault(name, stored) != stored:
            raise ferry.InvalidArgumentError(
                f'offload: rename gives "{name}" for both "{stored_names[name]}" and "{stored}"'
            )
        # A module may keep its extra state, or do anything else with it.
        state[name] = tensor._fetch() if name.endswith("_extra_state") else tensor
    return state


def match(model: torch.nn.Module, reader: Reader, rename: Rename | None) -> list[Weight]:
    """Lists the model's weights. Raises if one is stored with the wrong shape or dtype."""
    state = stored_state(reader, rename)
    base = _peft.base_of(model)
    if base is None or _peft.has_adapted_names(state):
        return _match(model, state, reader)
    with _peft.adapters_set_aside(base):
        found = [
            ([owner_of(base, name) for name in weight.names], weight.value)
            for weight in _match(base, state, reader)
        ]
    values = {slot: value for slots, value in found for slot in slots}
    weights = weights_of(model)
    by_name = {name: values.get(owner_of(model, name)) for each in weights for name in each.names}
    return _with_values(
        weights, {k: value for k, value in by_name.items() if value is not None}, {}
    )


def _match(model: torch.nn.Module, state: State, reader: Reader) -> list[Weight]:
    weights = weights_of(model)
    saved = model.state_dict(keep_vars=True).keys()  # Leaves out buffers that are not persistent.
    # transformers lists its ties, which some ways of making an empty model undo.
    ties = getattr(model, "all_tied_weights_keys", None) or {}

    def load(named: State) -> list[Weight]:
        return _with_values(weights, _load(model, weights, named, reader), ties)

    matched = load(state)
    if any(each.value is None and each.names[0] in saved for each in matched):
        prefixed = _with_best_prefix(state, weights, saved, ties)
        if prefixed is not state:
            matched = min(
                matched, load(prefixed), key=lambda all: sum(w.value is None for w in all)
            )
    return matched


def _with_values(weights: list[Weight], values: State, ties: Mapping[str, str]) -> list[Weight]:
    """What the model ties may be stored twice, with different values, as T5 v1.1's head is."""
    matched: dict[tuple[int, int], Weight] = {}
    for weight in weights:
        names = [*weight.names, *(ties[name] for name in weight.names if name in ties)]
        shared = next((values[name] for name in names if name in values), None)
        for name in weight.names:
            value = values.get(name, shared)
            untied = Weight(weight.tensor, weight.is_parameter, value=value)
            matched.setdefault((id(weight), id(value)), untied).names.append(name)
    return list(matched.values())


def _load(model: torch.nn.Module, weights: list[Weight], state: State, reader: Reader) -> State:
    """What the model's own loader makes of the state, by the model's names. The model has
    placeholders for its tensors meanwhile, and then gets those tensors back.
    """
    originals = {name: weight.tensor for weight in weights for name in weight.names}
    slots = {name: owner_of(model, name) for name in originals}
    try:
        for weight in weights:
            for name in weight.names:
                empty = placeholder(reader, name, weight.tensor)
                setattr(
                    *slots[name], torch.nn.Parameter(empty, False) if weight.is_parameter else empty
                )
        _run_loader(model, state, originals, reader)
        loaded = {name: getattr(*slot) for name, slot in slots.items()}
    finally:
        for name, slot in slots.items():
            setattr(*slot, originals[name])

    values: State = {}
    by_identity: dict[int, torch.Tensor] = {}  # A module may be in the model twice.
    for name, tensor in loaded.items():
        if tensor is not None and (value := final_value(tensor)) is not None:
            _check_cast(name, originals[name], value, reader)
            values[name] = by_identity.setdefault(id(tensor), value.detach())
    return values


def _run_loader(model: torch.nn.Module, state: State, originals: State, reader: Reader) -> None:
    try:
        if is_transformers_model(model):
            _load_as_transformers_does(model, state)
        else:
            model.load_state_dict(_with_versions(model, state), strict=False)
    except RuntimeError as error:
        for name, original in originals.items():
            stored = state.get(name)
            if isinstance(stored, VirtualTensor) and stored.shape != original.shape:
                raise _mismatch(name, original, stored.label, reader) from None
        raise ferry.InvalidArgumentError(f"offload: {error}") from error


def _with_versions(model: torch.nn.Module, state: State) -> State:
    """A checkpoint does not say which version of a module wrote it. If it has all of a module's
    names it is taken to be current, and otherwise the module's loader may convert it.
    """
    current = model.state_dict(keep_vars=True)
    lacking = [name.split(".") for name in current if name not in state]
    outdated = {".".join(path[:depth]) for path in lacking for depth in range(len(path))}
    versioned: Any = OrderedDict(state)
    versions = getattr(current, "_metadata", {})
    versioned._metadata = {path: versions[path] for path in versions if path not in outdated}
    return cast(State, versioned)


def _load_as_transformers_does(model: torch.nn.Module, state: State) -> None:
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import convert_and_load_state_dict_in_model
    from transformers.modeling_utils import LoadStateDictConfig

    rules = LoadStateDictConfig(
        dtype=model.dtype,
        dtype_plan=model._get_dtype_plan(model.dtype),
        weight_mapping=get_model_conversion_mapping(model),
    )
    report, _ = convert_and_load_state_dict_in_model(model, state, rules)
    for name, stored, expected in sorted(report.mismatched_keys):
        raise RuntimeError(
            f'"{name}" is {list(expected)} in the model but {list(stored)} in the checkpoint'
        )
    for name, error in report.conversion_errors.items():
        raise RuntimeError(f'transformers cannot make "{name}": {error}')


def is_transformers_model(model: torch.nn.Module) -> bool:
    """Those before version 5 load as any module does."""
    if "transformers.core_model_loading" not in sys.modules:
        return False
    return isinstance(model, sys.modules["transformers"].PreTrainedModel)


def _check_cast(name: str, original: torch.Tensor, value: torch.Tensor, reader: Reader) -> None:
    """Narrow floats and matrices of integers have scales beside them, which a cast leaves out."""
    if not isinstance(value, VirtualTensor):
        return
    for part in value.stored.expression.leaves():
        is_matrix_of_codes = len(part.shape) > 1 and value.is_floating_point()
        is_scaled = part.dtype.is_floating_point or is_matrix_of_codes
        if part.dtype != value.dtype and part.dtype not in CASTABLE and is_scaled:
            raise _mismatch(name, original, part.name, reader)


def _mismatch(name: str, tensor: torch.Tensor, stored_name: str, reader: Reader) -> Exception:
    [stored] = reader.checkpoint.tensors(names=[stored_name], dequantize=reader.dequantize)
    return ferry.InvalidArgumentError(
        f'offload: "{name}" is {tensor.dtype}{list(tensor.shape)} in the model but '
        f"{stored.dtype_name}{list(stored.shape)} in the checkpoint"
        + ("" if reader.dequantize else advice_on_quantised([stored]))
    )


def advice_on_quantised(tensors: Iterable[ferry.TensorInfo]) -> str:
    """The end of a message, if any of these tensors is quantised."""
    encoding = next((tensor.encoding for tensor in tensors if tensor.encoding), None)
    return f"; pass dequantize=True to decode its {encoding} weights" if encoding else ""


def _with_best_prefix(
    state: State, weights: list[Weight], saved: Collection[str], ties: Mapping[str, str]
) -> State:
    """The state under the names that fit most of the weights. It is `state` if its own do."""

    def source_of(weight: Weight, renamed: Mapping[str, str]) -> str | None:
        names = [name for name in weight.names if name in saved]
        names += [ties[name] for name in names if name in ties]
        return next((renamed[name] for name in names if name in renamed), None)

    renamings = list(_renamings(saved, state))
    candidates = [tuple(source_of(each, renamed) for each in weights) for renamed in renamings]
    fewest_missing = min(keys.count(None) for keys in candidates)
    best = list(dict.fromkeys(keys for keys in candidates if keys.count(None) == fewest_missing))
    if best[0] == candidates[0]:
        return state
    if len(best) > 1:
        one, other = next(pair for pair in zip(*best[:2], strict=True) if pair[0] != pair[1])
        raise ferry.InvalidArgumentError(
            f'offload: the checkpoint fits the model in two ways, as "{one}" and "{other}" show'
        )
    return {name: state[key] for name, key in renamings[candidates.index(best[0])].items()}


def _renamings(names: Collection[str], stored: Collection[str]) -> Iterator[dict[str, str]]:
    """A base model and one with a head differ by a prefix, which only one side has. Each result
    has the stored names by the model's.
    """
    yield {key: key for key in stored}
    ours, theirs = _prefixes(names), _prefixes(stored)
    for prefix in sorted(ours - theirs):
        yield {key if key in names else prefix + key: key for key in stored}
    for prefix in sorted(theirs - ours):
        yield {key.removeprefix(prefix): key for key in stored if key.startswith(prefix)}


def _prefixes(names: Collection[str]) -> set[str]:
    return {name.partition(".")[0] + "." for name in names if "." in name}
