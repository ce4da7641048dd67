"""The chart that the README and the performance page show."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from bench.figures import Figure
from bench.table import TIMES

_GROUPS = ("memory", "files", "overheads")
_WIN, _LOSS, _INK = "#2a78b8", "#d9662b", "#333333"
_STYLE = {
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "ferry",  # The same figures then give the same file.
}


def _draw_bars(axes: Axes, bars: Sequence[Figure]) -> None:
    names = [bar.work for bar in bars]
    colours = [_WIN if bar.ratio >= 1 else _LOSS for bar in bars]
    axes.barh(names, [bar.ratio - 1 for bar in bars], height=0.65, left=1, color=colours)
    for bar in bars:
        label = f"{bar.cells['Ratio']} {bar.cells['Best peer']}"
        end = (max(bar.ratio, 1), bar.work)
        axes.annotate(label, end, (6, 0), textcoords="offset points", va="center")
    axes.axvline(1, color=_INK, linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xlim(right=4 * max(bar.ratio for bar in bars))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}{TIMES}"))
    axes.margins(y=0.01)
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)


def draw(current: Sequence[Figure], path: Path) -> None:
    bars = [figure for figure in current if figure.group in _GROUPS]
    machines = "; ".join(dict.fromkeys(bar.setup.machine for bar in bars))
    with matplotlib.rc_context(_STYLE):
        chart = matplotlib.figure.Figure(figsize=(9, 0.7 + 0.22 * len(bars)), layout="constrained")
        chart.suptitle(f"Speed as a multiple of the best peer's ({machines})", fontweight="bold")
        _draw_bars(chart.subplots(), bars)
        chart.savefig(path, metadata={"Date": None})
