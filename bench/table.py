"""Results as Markdown, which also reads well on a terminal."""

from collections.abc import Mapping, Sequence

from bench.measure import Outcome, Result, Row, Timing
from bench.routing import PEERS, POLICIES, Trace
from bench.series import Series, SeriesResult

HEADINGS = {
    "targets": "Large transfers, loads and overheads",
    "libraries": "Under other libraries",
    "remote": "Loads from a server",
    "formats": "Quantised weights and PyTorch's files",
    "webgpu": "WebGPU",
    "scale": "Scale",
    "sweep": "Copies of every size",
    "gathers": "Gathers of every row size",
    "python": "From Python",
    "file": "The given file",
}
_COLUMNS = {"Ours": 13, "Best peer": 21, "Ratio": 6, "Limit": 8}
_TARGET_COLUMNS = {"Target": 14, "Verdict": 12}
_SERIES_COLUMNS = {
    "Cases": 5,
    "Under 1\N{MULTIPLICATION SIGN}": 8,
    "Under 0.9\N{MULTIPLICATION SIGN}": 10,
    "Worst": 6,
    "Geometric mean": 14,
}


def _figure(value: float) -> str:
    return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f}"


def times(ratio: float) -> str:
    return f"{_figure(ratio)}\N{MULTIPLICATION SIGN}"


def _duration(seconds: float) -> str:
    for unit, name in ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs")):
        if seconds >= unit:
            return f"{_figure(seconds / unit)} {name}"
    return f"{_figure(seconds / 1e-9)} ns"


def _timing(timing: Timing) -> str:
    return f"{_duration(timing.seconds)} ±{timing.spread:.0%}"


class _Grid:
    """A table that is given a line at a time, as each is measured."""

    def __init__(self, heading: str, names: Sequence[str], columns: Mapping[str, int]) -> None:
        self._heading = heading
        self._columns = {"Work": max(map(len, names)), **columns}

    def head(self) -> str:
        rule = self._join(["-" * width for width in self._columns.values()])
        return f"### {self._heading}\n\n{self._join(list(self._columns))}\n{rule}"

    def _join(self, cells: Sequence[str]) -> str:
        widths = self._columns.values()
        padded = (cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        return f"| {' | '.join(padded)} |"


class Table(_Grid):
    """One group of rows. Targets are for those who tune the library, so the docs have none."""

    def __init__(self, rows: Sequence[Row], shows_targets: bool) -> None:
        columns = _COLUMNS | (_TARGET_COLUMNS if shows_targets else {})
        super().__init__(HEADINGS[rows[0].group], [row.name for row in rows], columns)
        self._shows_targets = shows_targets

    def line(self, result: Result) -> str:
        outcome = result.outcome
        peer = f"{_timing(outcome.peer)} {outcome.peer.name}"
        limit = _duration(outcome.limit.seconds) if outcome.limit else ""
        cells = [result.row.name, _timing(outcome.ours), peer, times(outcome.ratio), limit]
        if self._shows_targets:
            own = "" if result.target == result.row.target else f" of {result.row.target:.3g}"
            cells += [times(result.target) + own, result.verdict]
        return self._join(cells)


class SeriesTable(_Grid):
    def __init__(self, series: Sequence[Series]) -> None:
        super().__init__("Beside PyTorch", [each.name for each in series], _SERIES_COLUMNS)

    def line(self, result: SeriesResult) -> str:
        ratios = result.ratios
        counts = [len(ratios), sum(ratio < 1 for ratio in ratios), sum(r < 0.9 for r in ratios)]
        cells = [*map(str, counts), times(min(ratios)), times(result.mean)]
        return self._join([result.series.name, *cells])


class RoutingTable(_Grid):
    def __init__(self, traces: Sequence[Trace]) -> None:
        names = [*map(str.capitalize, POLICIES), *PEERS]
        columns = {name: max(len(name), 6) for name in names}
        heading = "Bytes that a pager fetches, as a share of LRU's"
        super().__init__(heading, [trace.name for trace in traces], columns)

    def line(self, trace: Trace, fetched: Mapping[str, int]) -> str:
        return self._join([trace.name, *(f"{n / fetched['LRU']:.1%}" for n in fetched.values())])


def case_line(name: str, outcome: Outcome) -> str:
    """One case of a series, for the terminal."""
    peer = f"{_timing(outcome.peer)} {outcome.peer.name}"
    return f"  {times(outcome.ratio):>6} {_timing(outcome.ours):>14} {peer:>22}  {name}"
