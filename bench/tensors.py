"""Memory that PyTorch, NumPy and the library all work on."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from bench import native

DTYPES = {
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_NOT_IN_NUMPY = {
    torch.bfloat16: torch.int16,
    torch.float8_e4m3fn: torch.int8,
    torch.float8_e5m2: torch.int8,
}


def empty(shape: Sequence[int], dtype: str) -> torch.Tensor:
    """Aligned as PyTorch aligns, and on huge pages where NumPy would use them."""
    alignment = 64
    size = math.prod(shape) * DTYPES[dtype].itemsize
    memory = torch.from_numpy(np.empty(size + alignment, np.uint8))
    start = -memory.data_ptr() % alignment
    return memory[start : start + size].view(DTYPES[dtype]).view(*shape)


def random(shape: Sequence[int], dtype: str) -> torch.Tensor:
    """Values from 0 to 100, on whose casts every contender agrees."""
    period = 1_000_003  # A prime, so that no misplaced row or column looks right.
    tensor = empty(shape, dtype)
    generator = torch.Generator().manual_seed(0)
    values = (100 * torch.rand(min(period, tensor.numel()), generator=generator)).to(tensor.dtype)
    for part in tensor.view(-1).split(period):
        part.copy_(values[: len(part)])
    return tensor


def raw_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(-1).view(torch.uint8)


def for_numpy(dst: torch.Tensor, src: torch.Tensor) -> tuple[Any, Any] | None:
    """NumPy can move a dtype that it lacks as integers, but cannot cast it."""
    if dst.dtype != src.dtype and {dst.dtype, src.dtype} & _NOT_IN_NUMPY.keys():
        return None
    to, source = (t.view(_NOT_IN_NUMPY.get(t.dtype, t.dtype)).numpy() for t in (dst, src))
    return to, source


def for_ferry(tensor: torch.Tensor) -> native.Tensor:
    """Describes a tensor with no gaps, in any order of axes. The caller keeps the tensor alive."""
    extents = ctypes.c_int64 * tensor.dim()
    return native.Tensor(
        tensor.data_ptr(),
        tensor.nbytes,
        _NAMES[tensor.dtype].encode(),
        tensor.dim(),
        extents(*tensor.shape),
        extents(*tensor.stride()),
    )
