"""Copies, fills and gathers, against PyTorch, NumPy and the machine's limit.

The library is called through its Python package, unless a copy asks for C++.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

import tensorferry as ferry
from bench import native, tensors
from bench.measure import OURS, Outcome, Timer, WrongBytesError, python_timer, take_turns


def _limits(dst: torch.Tensor, src: torch.Tensor | None, read: int) -> dict[str, Timer]:
    """The same number of bytes read and written in order, by each method of machine_side.cpp."""
    threads = native.side("ferry").count_threads()
    traffic = (threads, dst.data_ptr(), dst.nbytes, None if src is None else src.data_ptr(), read)

    def timer(method: int) -> Timer:
        return lambda repeats: float(native.side("machine").time_traffic(repeats, method, *traffic))

    limits = {"vector stores": timer(1), "streaming stores": timer(2), "prefetching": timer(3)}
    if read in (0, dst.nbytes):
        limits["libc"] = timer(0)
    return limits


def check_results(dst: torch.Tensor, timers: dict[str, Timer]) -> None:
    """Raises unless all contenders write the same bytes over different ones."""
    result = tensors.raw_bytes(dst)
    timers["PyTorch"](1)
    expected = result.clone()
    for name, timer in timers.items():
        torch.bitwise_not(expected, out=result)
        timer(1)
        if not torch.equal(result, expected):
            raise WrongBytesError(name)


def _compete(
    dst: torch.Tensor, timers: dict[str, Timer], limits: dict[str, Timer], turns: int
) -> Outcome:
    check_results(dst, timers)
    return Outcome.of(take_turns(timers | limits, turns), frozenset(limits))


def copy_timers(dst: torch.Tensor, src: torch.Tensor) -> dict[str, Timer]:
    """Every contender that has the dtypes, called from Python."""
    timers = {
        OURS: python_timer("copy(dst, src)", copy=ferry.copy, dst=dst, src=src),
        "PyTorch": python_timer("copy(src)", copy=dst.copy_, src=src),
    }
    if arrays := tensors.for_numpy(dst, src):
        timers["NumPy"] = python_timer("dst[...] = src", dst=arrays[0], src=arrays[1])
    return timers


@dataclass(frozen=True)
class Copy:
    """A dense source of `shape`, permuted by `axes`, into a dense destination."""

    shape: Sequence[int]
    src_dtype: str
    dst_dtype: str
    axes: Sequence[int] = (0,)
    from_cpp: bool = False

    def __str__(self) -> str:
        return f"{self.src_dtype}{list(self.shape)} to {self.dst_dtype}, axes {list(self.axes)}"

    def tensors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """A new destination and source."""
        src = tensors.random(self.shape, self.src_dtype).permute(*self.axes)
        return tensors.empty(src.shape, self.dst_dtype), src

    def __call__(self, turns: int) -> Outcome:
        dst, src = self.tensors()
        timers = copy_timers(dst, src)
        if self.from_cpp:
            views = (tensors.for_ferry(dst), tensors.for_ferry(src))
            timers[OURS] = lambda repeats: native.side("ferry").time_copy(repeats, *views)
        return _compete(dst, timers, _limits(dst, src, src.nbytes), turns)


def fill(size: int, turns: int) -> Outcome:
    value = 1.5
    dst = tensors.empty([size // 4], "f32")
    timers: dict[str, Timer] = {
        OURS: python_timer("fill(dst, value)", fill=ferry.fill, dst=dst, value=value),
        "PyTorch": python_timer("fill(value)", fill=dst.fill_, value=value),
        "NumPy": python_timer("fill(value)", fill=dst.numpy().fill, value=value),
    }
    return _compete(dst, timers, _limits(dst, None, 0), turns)


def gather(rows: int, row_size: int, turns: int) -> Outcome:
    """Picks a random quarter of a table's rows."""
    src = tensors.random([4 * rows, row_size // 4], "f32")
    dst = tensors.empty([rows, row_size // 4], "f32")
    indices = torch.randperm(len(src), generator=torch.Generator().manual_seed(0))[:rows]
    timers: dict[str, Timer] = {
        OURS: python_timer(
            "gather(dst, src, indices)", gather=ferry.gather, dst=dst, src=src, indices=indices
        ),
        "PyTorch": python_timer(
            "select(src, 0, indices, out=dst)",
            select=torch.index_select,
            src=src,
            indices=indices,
            dst=dst,
        ),
        # In its default mode, NumPy gathers into a temporary array first.
        "NumPy": python_timer(
            "take(src, indices, 0, dst, 'clip')",
            take=np.take,
            src=src.numpy(),
            indices=indices.numpy(),
            dst=dst.numpy(),
        ),
    }
    return _compete(dst, timers, _limits(dst, src, dst.nbytes), turns)
