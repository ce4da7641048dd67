"""Moves tensors between files, host memory and accelerators.

Wherever a tensor is taken, any object with DLPack or the buffer protocol will do. A call with no
`stream=` has finished when it returns. `tensorferry.torch` has what is for PyTorch alone.
"""

import importlib as _importlib
import warnings as _warnings
from types import ModuleType as _ModuleType

from tensorferry import _core
from tensorferry._core import *  # noqa: F403
from tensorferry._patch import patch as patch
from tensorferry._patch import unpatch as unpatch
from tensorferry._trace import trace as trace
from tensorferry._types import DeviceLike as DeviceLike
from tensorferry._types import DTypeLike as DTypeLike
from tensorferry._types import Region as Region
from tensorferry._types import Shape as Shape
from tensorferry._types import TensorLike as TensorLike


def _reopen(path: str | bytes) -> _core.Checkpoint:
    """Opens a checkpoint again when it is unpickled."""
    return _core.open(path)


def __getattr__(name: str) -> _ModuleType:
    """Imports `tensorferry.safetensors` on first use, so that a plain import reaches it."""
    if name != "safetensors":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _importlib.import_module("tensorferry.safetensors")


CudaBuffer = _core.TypedBuffer

__version__ = _core.version()

if _core.simd_warning():
    _warnings.warn(_core.simd_warning(), RuntimeWarning, stacklevel=2)
