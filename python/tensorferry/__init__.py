"""Moves tensors between files, host memory and accelerators.

Wherever a tensor is taken, any object with DLPack or the buffer protocol will do. A call with no
`stream=` has finished when it returns. `tensorferry.torch` has what is for PyTorch alone.
"""

import warnings as _warnings

from tensorferry import _core
from tensorferry._core import *  # noqa: F403
from tensorferry._trace import trace as trace
from tensorferry._types import DeviceLike as DeviceLike
from tensorferry._types import DTypeLike as DTypeLike
from tensorferry._types import Region as Region
from tensorferry._types import Shape as Shape
from tensorferry._types import TensorLike as TensorLike


def _reopen(path: str) -> _core.Checkpoint:
    """What a pickled checkpoint calls."""
    return _core.open(path)


CudaBuffer = _core.TypedBuffer

__version__ = _core.version()

if _core.simd_warning():
    _warnings.warn(_core.simd_warning(), RuntimeWarning, stacklevel=2)
