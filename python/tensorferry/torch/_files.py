"""`load_file`, with the arguments and results of `safetensors.torch`."""

import functools
import math
import os
from collections.abc import Iterable, Mapping
from typing import Literal

import torch

import tensorferry as ferry
from tensorferry.torch import _devices


def load_tensors(
    checkpoint: ferry.Checkpoint,
    device: torch.device,
    names: Iterable[str] | None = None,
    dtype: torch.dtype | None = None,
    slices: Mapping[str, ferry.Region] | None = None,
) -> dict[str, torch.Tensor]:
    """Writable tensors, each in memory of its own."""
    chosen = None if names is None else list(names)
    if device.type == "cuda" and _devices.shared_with(device):
        return _load_into_new_tensors(checkpoint, device, chosen, dtype, slices)
    arrays = checkpoint.load("cpu", dtype, names=chosen, slices=slices)
    # Popping lets the host's copy go at once, where the device needs another.
    return {
        name: torch.from_dlpack(arrays.pop(name).into_buffer()).to(device) for name in list(arrays)
    }


def _load_into_new_tensors(
    checkpoint: ferry.Checkpoint,
    device: torch.device,
    names: list[str] | None,
    dtype: torch.dtype | None = None,
    slices: Mapping[str, ferry.Region] | None = None,
) -> dict[str, torch.Tensor]:
    """PyTorch allocates them, so that it counts them and knows which streams have used them."""
    if names is None:
        checkpoint.check_complete()
    wanted = checkpoint.tensors(dtype=dtype, names=names, slices=slices)
    tensors = {info.name: _empty_for(info, device) for info in wanted}
    checkpoint.load_into({name: t for name, t in tensors.items() if t.numel()}, slices=slices)
    return tensors


def _empty_for(info: ferry.TensorInfo, device: torch.device) -> torch.Tensor:
    dtype, shape = torch_layout(info)
    return torch.empty(shape, dtype=dtype, device=device)


def torch_layout(info: ferry.TensorInfo) -> tuple[torch.dtype, list[int]]:
    """The dtype and the shape that a stored tensor has in PyTorch."""
    dtype, shape = _torch_dtype(info.dtype), list(info.shape)
    if info.block_elements > 1:
        shape[-1] = info.nbytes // max(math.prod(shape[:-1]), 1)
    elif info.dtype is ferry.DType.F4:
        if not shape or shape[-1] % 2:
            raise ferry.UnsupportedError(f'"{info.name}" has F4 rows that do not fill whole bytes')
        shape[-1] //= 2
    return dtype, shape


@functools.cache
def _torch_dtype(dtype: ferry.DType) -> torch.dtype:
    return torch.from_dlpack(ferry.Array.zeros([8], dtype, device="cpu").into_buffer()).dtype


def load_file(
    filename: str | os.PathLike[str],
    device: str | int | torch.device = "cpu",
    *,
    backend: Literal["mmap", "pread"] = "mmap",
) -> dict[str, torch.Tensor]:
    """Loads a file, an index of shards, or the checkpoint in a folder.

    Every byte has been read when it returns. The tensors are writable and do not depend on the
    file or on each other, whichever of safetensors' two `backend`s is named.
    """
    if backend not in ("mmap", "pread"):
        raise ferry.InvalidArgumentError(
            f'load_file: backend is "mmap" or "pread", not {backend!r}'
        )
    return load_tensors(ferry.open(filename), _devices.resolve(device))
