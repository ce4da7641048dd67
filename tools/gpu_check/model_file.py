"""A checkpoint to load, and what the page cache and the disk do with it."""

import contextlib
import ctypes
import fcntl
import json
import mmap
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_TENSORS = 256
_READERS = 64
_READ_SIZE = 8 << 20


def noise(size: int, seed: int) -> bytearray:
    """Random bytes that repeat with an odd period, so that no two blocks are alike."""
    tile = bytearray(random.Random(seed).randbytes(min(size, 2**20) + 1))
    tile *= size // len(tile) + 1
    del tile[size:]
    return tile


class ModelFile:
    """A safetensors file with `size` bytes of tensors, written without the library."""

    def __init__(self, path: Path, size: int) -> None:
        self.path = path
        self.names = [str(i) for i in range(_TENSORS)]
        self.tensor_size = each = size // _TENSORS
        entries = {
            name: {"dtype": "U8", "shape": [each], "data_offsets": [i * each, (i + 1) * each]}
            for i, name in enumerate(self.names)
        }
        header = json.dumps(entries).encode()
        header += b" " * (-len(header) % 8)
        with path.open("wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            self._data_start = file.tell()
            file.writelines(map(self.contents, self.names))
            file.flush()
            os.fsync(file)  # Or else the writing would go on behind the loads.
            self._size = file.tell()

    def contents(self, name: str) -> bytearray:
        return noise(self.tensor_size, seed=int(name))

    def evict(self) -> None:
        with self.path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def cached_share(self) -> float:
        """The share of the file in the page cache. On a file system in memory it is always 1."""
        mincore = ctypes.CDLL(None, use_errno=True).mincore
        mincore.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p
        pages = ctypes.create_string_buffer(-(-self._size // mmap.PAGESIZE))
        with self.path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            if mincore(ctypes.addressof(ctypes.c_char.from_buffer(mapped)), self._size, pages):
                raise OSError(ctypes.get_errno(), "mincore failed")
        return sum(page & 1 for page in pages.raw) / len(pages)

    def allocate_buffer(self) -> memoryview:
        """Aligned memory that is large enough for `read_into`."""
        return memoryview(mmap.mmap(-1, self._size + _READ_SIZE, flags=mmap.MAP_PRIVATE))

    def read_into(self, memory: memoryview) -> None:
        """As fast as the disk goes: many reads in flight, past the cache where that is allowed."""
        with self.path.open("rb") as file, ThreadPoolExecutor(_READERS) as threads:
            with contextlib.suppress(OSError):
                fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)

            def read(start: int) -> int:
                return os.preadv(file.fileno(), [memory[start : start + _READ_SIZE]], start)

            list(threads.map(read, range(0, self._size, _READ_SIZE)))

    def is_in(self, memory: memoryview) -> bool:
        starts = range(self._data_start, self._size, self.tensor_size)
        return all(
            self.contents(name) == memory[start : start + self.tensor_size]
            for name, start in zip(self.names, starts, strict=True)
        )
