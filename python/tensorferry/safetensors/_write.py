"""Writing a file or its contents, with the bytes that the real package would write."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import tensorferry as ferry
from tensorferry.safetensors._dtypes import FORMAT_NAMES
from tensorferry.safetensors._errors import SafetensorError
from tensorferry.safetensors._open import FileName

Metadata: TypeAlias = dict[str, str] | None


def to_bytes(tensors: Mapping[str, ferry.TensorLike], metadata: Metadata) -> bytes:
    try:
        return ferry.serialize(tensors, metadata=metadata, keep_empty_metadata=metadata is not None)
    except ferry.Error as error:
        raise SafetensorError(str(error)) from error


def to_file(
    tensors: Mapping[str, ferry.TensorLike], filename: FileName, metadata: Metadata
) -> None:
    try:
        ferry.save(
            filename,
            tensors,
            metadata=metadata,
            only_this_file=True,
            flush=False,
            keep_empty_metadata=metadata is not None,
        )
    except ferry.Error as error:
        raise SafetensorError(str(error)) from error


class TensorSpec:
    """Describes dense memory at an address, which the caller keeps alive while it is written.

    `dtype` is given as in "float32", and read back as in "F32".
    """

    __slots__ = ("data_len", "data_ptr", "dtype", "shape")

    def __init__(self, *, dtype: str, shape: Sequence[int], data_ptr: int, data_len: int) -> None:
        if dtype not in FORMAT_NAMES:
            raise SafetensorError(
                f"unknown dtype {dtype!r}; it is one of {', '.join(FORMAT_NAMES)}"
            )
        self.dtype = FORMAT_NAMES[dtype]
        self.shape = list(shape)
        if self.dtype == "F4" and self.shape:
            self.shape[-1] *= 2  # The caller's shape counts pairs of elements.
        self.data_ptr = data_ptr
        self.data_len = data_len

    def __repr__(self) -> str:
        return (
            f"TensorSpec(dtype={self.dtype!r}, shape={self.shape}, data_ptr={self.data_ptr}, "
            f"data_len={self.data_len})"
        )


def _views_of(specs: Mapping[str, TensorSpec]) -> dict[str, ferry.TensorLike]:
    views: dict[str, ferry.TensorLike] = {}
    for name, spec in specs.items():
        if not hasattr(spec, "data_len"):
            raise TypeError(f"{name!r} is a {type(spec).__name__}, not a TensorSpec")
        memory = (ctypes.c_ubyte * spec.data_len).from_address(spec.data_ptr)
        try:
            views[name] = ferry.BufferView(memory).typed(spec.dtype).shaped(spec.shape)
        except ferry.Error as error:
            raise SafetensorError(f"tensor {name!r}: {error}") from error
    return views


def serialize(tensor_dict: Mapping[str, TensorSpec], metadata: Metadata = None) -> bytes:
    """Returns the bytes of a safetensors file that holds the tensors."""
    return to_bytes(_views_of(tensor_dict), metadata)


def serialize_file(
    tensor_dict: Mapping[str, TensorSpec], filename: FileName, metadata: Metadata = None
) -> None:
    """Writes the tensors to one safetensors file. No other file in the folder changes."""
    to_file(_views_of(tensor_dict), filename, metadata)
