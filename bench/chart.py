"""The chart that the README shows."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from bench.measure import Result
from bench.series import SeriesResult
from bench.table import HEADINGS, times

_WIN, _LOSS, _INK = "#2a78b8", "#d9662b", "#333333"
_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "ferry",
}


def _ratios(results: Sequence[Result]) -> list[float]:
    return [result.outcome.ratio for result in results]


def _colours(ratios: Sequence[float]) -> list[str]:
    return [_WIN if ratio >= 1 else _LOSS for ratio in ratios]


def _mark_ratios(axis: Axis) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}\N{MULTIPLICATION SIGN}"))


def _draw_bars(axes: Axes, results: Sequence[Result]) -> None:
    names = [result.row.name for result in results]
    ratios = _ratios(results)
    axes.barh(names, [ratio - 1 for ratio in ratios], 0.65, 1, color=_colours(ratios))
    for name, result in zip(names, results, strict=True):
        label = f"{times(result.outcome.ratio)} {result.outcome.peer.name}"
        end = (max(result.outcome.ratio, 1), name)
        axes.annotate(label, end, (6, 0), textcoords="offset points", va="center")
    axes.axvline(1, color=_INK, linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xlim(right=4 * max(ratios))
    _mark_ratios(axes.xaxis)
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _draw_points(axes: Axes, title: str, ratios: Sequence[float]) -> None:
    axes.scatter(range(len(ratios)), ratios, s=16, color=_colours(ratios))
    axes.axhline(1, color=_INK, linewidth=0.8)
    axes.set_yscale("log")
    _mark_ratios(axes.yaxis)
    axes.set_title(title)


def draw(results: Sequence[Result], series: SeriesResult, machine: str, path: Path) -> None:
    def group(name: str) -> list[Result]:
        return [result for result in results if result.row.group == name]

    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(9, 7), layout="constrained")
        figure.suptitle(f"Speed as a multiple of the best peer's ({machine})", fontweight="bold")
        grid = figure.add_gridspec(2, height_ratios=(2, 1))
        top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        sweep, random = bottom.subplots(1, 2)

        _draw_bars(top.subplots(), group("targets"))
        _draw_points(sweep, HEADINGS["sweep"], _ratios(group("sweep")))
        sizes = [result.row.name.removeprefix("Copy ") for result in group("sweep")]
        sweep.set_xticks(range(0, len(sizes), 2), sizes[::2])
        _draw_points(random, series.series.name, sorted(series.ratios))
        random.set_xticks([])
        random.set_xlabel(f"{len(series.ratios)} cases, from worst to best")
        figure.savefig(path, metadata={"Date": None})
