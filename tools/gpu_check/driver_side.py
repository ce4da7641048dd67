"""The raw calls that the library is measured against. They also check every side's bytes."""

import os
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_uint, c_void_p

from .driver import Driver
from .side import Block, Kind, Side, Start

_NON_BLOCKING = 1
_PORTABLE_AND_MAPPED = 3
_SOURCE_IN_STREAM_ORDER = 1


class DriverSide(Side):
    name = "driver"

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        driver.call("cuCtxSetCurrent", driver.get(c_void_p, "cuDevicePrimaryCtxRetain", 0))
        self._streams = [driver.get(c_void_p, "cuStreamCreate", _NON_BLOCKING) for _ in range(2)]

    def allocate(self, kind: Kind, size: int) -> Block:
        if kind is Kind.PAGEABLE:
            return Block.of(bytearray(size))
        if kind is Kind.DEVICE:
            address = self._driver.get(c_void_p, "cuMemAlloc_v2", size)
        else:
            address = self._driver.get(c_void_p, "cuMemHostAlloc", size, _PORTABLE_AND_MAPPED)
        free = "cuMemFree_v2" if kind is Kind.DEVICE else "cuMemFreeHost"
        return Block(address, size).freed_by(lambda: self._driver.call(free, address))

    def copy(self, dst: Block, src: Block, stream: int) -> None:
        self._driver.call(
            "cuMemcpyAsync", dst.address, src.address, dst.size, self._streams[stream]
        )

    def wait(self) -> None:
        for stream in self._streams:
            self._driver.call("cuStreamSynchronize", stream)

    def gatherer(self, dst: Block, src: Block, indices: Sequence[int]) -> Start | None:
        # FERRY_CUDA_BATCH=0 is for drivers on which the batched copy crashes, so obey it here too.
        if self._driver.version < 12080 or os.getenv("FERRY_CUDA_BATCH") == "0":
            return None
        count = len(indices)
        size = dst.size // count
        column = c_size_t * count
        arguments = (
            column(*range(dst.address, dst.address + dst.size, size)),
            column(*(src.address + index * size for index in indices)),
            column(*[size] * count),
            count,
            (c_uint * 6)(_SOURCE_IN_STREAM_ORDER),  # A CUmemcpyAttributes.
            byref(c_size_t(0)),
            1,
        )
        call, stream = self._driver.call, self._streams[0]
        if self._driver.version >= 13000:
            return lambda: call("cuMemcpyBatchAsync_v2", *arguments, stream)
        return lambda: call("cuMemcpyBatchAsync", *arguments, byref(c_size_t()), stream)

    def write(self, block: Block, data: bytearray) -> None:
        self._copy_now(block, Block.of(data))

    def read(self, block: Block) -> bytearray:
        data = bytearray(block.size)
        self._copy_now(Block.of(data), block)
        return data

    def _copy_now(self, dst: Block, src: Block) -> None:
        self.copy(dst, src, 0)
        self.wait()
