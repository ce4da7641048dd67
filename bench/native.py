"""The libraries that are built from native/, with their signatures."""

import ctypes
import os
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int64, c_size_t, c_uint8, c_void_p
from functools import cache
from pathlib import Path
from typing import Any


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("size", c_size_t),
        ("dtype", c_char_p),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    )


Visitor = ctypes.CFUNCTYPE(None, c_char_p, c_void_p, c_size_t)

_TENSOR = POINTER(Tensor)
_UINT64 = POINTER(ctypes.c_uint64)
# The result, and then the parameters.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "count_threads": (c_size_t,),
    "describe_machine": (c_char_p,),
    "describe_webgpu": (c_char_p,),
    "time_acquisitions": (c_double, c_int64, c_size_t),
    "time_allocation": (c_double, c_int64, c_size_t),
    "time_at_scale": (c_double, c_int64, c_char_p, c_size_t),
    "time_copy": (c_double, c_int64, _TENSOR, _TENSOR),
    "time_load": (c_double, c_char_p, c_char_p),
    "time_open": (c_double, c_int64, c_char_p, c_size_t),
    "time_passes": (c_double, c_int64, c_char_p, c_size_t, c_int64, _UINT64, POINTER(c_size_t)),
    "time_tasks": (c_double, c_int64, c_bool, POINTER(c_int64)),
    "time_traffic": (c_double, c_int64, c_uint8, c_size_t, c_void_p, c_size_t, c_void_p, c_size_t),
    "time_webgpu": (c_double, c_int64, c_uint8, c_void_p, c_size_t, c_size_t),
    "visit_loaded": (None, Visitor),
}


def build_folder() -> Path:
    return Path(os.environ["FERRY_BUILD_DIR"]) / "bench"


@cache
def side(name: str) -> ctypes.CDLL:
    """Loads "ferry", "machine", "mlx" or "webgpu"."""
    library = ctypes.CDLL(str(build_folder() / f"bench_{name}.so"))
    for symbol, (result, *parameters) in _SIGNATURES.items():
        if function := getattr(library, symbol, None):
            function.restype = result
            function.argtypes = parameters
    return library
