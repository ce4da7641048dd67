"""The library, through its Python package."""

import array
from collections.abc import Sequence

import tensorferry as ferry
from bench.measure import OURS

from .side import Block, Kind, Loader, Side, Start


class FerrySide(Side):
    name = OURS

    def __init__(self) -> None:
        self._device = ferry.Device("cuda:0")
        self._streams = [ferry.Stream(self._device), ferry.Stream(self._device)]

    def allocate(self, kind: Kind, size: int) -> Block:
        if kind is Kind.DEVICE:
            view = ferry.TypedBuffer(self._device, size, "u8").view()
        elif kind is Kind.PINNED:
            view = ferry.HostTransferBuffer([size], "u8", device=self._device).view()
        else:
            view = ferry.BufferView(memoryview(bytearray(size)))
        return Block(view.device_ptr(), size, view)

    def copy(self, dst: Block, src: Block, stream: int) -> None:
        ferry.copy(dst.handle, src.handle, self._streams[stream])

    def wait(self) -> None:
        for stream in self._streams:
            stream.synchronize()

    def trim(self) -> None:
        ferry.trim(self._device)

    def gatherer(self, dst: Block, src: Block, indices: Sequence[int]) -> Start:
        shape = len(indices), dst.size // len(indices)
        rows = dst.handle.shaped(shape), src.handle.shaped(shape)
        table = ferry.BufferView(memoryview(array.array("q", indices)))
        return lambda: ferry.gather(*rows, table, self._streams[0])

    def loaders(self) -> dict[str, Loader]:
        return {
            self.name: Loader(
                lambda path: ferry.open(path).load(stream=self._streams[0]),
                lambda value: int(value.view().device_ptr()),
            )
        }
