"""Tells the layers that peft adds to a model from the model's own."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch

# peft puts a wrapper in a module's place, and keeps the module under one of these names.
_WRAPPED = ("base_layer", "original_module")


def base_of(model: torch.nn.Module) -> torch.nn.Module | None:
    """The model that was adapted, with the wrappers in it. None if it has no adapters."""
    if not hasattr(model, "peft_config"):
        return None
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def has_adapted_names(names: Iterable[str]) -> bool:
    """Whether these are the names of a model with the wrappers in it."""
    return any(f".{wrapped}." in name for name in names for wrapped in _WRAPPED)


@contextmanager
def adapters_set_aside(base: torch.nn.Module) -> Iterator[None]:
    """Meanwhile the model has its own modules, and so the names that its checkpoint has."""
    children = [
        (each._modules, *named) for each in base.modules() for named in each._modules.items()
    ]
    try:
        for siblings, name, child in children:
            siblings[name] = _unwrapped(child)
        yield
    finally:
        for siblings, name, child in children:
            siblings[name] = child


def _unwrapped(module: torch.nn.Module | None) -> torch.nn.Module | None:
    if module is None or not type(module).__module__.startswith("peft."):
        return module
    for child in (module._modules.get(name) for name in (*_WRAPPED, "token_adapter")):
        if child is not None:
            return _unwrapped(child)
    return module


def added_tensors(model: torch.nn.Module) -> set[int]:
    """The `id` of each of the adapters' own parameters and buffers."""
    if (base := base_of(model)) is None:
        return set()
    with adapters_set_aside(base):
        own = {*map(id, base.parameters()), *map(id, base.buffers())}
    return {*map(id, model.parameters()), *map(id, model.buffers())} - own
