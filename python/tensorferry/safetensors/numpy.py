"""Replaces `safetensors.numpy`. Arrays are saved by value, so they may be strided."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import tensorferry as ferry
from tensorferry.safetensors import _open, _write
from tensorferry.safetensors._dtypes import FORMAT_NAMES
from tensorferry.safetensors._errors import SafetensorError

__all__ = ["load", "load_file", "save", "save_file"]


def save(tensor_dict: Mapping[str, np.ndarray], metadata: _write.Metadata = None) -> bytes:
    """Returns the bytes of a safetensors file that holds the arrays."""
    return _write.to_bytes(_readable(tensor_dict), metadata)


def save_file(
    tensor_dict: Mapping[str, np.ndarray],
    filename: _open.FileName,
    metadata: _write.Metadata = None,
) -> None:
    """Writes the arrays to one safetensors file."""
    _write.to_file(_readable(tensor_dict), filename, metadata)


def load(data: bytes) -> dict[str, np.ndarray]:
    """Returns the arrays in the bytes of a safetensors file, by name."""
    return _open.load(data, "np")


def load_file(filename: _open.FileName, *, backend: str = "mmap") -> dict[str, np.ndarray]:
    """Returns the arrays in a safetensors file, by name."""
    return _open.load_file(filename, "np", None, backend)


_PLAIN_DTYPES = frozenset(np.dtype(code) for code in "?bBhHiIlLqQefdF")


def _readable(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {
        name: array if array.dtype in _PLAIN_DTYPES and array.flags.aligned else _view(name, array)
        for name, array in arrays.items()
    }


def _view(name: str, array: np.ndarray) -> ferry.BufferView:
    """Views an array that the buffer protocol cannot describe, such as one from `ml_dtypes`."""
    if array.dtype.name not in FORMAT_NAMES:
        raise SafetensorError(f"tensor {name!r}: safetensors has no dtype {array.dtype.name}")
    dense = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    as_bytes = ferry.BufferView(dense.reshape(-1).view(np.uint8))
    return as_bytes.typed(FORMAT_NAMES[array.dtype.name]).shaped(array.shape)
