"""Prints a table of speeds. Its arguments are a method of `Rows`, and perhaps a size in MiB."""

import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path

from bench.measure import OURS, Timing

from .driver import Driver
from .driver_side import DriverSide
from .ferry_side import FerrySide
from .report import table_head, table_row
from .rows import Row, Rows, Target
from .side import Side

MOST_TURNS = 7
ROW_SECONDS = 20  # A row starts no turn that is likely to take its timed work past this.

_WITH_PYTORCH = "copies", "cached", "uncached"


def take_turns(row: Row) -> tuple[dict[str, Timing], list[str]]:
    """Returns the times, and the contenders that gave wrong bytes.

    The bytes are checked in the first turn, whose times count only if there is no other turn.
    """
    seconds: dict[str, list[float]] = {contender.name: [] for contender in row.contenders}
    wrong = []
    for turn in range(1 + MOST_TURNS):
        for contender in row.contenders:
            row.before_each()
            started = time.perf_counter()
            contender.run()
            seconds[contender.name].append(time.perf_counter() - started)
            if turn == 0 and not contender.is_right():
                wrong.append(contender.name)
            contender.reset()
        if sum(sum(samples) + samples[-1] for samples in seconds.values()) > ROW_SECONDS:
            break
    return {name: Timing(name, samples[1:] or samples) for name, samples in seconds.items()}, wrong


def speed(size: int, timing: Timing) -> str:
    spread = f" ±{timing.spread:.0%}" if len(timing.samples) > 1 else ""
    return f"{timing.name} {size / timing.seconds / 1e9:.2f}{spread}"


def verdict(target: Target, timings: Mapping[str, Timing]) -> str:
    if absent := [peer for peer in target.peers if peer not in timings]:
        return f"{absent[0]}: absent"
    peer = max((timings[name] for name in target.peers), key=lambda timing: timing.seconds)
    ratio = peer.seconds / timings[OURS].seconds
    word = "met" if ratio >= target.ratio else "missed"
    return f"{peer.name}: {ratio:.2f} for {target.ratio:g}, {word}"


def print_table(rows: Iterable[Row], withholds_times: bool) -> bool:
    """Returns whether every byte was right."""
    print(*table_head("Work", "MiB", "Turns", "GB/s", "Ratio for target", "Bytes"), sep="\n")
    all_right = True
    for row in rows:
        timings, wrong = take_turns(row)
        speeds = ", ".join(speed(row.size, timing) for timing in timings.values())
        verdicts = "; ".join(verdict(target, timings) for target in row.targets)
        if withholds_times:
            speeds, verdicts = ", ".join(timings), "withheld"
        bytes_were = f"wrong from {', '.join(wrong)}" if wrong else "exact"
        turns = len(timings[OURS].samples)
        print(table_row(row.name, f"{row.size / 2**20:g}", turns, speeds, verdicts, bytes_were))
        all_right &= not wrong
        del row  # Frees this row's memory before the next row allocates its own.
    return all_right


def _pytorch(driver: Driver) -> list[Side]:
    if not find_spec("torch"):
        return []
    import torch

    from .torch_side import TorchSide

    device = "cpu" if driver.is_simulated else "cuda:0"  # The CUDA runtime would not start there.
    return [TorchSide(device)] if torch.get_device_module(device).is_available() else []


def main(table: str, mib: str = "") -> None:
    driver = Driver()
    raw = DriverSide(driver)
    sides = [FerrySide(), raw, *(_pytorch(driver) if table in _WITH_PYTORCH else [])]
    size = int(mib or (1 if driver.is_simulated else 512)) << 20
    with tempfile.TemporaryDirectory() as folder:
        rows = getattr(Rows(sides, raw, size, Path(folder)), table)()
        sys.exit(0 if print_table(rows, withholds_times=driver.is_simulated) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
