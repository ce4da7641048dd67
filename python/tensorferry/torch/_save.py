"""`save_file`, with the arguments of `safetensors.torch`."""

import os
from collections.abc import Mapping
from pathlib import Path

import torch

import tensorferry as ferry
from tensorferry.torch import _devices
from tensorferry.torch._streamed_save import save_streamed
from tensorferry.torch._virtual import VirtualTensor


def save_file(
    tensors: Mapping[str, torch.Tensor],
    filename: str | os.PathLike[str],
    metadata: Mapping[str, str] | None = None,
    *,
    max_shard_size: int | str | None = None,
) -> None:
    """Writes safetensors to a file or into a folder, in shards above `max_shard_size`.

    Tensors are written by value, so they may be strided or share memory. Whatever goes wrong,
    `filename` holds the old checkpoint or the new one, whole. An offloaded model's weights are
    read a few rows at a time, if `filename` is a folder or ends in ".safetensors".
    """
    if isinstance(tensors, Mapping) and any(isinstance(t, VirtualTensor) for t in tensors.values()):
        path = Path(filename, "model.safetensors") if Path(filename).is_dir() else Path(filename)
        if path.suffix == ".safetensors":
            checked = {
                name: tensor if isinstance(tensor, VirtualTensor) else _readable(name, tensor)
                for name, tensor in tensors.items()
            }
            save_streamed(checked, path, metadata, max_shard_size)
            return
    ferry.save(
        filename, readable_tensors(tensors), metadata=metadata, max_shard_size=max_shard_size
    )


def readable_tensors(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The same values, in memory that this library can read."""
    if not isinstance(tensors, Mapping):
        raise ferry.InvalidArgumentError(
            f"save_file: expected a dict of tensors, not {type(tensors).__name__}"
        )
    return {name: _readable(name, tensor) for name, tensor in tensors.items()}


def _readable(name: str, tensor: object) -> torch.Tensor:
    if not isinstance(tensor, torch.Tensor):
        raise ferry.InvalidArgumentError(
            f'save_file: "{name}" is a {type(tensor).__name__}, not a tensor'
        )
    if tensor.layout != torch.strided:
        raise ferry.InvalidArgumentError(f'save_file: "{name}" is sparse; call to_dense() first')
    if tensor.is_meta:
        raise ferry.InvalidArgumentError(
            f'save_file: "{name}" is on the meta device: it has no data'
        )
    plain = tensor.detach().resolve_conj().resolve_neg()
    if type(plain) is not torch.Tensor:
        plain = plain.clone()
    return plain if _devices.shared_with(plain.device) else plain.cpu()
