"""DLPack through ctypes: a producer of any tensor at all, and a reader of capsules."""

import ctypes as c

CPU, CUDA, METAL = 1, 2, 8
READ_ONLY, IS_COPIED, IS_PADDED = 1, 2, 4
F6E2M3, F6E3M2, F4 = 15, 16, 17


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Legacy(c.Structure):
    _fields_ = (("tensor", Tensor), ("context", c.c_void_p), ("deleter", Deleter))


class Versioned(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", Tensor),
    )


_new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)
_pointer_in = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


def contents(capsule):
    """Returns the contents of a versioned capsule. The caller keeps the capsule."""
    return Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned"))


class Producer:
    """Lends a vector of f32, or whatever `fields` make of it. A legacy one has no version."""

    def __init__(self, address, length, *, version=(1, 0), flags=0, device=CPU, **fields):
        self.deletions, self.streams = 0, []
        self._deleter = Deleter(lambda _: setattr(self, "deletions", self.deletions + 1))
        self._tensor = Tensor(address, (device, 0), 1, 2, 32, 1, (c.c_int64 * 1)(length))
        for name, value in fields.items():
            setattr(self._tensor, name, value)
        self._managed = (
            Versioned(version, None, self._deleter, flags, self._tensor)
            if version
            else Legacy(self._tensor, None, self._deleter)
        )
        self._name = b"dltensor_versioned" if version else b"dltensor"

    def __dlpack_device__(self):
        return tuple(self._tensor.device)

    def __dlpack__(self, stream=None, **newer):
        if newer and isinstance(self._managed, Legacy):
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        return _new_capsule(c.addressof(self._managed), self._name, None)
