"""How time grows with the work, and what paging costs. The peer is the library itself."""

import ctypes
import json
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import loads, native
from bench.measure import MIB, OURS, Outcome, Row, Timing, WrongBytesError, take_turns

LAYERS = 32


def _tenfold(timer: Callable[[int, int], float], size: int, turns: int) -> Outcome:
    """Compares work of `size` with a tenth of that work, done ten times."""
    return Outcome.of(
        take_turns(
            {
                OURS: lambda repeats: timer(repeats, size),
                "10 tenths": lambda repeats: timer(10 * repeats, size // 10),
            },
            turns,
        )
    )


def _work(name: bytes, size: int, turns: int) -> Outcome:
    side = native.side("ferry")
    return _tenfold(lambda repeats, part: side.time_at_scale(repeats, name, part), size, turns)


def _write_tiny_tensors(path: Path, count: int) -> None:
    header = {
        f"model.layers.{i}.weight": {"dtype": "U8", "shape": [1], "data_offsets": [i, i + 1]}
        for i in range(count)
    }
    text = json.dumps(header, sort_keys=True).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + bytes(count))


def _opening(count: int, turns: int) -> Outcome:
    with loads.scratch() as folder:
        for part in (count, count // 10):
            _write_tiny_tensors(folder / str(part), part)
        side = native.side("ferry")
        return _tenfold(
            lambda repeats, part: side.time_open(repeats, bytes(folder / str(part)), part),
            count,
            turns,
        )


def _paging(layer_size: int, turns: int) -> Outcome:
    budgets = {OURS: LAYERS // 2 * layer_size, "all resident": 0}
    timings = {name: Timing(name, []) for name in budgets}
    results, moved = set(), []
    with loads.generated(LAYERS * layer_size, [1] * LAYERS) as path:
        for _ in range(turns):
            for name, budget in budgets.items():
                result, size = ctypes.c_uint64(), ctypes.c_size_t()
                seconds = native.side("ferry").time_passes(2, bytes(path), budget, 4, result, size)
                timings[name].samples.append(seconds / 2)
                results.add(result.value)
                moved.append(size.value / layer_size)
    if len(results) > 1:
        raise WrongBytesError(OURS)
    outcome = Outcome.of(timings)
    fewest = LAYERS * (LAYERS // 2) / (LAYERS - 1)
    outcome.notes.append(
        f"A pass moved at most {max(moved):.1f} of the {LAYERS} layers. "
        f"The fewest possible in the long run is {fewest:.1f}."
    )
    return outcome


def _acquiring(turns: int) -> Outcome:
    repeats = 50_000
    counts = {OURS: 100_000, "100 groups": 100}
    timings = {name: Timing(name, []) for name in counts}
    for _ in range(turns):
        for name, groups in counts.items():
            seconds = native.side("ferry").time_acquisitions(repeats, groups)
            timings[name].samples.append(seconds / repeats)
    return Outcome.of(timings)


def rows() -> list[Row]:
    def tenfold(name: str, run: Callable[[int], Outcome]) -> Row:
        return Row("scale", name, 10 / 12, run)

    return [
        tenfold("A million operations", partial(_work, b"operations", 1_000_000)),
        tenfold("100,000 views of one buffer", partial(_work, b"views", 100_000)),
        tenfold("10,000 streams", partial(_work, b"streams", 10_000)),
        tenfold("A tensor of 5 GiB", partial(_work, b"tensor", 5120 * MIB)),
        tenfold("Open 100,000 tensors", partial(_opening, 100_000)),
        Row("scale", "Acquire one of 100,000 groups", 10 / 12, _acquiring),
        Row("scale", "Page 512 MiB through half that", 1 / 1.05, partial(_paging, 16 * MIB)),
    ]
