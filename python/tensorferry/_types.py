"""The types that the compiled module takes and gives."""

import math
from types import EllipsisType
from typing import Any, Protocol, TypeAlias

from tensorferry._core import Device, DType, Slice, Viewable


class Shape(tuple[int, ...]):
    """The extents of a tensor, outermost first. Any sequence of integers is taken as one."""

    __slots__ = ()

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self)

    @property
    def elements(self) -> int:
        """The product of the extents. Rank 0 holds one element."""
        return math.prod(self)


class SupportsDLPack(Protocol):
    """A tensor of NumPy, PyTorch, MLX, JAX or any other library that speaks DLPack."""

    def __dlpack__(self, /, *args: Any, **kwargs: Any) -> object: ...


class SupportsBuffer(Protocol):
    """An object with the buffer protocol, such as `bytes`, `array.array` or `mmap.mmap`."""

    def __buffer__(self, flags: int, /) -> memoryview: ...


class TorchDevice(Protocol):
    """A `torch.device`."""

    @property
    def type(self) -> str: ...


TensorLike: TypeAlias = Viewable | SupportsDLPack | SupportsBuffer
# A `Slice` names its axis. The other kinds apply to the axis at their position, as in NumPy.
Region: TypeAlias = Slice | slice | int | tuple[Slice | slice | int | EllipsisType, ...]
DeviceLike: TypeAlias = Device | str | TorchDevice
# Other libraries' dtypes have nothing in common but how they print.
DTypeLike: TypeAlias = DType | str | object
