"""Loads of a checkpoint, each in a process of its own."""

import ctypes
import mmap
import multiprocessing
import os
import random
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.torch

import tensorferry.torch
from bench import loaders, native, tensors
from bench.measure import MIB, OURS, Outcome, Timing, WrongBytesError


def _cached_share(path: Path) -> float:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapping:
        address = ctypes.c_void_p(np.frombuffer(mapping, np.uint8).ctypes.data)
        pages = ctypes.create_string_buffer(-(-len(mapping) // mmap.PAGESIZE))
        if ctypes.CDLL(None, use_errno=True).mincore(address, ctypes.c_size_t(len(mapping)), pages):
            raise OSError(ctypes.get_errno(), "mincore failed", str(path))
    return float((np.frombuffer(pages, np.uint8) & 1).mean())


def bring_into_cache(path: Path) -> None:
    for _ in range(3):
        if _cached_share(path) == 1:
            return
        with path.open("rb") as file:
            while file.read(16 * MIB):
                pass
    raise MemoryError(f"{path} does not stay in the page cache")


def drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if _cached_share(path) > 0.01:
        raise OSError(f"{path} does not leave the page cache")


def _in_new_process(loader: loaders.Loader, path: Path) -> loaders.Load:
    # The process is forked from a server that has imported the peers and done nothing else.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([loaders.__name__])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(loader, path).result()


def _compete(
    contenders: Mapping[str, loaders.Loader],
    prepare: Callable[[Path], None],
    state: str,
    path: Path,
    turns: int,
) -> Outcome:
    # The first load is the one that the others' checksums must match.
    expected = _in_new_process(loaders.PEERS["safetensors pread"], path).checksums
    loads: dict[str, list[loaders.Load]] = {name: [] for name in contenders}
    for turn in range(turns):
        # A peer that took twice as long as the best in the first turns sits out the rest.
        best = {name: min(run.seconds for run in runs) for name, runs in loads.items() if turn > 1}
        bound = 2 * min((time for name, time in best.items() if name != OURS), default=0)
        # A fixed order could fall in step with the hypervisor's timer.
        for name, loader in random.Random(turn).sample([*contenders.items()], len(contenders)):
            if name != OURS and best.get(name, 0) > bound:
                continue
            # A hypervisor takes back memory that has lain free, and is slow to return it.
            _in_new_process(loaders.touch_memory, path)
            prepare(path)
            loads[name].append(_in_new_process(loader, path))
            if loader is not loaders.raw_direct and loads[name][-1].checksums != expected:
                raise WrongBytesError(name)

    timings = {name: Timing(name, [run.seconds for run in runs]) for name, runs in loads.items()}
    outcome = Outcome.of(timings)
    peaks = {name: max(run.peak_bytes for run in runs) / MIB for name, runs in loads.items()}
    figures = (
        f"{name} {timing.seconds * 1e3:.0f} ms and {peaks[name]:,.0f} MiB"
        for name, timing in timings.items()
    )
    size = path.stat().st_size / MIB
    outcome.notes.append(
        f"Time and peak memory for {size:,.0f} MiB, {state}: {'; '.join(figures)}."
    )
    return outcome


def compete_cached(
    contenders: Mapping[str, loaders.Loader], state: str, path: Path, turns: int
) -> Outcome:
    return _compete(contenders, bring_into_cache, state, path, turns)


def load_file(
    path: Path, turns: int, ours: loaders.Loader | None = None, state: str = "cached"
) -> Outcome:
    contenders = {OURS: ours or partial(loaders.ferry, "auto"), **loaders.PEERS}
    return compete_cached(contenders, state, path, turns)


def load_mapped(path: Path, turns: int) -> Outcome:
    # These variables force huge pages on the peers, and take effect only as a process starts.
    forced = {"THP_MEM_ALLOC_ENABLE": "1", "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    with (
        mock.patch.dict(os.environ, forced),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        ours = partial(loaders.ferry, "mapped")
        return process.submit(load_file, path, turns, ours, "mapped").result()


def load_uncached(path: Path, turns: int) -> Outcome:
    ours = partial(loaders.ferry, "auto")
    contenders: dict[str, loaders.Loader] = {OURS: ours, "raw direct": loaders.raw_direct}
    return _compete(contenders | loaders.PEERS, drop_from_cache, "not cached", path, turns)


def load_zero_copy(cached: bool, path: Path, turns: int) -> Outcome:
    contenders: dict[str, loaders.Loader] = {
        OURS: partial(loaders.touching_pages, loaders.ferry_zero_copy),
        "safetensors": partial(loaders.touching_pages, safetensors.torch.load_file),
    }
    prepare = bring_into_cache if cached else drop_from_cache
    state = "zero-copy" if cached else "zero-copy and not cached"
    return _compete(contenders, prepare, state, path, turns)


def layer_sizes(total: int, count: int) -> list[int]:
    """Splits `total` into `count` sizes that vary as those of a model's layers do."""
    weights = [(1, 4, 16)[i % 3] for i in range(count)]
    return [total * weight // sum(weights) for weight in weights]


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder under build/, because the system's may be in memory."""
    with tempfile.TemporaryDirectory(dir=native.build_folder()) as folder:
        yield Path(folder)


@contextmanager
def generated(size: int, weights: Sequence[int]) -> Iterator[Path]:
    """A checkpoint whose tensors share `size` bytes by those weights."""
    elements = [size // 2 * weight // sum(weights) for weight in weights]
    parts = tensors.random([sum(elements)], "bf16").split(elements)
    with scratch() as folder:
        path = folder / "model.safetensors"
        # Clones would leave a large hole in the heap, which would serve the peers of later rows.
        tensorferry.torch.save_file({f"layers.{i}": part for i, part in enumerate(parts)}, path)
        del parts
        yield path


def load_generated(
    size: int, count: int, load: Callable[[Path, int], Outcome], turns: int
) -> Outcome:
    with generated(size, layer_sizes(size, count)) as path:
        return load(path, turns)
