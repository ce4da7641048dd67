"""Has transformers cast a weight, or move it to a GPU, in the pass that reads it."""

import inspect
import warnings
from types import ModuleType
from typing import Any

import torch

from tensorferry.safetensors._open import SafeSlice
from tensorferry.safetensors._readers import SMALLEST_LOAD
from tensorferry.safetensors._stats import totals
from tensorferry.torch import _devices
from tensorferry.torch._files import load_tensors

# Among these dtypes, our casts give the same bits as PyTorch's.
_CASTABLE = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}


def swaps_for(loading: ModuleType) -> list[tuple[object, object]]:
    """Returns transformers' function that reads a slice and calls `to`, with our replacement."""
    original = getattr(loading, "_materialize_copy", None)
    if not original or list(inspect.signature(original).parameters) != [
        "tensor",
        "device",
        "dtype",
    ]:
        warnings.warn(
            "tensorferry.patch: this version of transformers is not known, so it will cast and "
            "move weights by itself, which is slower",
            stacklevel=2,
        )
        return []

    def materialize(tensor: Any, device: Any = None, dtype: torch.dtype | None = None) -> Any:
        if isinstance(tensor, SafeSlice) and _gains_from_load(tensor, device, dtype):
            checkpoint, name = tensor.reader.checkpoint, tensor.name
            target = _devices.resolve("cpu" if device is None else device)
            tensor = load_tensors(checkpoint, target, [name], dtype)[name]
            totals.bytes += checkpoint.tensor(name).nbytes
        return original(tensor, device, dtype)

    return [(original, materialize)]


def _gains_from_load(part: SafeSlice, device: Any, dtype: torch.dtype | None) -> bool:
    stored, _, _, size = part.reader.checkpoint._entry(part.name)
    if size < SMALLEST_LOAD or stored not in _CASTABLE or dtype not in (None, *_CASTABLE.values()):
        return False
    if not getattr(part.reader.framework, "is_on_host", False):
        return False
    kind = "cuda" if isinstance(device, int) else str(device or "cpu").partition(":")[0]
    return kind == "cuda" or (kind == "cpu" and dtype not in (None, _CASTABLE[stored]))
