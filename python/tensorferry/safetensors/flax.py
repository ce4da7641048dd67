"""As `safetensors.flax`."""

from collections.abc import Mapping

import numpy as np
from jax import Array

from tensorferry.safetensors import _open, _write, numpy

__all__ = ["load", "load_file", "save", "save_file"]


def save(tensors: Mapping[str, Array], metadata: _write.Metadata = None) -> bytes:
    return numpy.save({name: np.asarray(array) for name, array in tensors.items()}, metadata)


def save_file(
    tensors: Mapping[str, Array], filename: _open.FileName, metadata: _write.Metadata = None
) -> None:
    arrays = {name: np.asarray(array) for name, array in tensors.items()}
    numpy.save_file(arrays, filename, metadata)


def load(data: bytes) -> dict[str, Array]:
    return _open.load(data, "flax")


def load_file(filename: _open.FileName, *, backend: str = "mmap") -> dict[str, Array]:
    return _open.load_file(filename, "flax", None, backend)
