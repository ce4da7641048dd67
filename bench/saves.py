"""Saves of a checkpoint from Python: how long the caller is held, and until it is on the disk."""

import mmap
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

import tensorferry as ferry
from bench import loads, tensors
from bench.measure import OURS, Outcome, Timing, WrongBytesError

State = dict[str, torch.Tensor]
# Starts a save into an empty folder, and returns what waits for the rest of it.
Saver = Callable[[State, Path], Callable[[], object]]

RAW = "raw direct"
COPY = "a copy in memory"


def _nothing() -> None:
    pass


def _ours(state: State, folder: Path) -> Callable[[], object]:
    ferry.save(folder, state)
    return _nothing


def _ours_in_background(state: State, folder: Path) -> Callable[[], object]:
    pending = ferry.save_async(folder, state)
    pending.captured.synchronize()
    return pending.completion.synchronize


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file)


def _safetensors(state: State, folder: Path) -> Callable[[], object]:
    safetensors.torch.save_file(state, folder / "model.safetensors")
    return lambda: _flush(folder / "model.safetensors")


def _safetensors_flushed(state: State, folder: Path) -> Callable[[], object]:
    _safetensors(state, folder)()
    return _nothing


def _distributed_checkpoint(state: State, folder: Path) -> Callable[[], object]:
    import torch.distributed.checkpoint as dcp

    warnings.filterwarnings("ignore", "torch.distributed is")
    future: Any = dcp.state_dict_saver.async_save(state, checkpoint_id=folder, no_dist=True)
    wait: Callable[[], object] = future.result
    return wait


def _raw_writer(size: int) -> Saver:
    """Writes `size` bytes from aligned memory on eight threads, into a file of its final size."""
    piece = 4 << 20
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    torch.frombuffer(memory, dtype=torch.int64).random_()
    view = memoryview(memory)

    def write(state: State, folder: Path) -> Callable[[], object]:
        file = os.open(folder / "raw", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        os.posix_fallocate(file, 0, size)
        with ThreadPoolExecutor(8) as threads:
            starts = range(0, size, piece)
            written = sum(
                threads.map(lambda at: os.pwrite(file, view[at : at + piece], at), starts)
            )
        os.fsync(file)
        os.close(file)
        if written != size:
            raise OSError(f"wrote {written} of {size} bytes")
        return _nothing

    return write


def _check(state: State, folder: Path) -> None:
    with safetensors.safe_open(folder / "model.safetensors", "pt") as saved:
        for name, tensor in state.items():
            if not torch.equal(
                tensors.raw_bytes(saved.get_tensor(name)), tensors.raw_bytes(tensor)
            ):
                raise WrongBytesError(OURS)


def _compete(savers: dict[str, Saver], size: int, count: int, turns: int) -> Outcome:
    """The first turn is checked and not counted: a training run saves again and again."""
    elements = loads.layer_sizes(size // 2, count)
    state = {f"layers.{i}": tensors.random([each], "bf16") for i, each in enumerate(elements)}
    timings = {name: Timing(name, []) for name in savers}
    for turn in range(1 + turns):
        for name, saver in savers.items():
            with loads.scratch() as folder:
                os.sync()
                time.sleep(2)  # A throttled disk allows a burst after a rest, so each gets one.
                start = time.perf_counter()
                finish = saver(state, folder)
                seconds = time.perf_counter() - start
                finish()
                if turn > 0:
                    timings[name].samples.append(seconds)
                elif name == OURS:
                    _check(state, folder)
    ferry.trim("cpu")
    outcome = Outcome.of(timings, frozenset([RAW, COPY]))
    times = "; ".join(f"{name} {timing.seconds * 1e3:.0f} ms" for name, timing in timings.items())
    outcome.notes.append(f"Saving {size >> 20:,} MiB: {times}.")
    return outcome


def _memory_copier() -> Saver:
    """Copies into memory that it has used before, which is the least that a snapshot must do."""
    copies: State = {}

    def copy(state: State, folder: Path) -> Callable[[], object]:
        for name, tensor in state.items():
            if name not in copies:
                copies[name] = torch.empty_like(tensor)
            copies[name].copy_(tensor)
        return _nothing

    return copy


def until_free(size: int, count: int, turns: int) -> Outcome:
    savers: dict[str, Saver] = {
        OURS: _ours_in_background,
        "save_file": _safetensors,
        "DCP async_save": _distributed_checkpoint,
        COPY: _memory_copier(),
    }
    return _compete(savers, size, count, turns)


def until_flushed(size: int, count: int, turns: int) -> Outcome:
    savers: dict[str, Saver] = {OURS: _ours, "save_file and fsync": _safetensors_flushed}
    if hasattr(os, "O_DIRECT"):
        savers[RAW] = _raw_writer(size)
    return _compete(savers, size, count, turns)
