"""How bytes become each library's tensors. A library is imported only when it is asked for."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol, TypeAlias

from tensorferry.safetensors._dtypes import LIBRARY_NAMES
from tensorferry.safetensors._errors import SafetensorError

Tensor: TypeAlias = Any
Memory: TypeAlias = bytearray | memoryview


class Framework(Protocol):
    def view(self, memory: Memory, dtype: str, shape: list[int]) -> Tensor:
        """Returns a host tensor that shares `memory` and can be indexed."""

    def compact(self, part: Tensor) -> Tensor:
        """Copies the result of indexing a view into a dense tensor with its own memory."""

    def deliver(self, tensor: Tensor) -> Tensor:
        """Converts a host tensor to the caller's library and device."""


class Torch:
    def __init__(self, device: object) -> None:
        import torch

        from tensorferry.torch import _devices

        self._torch = torch
        self._dtypes = _torch_dtypes()
        try:
            self.device = _devices.resolve("cpu" if device is None else device)
        except (RuntimeError, TypeError, AssertionError) as error:
            raise SafetensorError(f"device {device} is invalid: {error}") from error
        self.is_on_host: bool = self.device.type == "cpu"
        self.is_on_cuda = not self.is_on_host and _devices.shared_with(self.device) is not None

    def view(self, memory: Memory, dtype: str, shape: list[int]) -> Tensor:
        element = self._dtypes.get(dtype)
        if element is None:
            raise SafetensorError(f"PyTorch has no dtype for {dtype}")
        if dtype == "F4":
            if not shape or shape[-1] % 2:
                raise SafetensorError(f"PyTorch needs F4 in pairs, but the shape is {shape}")
            shape = [*shape[:-1], shape[-1] // 2]
        if not memory:
            return self._torch.empty(shape, dtype=element, device="cpu")
        flat = self._torch.frombuffer(memory, dtype=element)
        return flat if len(shape) == 1 else flat.view(shape)

    def compact(self, part: Tensor) -> Tensor:
        return part.clone(memory_format=self._torch.contiguous_format)

    def deliver(self, tensor: Tensor) -> Tensor:
        return tensor if self.is_on_host else tensor.to(self.device)


class NumPy:
    """Makes NumPy arrays, and with `convert`, the arrays of JAX or MLX from those."""

    def __init__(self, convert: Callable[[Any], Tensor] | None = None) -> None:
        import numpy

        self._numpy = numpy
        self._convert = convert

    def view(self, memory: Memory, dtype: str, shape: list[int]) -> Tensor:
        return self._numpy.ndarray(shape, _numpy_dtype(dtype), memory)

    def compact(self, part: Tensor) -> Tensor:
        return self._numpy.array(part, order="C")

    def deliver(self, tensor: Tensor) -> Tensor:
        return self._convert(tensor) if self._convert else tensor


@cache
def _torch_dtypes() -> dict[str, Any]:
    import torch

    return {stored: getattr(torch, name, None) for stored, name in LIBRARY_NAMES.items()}


@cache
def _numpy_dtype(stored: str) -> Any:
    import numpy

    try:
        return numpy.dtype(LIBRARY_NAMES.get(stored, stored))
    except TypeError:
        raise TypeError(
            f"NumPy has no dtype for {stored}; for BF16 and the 8-bit floats, import ml_dtypes"
        ) from None


_TORCH_NAMES = "pt", "torch", "pytorch"
_ARRAY_MODULES = {"np": "", "numpy": "", "flax": "jax.numpy", "jax": "jax.numpy", "mlx": "mlx.core"}
NAMES = (*_TORCH_NAMES, *_ARRAY_MODULES)


def named(name: str, device: object = None) -> Framework:
    is_on_host = device is None or device == "cpu"
    if name in _TORCH_NAMES:
        return _torch_on_host() if is_on_host else Torch(device)
    if name not in _ARRAY_MODULES:
        raise SafetensorError(f"framework {name} is invalid; it is one of {', '.join(NAMES)}")
    if not is_on_host:
        raise SafetensorError(f"device {device} is not supported for framework {name}")
    return _arrays_of(_ARRAY_MODULES[name])


@cache
def _arrays_of(module: str) -> NumPy:
    return NumPy(importlib.import_module(module).array if module else None)


@cache
def _torch_on_host() -> Torch:
    return Torch("cpu")
