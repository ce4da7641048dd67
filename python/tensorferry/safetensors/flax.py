"""Replaces `safetensors.flax`."""

from collections.abc import Mapping

import numpy as np
from jax import Array

from tensorferry.safetensors import _open, _write, numpy

__all__ = ["load", "load_file", "save", "save_file"]


def save(tensors: Mapping[str, Array], metadata: _write.Metadata = None) -> bytes:
    """Returns the bytes of a safetensors file that holds the arrays."""
    return numpy.save({name: np.asarray(array) for name, array in tensors.items()}, metadata)


def save_file(
    tensors: Mapping[str, Array], filename: _open.FileName, metadata: _write.Metadata = None
) -> None:
    """Writes the arrays to one safetensors file."""
    arrays = {name: np.asarray(array) for name, array in tensors.items()}
    numpy.save_file(arrays, filename, metadata)


def load(data: bytes) -> dict[str, Array]:
    """Returns the arrays in the bytes of a safetensors file, by name."""
    return _open.load(data, "flax")


def load_file(filename: _open.FileName, *, backend: str = "mmap") -> dict[str, Array]:
    """Returns the arrays in a safetensors file, by name."""
    return _open.load_file(filename, "flax", None, backend)
