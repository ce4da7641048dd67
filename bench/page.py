"""The table in docs/performance.md. `python -m bench.page` rewrites it without measuring."""

import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench import figures
from bench.figures import Figure, Setup
from bench.table import HEADINGS, times

DOCS = Path(__file__).parent.parent / "docs"
_RESULTS = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- /results -->)", re.DOTALL)
_COLUMNS = ["Work", "Ours", "Best peer", "Ratio", "Limit"]

# Some cells of the table, and the figures that they sum up.
Line = tuple[list[str], Sequence[Figure]]


def _timed(figure: Figure) -> list[str]:
    cells = figure.cells
    peer = f"{cells['Peer']} {cells['Best peer']}"
    return [figure.work, cells["Ours"], peer, cells["Ratio"], cells["Limit"]]


def _many_cases(
    work: str, count: object, slower: object, peers: str, mean: str, worst: str
) -> list[str]:
    return [work, f"Slower in {slower} of {count} cases", peers, f"{mean}, at worst {worst}", ""]


def _series(figure: Figure) -> list[str]:
    columns = ("Cases", "Slower", "Best peer", "Geometric mean", "Worst")
    return _many_cases(figure.work, *(figure.cells[column] for column in columns))


def _sweep(sizes: Sequence[Figure]) -> list[str]:
    """Rows whose names end in a size, such as "Copy 64 B", from the smallest to the largest."""
    work = f"{sizes[0].work} to {' '.join(sizes[-1].work.split()[-2:])}"
    peers = " or ".join(sorted({figure.cells["Best peer"] for figure in sizes}, reverse=True))
    ratios = [figure.ratio for figure in sizes]
    mean, slower = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
    return _many_cases(work, len(ratios), slower, peers, times(mean), times(min(ratios)))


def _routing(traces: Sequence[Figure]) -> list[str]:
    def span(column: str) -> str:
        cells = (figure.cells[column] for figure in traces)
        shares = sorted(cells, key=lambda share: float(share.removesuffix("%")))
        return f"{shares[0]} to {shares[-1]}"

    work = f"The default policy, on {len(traces)} traces of experts and layers"
    return [work, span("Auto"), f"{span('LFU')} LFU", "", span("Belady")]


def _lines(group: str, members: Sequence[Figure]) -> Iterator[Line]:
    if group in ("sweep", "gathers"):
        yield _sweep(members), members  # It goes under the heading of the large copies.
        return
    yield [f"**{HEADINGS[group]}**", "", "", "", ""], []
    if group == "routing":
        yield _routing(members), members
    else:
        for figure in members:
            yield (_series if group == "series" else _timed)(figure), [figure]


def _describe(setup: Setup) -> str:
    return f"{setup.date}, on {setup.machine}, with {setup.peers}. Medians of {setup.turns} turns."


def results(current: Sequence[Figure]) -> str:
    """The setups, the table and the notes. A row is marked unless it has only the usual setup."""
    setups = figures.setups_of(current)

    def marks(sources: Sequence[Figure]) -> str:
        numbers = sorted({setups.index(figure.setup) + 1 for figure in sources})
        return f"<sup>{','.join(map(str, numbers))}</sup>" if numbers not in ([], [1]) else ""

    if len(setups) == 1:
        text = [f"Measured on {_describe(setups[0])}"]
    else:
        text = ["The rows were measured in these runs. A row with no number is from the first.", ""]
        text += [f"{number}. {_describe(setup)}" for number, setup in enumerate(setups, 1)]

    rows = [_COLUMNS, ["---"] * len(_COLUMNS)]
    for group, members in itertools.groupby(current, key=lambda figure: figure.group):
        for (work, *cells), sources in _lines(group, list(members)):
            rows.append([work + marks(sources), *cells])
    text += ["", *(f"| {' | '.join(row)} |" for row in rows), ""]

    text += ['<details markdown="1">', "<summary>Peak memory, and the other peers</summary>", ""]
    text += [f"- **{figure.work}.** {note}" for figure in current for note in figure.notes]
    return "\n".join([*text, "", "</details>", ""])


def update(page: Path, current: Sequence[Figure]) -> None:
    page.write_text(_RESULTS.sub(lambda _: results(current), page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    update(DOCS / "performance.md", figures.read(DOCS / "performance.json"))
