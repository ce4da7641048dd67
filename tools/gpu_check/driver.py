"""NVIDIA's driver, called with no code of the library's."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any

_OUT_POINTER = POINTER(c_void_p)
_INT = POINTER(c_int)
_SIZES = POINTER(c_size_t)
_BATCH = (_SIZES, _SIZES, _SIZES, c_size_t, POINTER(c_uint), _SIZES, c_size_t)

# Without these, ctypes would cut each size and address down to a C `int`, in silence.
_PARAMETERS: dict[str, tuple[Any, ...]] = {
    "cuCtxSetCurrent": (c_void_p,),
    "cuDeviceGetAttribute": (_INT, c_int, c_int),
    "cuDeviceGetName": (c_char_p, c_int, c_int),
    "cuDevicePrimaryCtxGetState": (c_int, POINTER(c_uint), _INT),
    "cuDevicePrimaryCtxRetain": (_OUT_POINTER, c_int),
    "cuDeviceTotalMem_v2": (_SIZES, c_int),
    "cuDriverGetVersion": (_INT,),
    "cuInit": (c_uint,),
    "cuMemAlloc_v2": (_OUT_POINTER, c_size_t),
    "cuMemFreeHost": (c_void_p,),
    "cuMemFree_v2": (c_void_p,),
    "cuMemHostAlloc": (_OUT_POINTER, c_size_t, c_uint),
    "cuMemcpyAsync": (c_void_p, c_void_p, c_size_t, c_void_p),
    "cuMemcpyBatchAsync": (*_BATCH, _SIZES, c_void_p),
    "cuMemcpyBatchAsync_v2": (*_BATCH, c_void_p),
    "cuStreamCreate": (_OUT_POINTER, c_uint),
    "cuStreamSynchronize": (c_void_p,),
}
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


class DriverError(Exception):
    pass


def version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


class Driver:
    """Opens the first GPU without making a context. Raises `OSError` if there is no driver."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.version = self.get(c_int, "cuDriverGetVersion")
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), 0)
        self.name = name.value.decode()
        self.is_simulated = self.name.startswith("Simulated")

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._library, name)
        function.argtypes = _PARAMETERS[name]
        if result := function(*arguments):
            raise DriverError(f"{name} failed with CUDA error {result}")

    def get(self, kind: Any, name: str, *arguments: Any) -> int:
        """Calls a function that gives its answer through its first parameter."""
        answer = kind()
        self.call(name, byref(answer), *arguments)
        return int(answer.value)

    def capability(self) -> tuple[int, ...]:
        parts = _CAPABILITY_MAJOR, _CAPABILITY_MINOR
        return tuple(self.get(c_int, "cuDeviceGetAttribute", part, 0) for part in parts)

    def has_context(self) -> bool:
        active = c_int()
        self.call("cuDevicePrimaryCtxGetState", 0, byref(c_uint()), byref(active))
        return bool(active)
