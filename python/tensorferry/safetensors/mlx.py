"""As `safetensors.mlx`."""

from collections.abc import Mapping

import mlx.core as mx

from tensorferry.safetensors import _open, _write

__all__ = ["load", "load_file", "save", "save_file"]


def save(tensors: Mapping[str, mx.array], metadata: _write.Metadata = None) -> bytes:
    return _write.to_bytes(tensors, metadata)


def save_file(
    tensors: Mapping[str, mx.array], filename: _open.FileName, metadata: _write.Metadata = None
) -> None:
    _write.to_file(tensors, filename, metadata)


def load(data: bytes) -> dict[str, mx.array]:
    return _open.load(data, "mlx")


def load_file(filename: _open.FileName, *, backend: str = "mmap") -> dict[str, mx.array]:
    return _open.load_file(filename, "mlx", None, backend)
