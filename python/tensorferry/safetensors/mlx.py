"""Replaces `safetensors.mlx`."""

from collections.abc import Mapping

import mlx.core as mx

from tensorferry.safetensors import _open, _write

__all__ = ["load", "load_file", "save", "save_file"]


def save(tensors: Mapping[str, mx.array], metadata: _write.Metadata = None) -> bytes:
    """Returns the bytes of a safetensors file that holds the arrays."""
    return _write.to_bytes(tensors, metadata)


def save_file(
    tensors: Mapping[str, mx.array], filename: _open.FileName, metadata: _write.Metadata = None
) -> None:
    """Writes the arrays to one safetensors file."""
    _write.to_file(tensors, filename, metadata)


def load(data: bytes) -> dict[str, mx.array]:
    """Returns the arrays in the bytes of a safetensors file, by name."""
    return _open.load(data, "mlx")


def load_file(filename: _open.FileName, *, backend: str = "mmap") -> dict[str, mx.array]:
    """Returns the arrays in a safetensors file, by name."""
    return _open.load_file(filename, "mlx", None, backend)
