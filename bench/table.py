"""Results as tables for the terminal. `page.py` makes the docs' table from the same cells."""

from collections.abc import Mapping, Sequence

from bench.measure import Outcome, Result, Timing
from bench.series import SeriesResult

# The groups of rows, in the order in which the docs list them.
HEADINGS = {
    "memory": "Copies, casts and gathers",
    "sweep": "Copies of every size",
    "gathers": "Gathers of every row size",
    "files": "Loads and saves",
    "overheads": "Overheads",
    "series": "Random cases, beside PyTorch",
    "python": "From Python",
    "libraries": "Under other libraries",
    "remote": "Loads from a server",
    "formats": "Quantised weights and PyTorch's files",
    "routing": "Bytes that a pager fetches, as a share of LRU's",
    "webgpu": "WebGPU",
    "scale": "Scale, beside the library itself",
    "file": "The given file",
}
TIMES = "\N{MULTIPLICATION SIGN}"

Cells = dict[str, str]  # By the name of their column.


def _number(value: float) -> str:
    """With three significant digits, from 1 to 999."""
    return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f}"


def times(ratio: float) -> str:
    return _number(ratio) + TIMES


def _duration(seconds: float) -> str:
    for unit, name in ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs")):
        if seconds >= unit:
            return f"{_number(seconds / unit)} {name}"
    return f"{_number(seconds / 1e-9)} ns"


def _timing(timing: Timing) -> str:
    return f"{_duration(timing.seconds)} ±{timing.spread:.0%}"


def outcome_cells(outcome: Outcome) -> Cells:
    return {
        "Ours": _timing(outcome.ours),
        "Peer": _timing(outcome.peer),
        "Ratio": times(outcome.ratio),
        "Limit": _duration(outcome.limit.seconds) if outcome.limit else "",
        "Best peer": outcome.peer.name,
    }


def target_cells(result: Result) -> Cells:
    """Targets are for those who tune the library, so only the terminal shows them."""
    lowered = "" if result.target == result.row.target else f" of {result.row.target:.3g}"
    return {"Target": times(result.target) + lowered, "Verdict": result.verdict}


def series_cells(result: SeriesResult, seed: int) -> Cells:
    ratios = result.ratios
    return {
        "Cases": str(len(ratios)),
        "Slower": str(sum(ratio < 1 for ratio in ratios)),
        f"Under 0.9{TIMES}": str(sum(ratio < 0.9 for ratio in ratios)),
        "Worst": times(min(ratios)),
        "Geometric mean": times(result.mean),
        "Seed": str(seed),
        "Best peer": " or ".join(result.series.peers),
    }


def routing_cells(fetched: Mapping[str, int]) -> Cells:
    return {
        name[0].upper() + name[1:]: f"{size / fetched['LRU']:.1%}" for name, size in fetched.items()
    }


def case_line(name: str, outcome: Outcome) -> str:
    """One case of a series."""
    peer = f"{_timing(outcome.peer)} {outcome.peer.name}"
    return f"  {times(outcome.ratio):>6} {_timing(outcome.ours):>14} {peer:>22}  {name}"


class Table:
    """Prints one group's table a line at a time, as each is measured."""

    def __init__(self, group: str, names: Sequence[str]) -> None:
        print(f"\n### {HEADINGS[group]}\n", flush=True)
        self._name_width = max(map(len, names))
        self._widths: list[int] = []

    def add(self, name: str, cells: Cells) -> None:
        if not self._widths:  # The first line sets the columns, with room for longer cells.
            widths = (max(len(column), len(cell) + 3) for column, cell in cells.items())
            self._widths = [self._name_width, *widths]
            self._print(["Work", *cells])
            self._print(["-" * width for width in self._widths])
        self._print([name, *cells.values()])

    def _print(self, cells: Sequence[str]) -> None:
        padded = (cell.ljust(width) for cell, width in zip(cells, self._widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)
