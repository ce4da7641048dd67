"""The current figures, in docs/performance.json. The page and the chart are made from them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.table import HEADINGS, TIMES, Cells


@dataclass(frozen=True)
class Setup:
    """When and on what a figure was measured."""

    date: str
    machine: str
    peers: str
    turns: int


@dataclass(frozen=True)
class Figure:
    group: str
    work: str
    setup: Setup
    cells: Cells
    notes: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return float(self.cells["Ratio"].removesuffix(TIMES))


def setups_of(figures: Sequence[Figure]) -> list[Setup]:
    """Each of them once. That of the most figures is first."""
    setups = [figure.setup for figure in figures]
    return sorted(dict.fromkeys(setups), key=setups.count, reverse=True)


def read(path: Path) -> list[Figure]:
    stored = json.loads(path.read_text("utf-8"))
    setups = [Setup(**setup) for setup in stored["setups"]]
    return [Figure(**each | {"setup": setups[each["setup"]]}) for each in stored["figures"]]


def write(path: Path, figures: Sequence[Figure]) -> None:
    """Each figure takes one line, so that a diff shows which were measured again."""
    setups = setups_of(figures)
    lists = {
        "setups": [asdict(setup) for setup in setups],
        "figures": [asdict(each) | {"setup": setups.index(each.setup)} for each in figures],
    }
    members = []
    for name, items in lists.items():
        lines = ",\n".join(f"    {json.dumps(item, ensure_ascii=False)}" for item in items)
        members.append(f'  "{name}": [\n{lines}\n  ]')
    path.write_text("{\n" + ",\n".join(members) + "\n}\n", "utf-8")


def merge(
    stored: Sequence[Figure], measured: Sequence[Figure], names: Mapping[str, Sequence[str]]
) -> list[Figure]:
    """The stored figures, with the measured ones in their place.

    `names` lists each group's rows in order. A group that was measured loses the figures of rows
    that it no longer has. Other groups stay as they are, since this machine may lack their peers.
    """
    latest = {(figure.group, figure.work): figure for figure in [*stored, *measured]}
    merged = []
    for group in HEADINGS:
        if any(figure.group == group for figure in measured):
            merged += [latest[group, name] for name in names[group] if (group, name) in latest]
        else:
            merged += [figure for figure in stored if figure.group == group]
    return merged
