"""Finds each of a model's tensors in a checkpoint."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

import torch

import tensorferry as ferry

Renaming = Callable[[str], str]

# Narrower floats are stored with scales beside them, which a cast would leave out.
_UNSCALED = ("F16", "BF16", "F32", "F64")


@dataclass
class Weight:
    """A parameter or a buffer, and every name that the model has for it."""

    tensor: torch.Tensor
    is_parameter: bool
    names: list[str] = field(default_factory=list)
    stored: ferry.TensorInfo | None = None


def match(model: torch.nn.Module, checkpoint: ferry.Checkpoint, dequantize: bool) -> list[Weight]:
    """Lists the model's weights. Raises if one is stored with the wrong shape or dtype."""
    weights = _weights_of(model)
    stored = {tensor.name: tensor for tensor in checkpoint.tensors(dequantize=dequantize)}
    saved = model.state_dict(keep_vars=True).keys()  # Leaves out buffers that are not persistent.
    # transformers lists its ties, which some ways of making an empty model undo.
    ties = getattr(model, "all_tied_weights_keys", None) or {}

    def find(weight: Weight, rename: Renaming) -> str | None:
        names = [name for name in weight.names if name in saved]
        names += [ties[name] for name in names if name in ties]
        return next((key for key in map(rename, names) if key in stored), None)

    renamings = list(_renamings(saved, stored))
    candidates = [tuple(find(weight, rename) for weight in weights) for rename in renamings]
    fewest_missing = min(keys.count(None) for keys in candidates)
    best = list(dict.fromkeys(keys for keys in candidates if keys.count(None) == fewest_missing))
    if len(best) > 1 and best[0] != candidates[0]:
        one, other = next(pair for pair in zip(*best[:2], strict=True) if pair[0] != pair[1])
        raise ferry.InvalidArgumentError(
            f'offload: the checkpoint fits the model in two ways, as "{one}" and "{other}" show'
        )

    # What the model ties may be stored twice, with different values, as T5 v1.1's head is.
    rename = renamings[candidates.index(best[0])]
    matched: dict[tuple[int, str | None], Weight] = {}
    for weight, shared in zip(weights, best[0], strict=True):
        for name in weight.names:
            key = rename(name) if name in saved and rename(name) in stored else shared
            part = Weight(weight.tensor, weight.is_parameter)
            part.stored = None if key is None else _checked(name, weight.tensor, stored[key])
            matched.setdefault((id(weight), key), part).names.append(name)
    return list(matched.values())


def _weights_of(model: torch.nn.Module) -> list[Weight]:
    by_identity: dict[int, Weight] = {}
    for is_parameter, named in ((True, model.named_parameters), (False, model.named_buffers)):
        for name, tensor in named(remove_duplicate=False):
            by_identity.setdefault(id(tensor), Weight(tensor, is_parameter)).names.append(name)
    return list(by_identity.values())


def _renamings(names: Collection[str], stored: Collection[str]) -> Iterator[Renaming]:
    """A base model and one with a head differ by a prefix, which only one side has."""
    yield lambda name: name
    ours, theirs = _prefixes(names), _prefixes(stored)

    def without(prefix: str) -> Renaming:
        # A name that the model has too is that other tensor's.
        return lambda name: name if (rest := name.removeprefix(prefix)) in names else rest

    yield from map(without, sorted(ours - theirs))
    yield from (prefix.__add__ for prefix in sorted(theirs - ours))


def _prefixes(names: Collection[str]) -> set[str]:
    return {name.partition(".")[0] + "." for name in names if "." in name}


def _checked(name: str, tensor: torch.Tensor, stored: ferry.TensorInfo) -> ferry.TensorInfo:
    castable = tensor.is_floating_point() and stored.dtype_name in _UNSCALED
    if stored.shape != tensor.shape or not (
        castable or (stored.block_elements == 1 and stored.dtype == ferry.parse_dtype(tensor.dtype))
    ):
        raise ferry.InvalidArgumentError(
            f'offload: "{name}" is {tensor.dtype}{list(tensor.shape)} in the model but '
            f"{stored.dtype_name}{list(stored.shape)} in the checkpoint"
            + advice_on_quantised([stored])
        )
    return stored


def advice_on_quantised(tensors: Iterable[ferry.TensorInfo]) -> str:
    """The end of a message, if any of these tensors is quantised."""
    encoding = next((tensor.encoding for tensor in tensors if tensor.encoding), None)
    return f"; pass dequantize=True to decode its {encoding} weights" if encoding else ""
