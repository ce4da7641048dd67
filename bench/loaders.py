"""One load of a safetensors file, until every byte is in memory."""

import ctypes
import mmap
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import xxhash

import tensorferry
from bench import native

Checksums = dict[str, int]

_KEPT: list[object] = []  # Streamers whose memory must last until the process ends.


@dataclass(frozen=True)
class Load:
    seconds: float
    peak_bytes: int
    checksums: Checksums


def _checksum(address: int | None, size: int) -> int:
    data = memoryview((ctypes.c_char * size).from_address(address or 0))
    return int(xxhash.xxh3_64_intdigest(data))


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


class _Meter:
    """Measures from its creation until `stop`."""

    def __init__(self) -> None:
        self._bytes = _peak_bytes()
        self._start = time.perf_counter()

    def stop(self) -> Load:
        return Load(time.perf_counter() - self._start, _peak_bytes() - self._bytes, {})


def ferry(mode: str, path: Path) -> Load:
    library = native.side("ferry")
    meter = _Meter()
    library.time_load(bytes(path), mode.encode())
    load = meter.stop()

    def add_checksum(name: bytes, address: int | None, size: int) -> None:
        load.checksums[name.decode()] = _checksum(address, size)

    library.visit_loaded(native.Visitor(add_checksum))
    return load


def into_torch(read: Callable[[Path], dict[str, torch.Tensor]], path: Path) -> Load:
    meter = _Meter()
    state = read(path)
    load = meter.stop()
    load.checksums.update({name: _checksum(t.data_ptr(), t.nbytes) for name, t in state.items()})
    return load


def ferry_zero_copy(path: Path) -> dict[str, torch.Tensor]:
    arrays = tensorferry.open(path).load("cpu", read="zero-copy")
    return {name: torch.from_dlpack(array.into_buffer()) for name, array in arrays.items()}


def touching_pages(read: Callable[[Path], dict[str, torch.Tensor]], path: Path) -> Load:
    """For tensors that are mapped: the load lasts until every page of each has been read."""

    def read_and_touch(file: Path) -> dict[str, torch.Tensor]:
        state = read(file)
        for tensor in state.values():
            tensor.view(-1).view(torch.uint8).numpy()[:: mmap.PAGESIZE].max(initial=0)
        return state

    return into_torch(read_and_touch, path)


def _safetensors(backend: str, path: Path) -> dict[str, torch.Tensor]:
    state: dict[str, torch.Tensor] = safetensors.torch.load_file(path, backend=backend)
    return {name: tensor.clone() for name, tensor in state.items()} if backend == "mmap" else state


def _fastsafetensors(path: Path) -> dict[str, torch.Tensor]:
    with fastsafetensors.fastsafe_open([str(path)], device="cpu", nogds=True) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def runai(path: Path | str) -> dict[str, torch.Tensor]:
    # The tensors are views of one buffer, which holds the whole file if there is no memory limit.
    os.environ["RUNAI_STREAMER_MEMORY_LIMIT"] = "-1"
    streamer = runai_model_streamer.SafetensorsStreamer().__enter__()
    _KEPT.append(streamer)
    streamer.stream_file(str(path))
    return dict(streamer.get_tensors())


def touch_memory(path: Path) -> Load:
    """Touches and frees as much memory as a load of the file will need."""
    meter = _Meter()
    memory = mmap.mmap(-1, path.stat().st_size, flags=mmap.MAP_PRIVATE)
    if sys.platform == "linux":
        memory.madvise(mmap.MADV_HUGEPAGE)
    torch.frombuffer(memory, dtype=torch.uint8)[:: mmap.PAGESIZE] = 1
    return meter.stop()


def raw_direct(path: Path) -> Load:
    """The file's bytes as they are, straight into huge pages. It makes no tensors."""
    piece, size = 4 << 20, path.stat().st_size
    meter = _Meter()
    memory = mmap.mmap(-1, size + piece, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    view = memoryview(memory)
    file = os.open(path, os.O_RDONLY | os.O_DIRECT)
    with ThreadPoolExecutor(8) as threads:
        starts = range(0, size, piece)
        read = sum(threads.map(lambda at: os.preadv(file, [view[at : at + piece]], at), starts))
    load = meter.stop()
    if read != size:
        raise OSError(f"{path}: read {read} of {size} bytes")
    return load


def _mlx(path: Path) -> Load:
    import mlx.core as mx  # MLX starts threads, which a forked process would not inherit.

    meter = _Meter()
    state: Any = mx.load(str(path), format="safetensors")
    mx.eval(state)
    load = meter.stop()
    for name, array in state.items():
        load.checksums[name] = xxhash.xxh3_64_intdigest(
            memoryview(array.reshape(-1).view(mx.uint8))
        )
    return load


Loader = Callable[[Path], Load]

PEERS: dict[str, Loader] = {
    "safetensors mmap": partial(into_torch, partial(_safetensors, "mmap")),
    "safetensors pread": partial(into_torch, partial(_safetensors, "pread")),
    "MLX": _mlx,
}
if sys.platform == "linux":
    import fastsafetensors
    import runai_model_streamer

    PEERS["fastsafetensors"] = partial(into_torch, _fastsafetensors)
    PEERS["Run:ai"] = partial(into_torch, runai)
