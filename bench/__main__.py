"""Times the library beside PyTorch, NumPy, safetensors and MLX, and prints a table."""

import argparse
import datetime
import itertools
import platform
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

import torch

from bench import chart, figures, loads, native, page, routing, rows, table
from bench.figures import Figure, Setup
from bench.measure import Result, Row, WrongBytesError
from bench.series import Series, SeriesResult, all_series

_PEER_PACKAGES = {"PyTorch": "torch", "NumPy": "numpy", "safetensors": "safetensors", "MLX": "mlx"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--rows",
        metavar="REGEX",
        help="only rows whose name or group (such as memory, files, series or routing) matches",
    )
    choice.add_argument(
        "--load", metavar="FILE", type=Path, help="only the load of this safetensors file"
    )
    parser.add_argument(
        "--update-docs",
        action="store_true",
        help="replace the figures of the measured rows in docs/, and keep the others",
    )
    parser.add_argument(
        "--turns", type=int, default=7, help="samples of each contender (default 7)"
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=random.randrange(1_000_000),
        help="of the series' shapes and sizes (default: a new one, which is printed)",
    )
    parser.add_argument("--cases", action="store_true", help="print each case of a series too")
    return parser


@dataclass(frozen=True)
class _Work:
    """The three kinds of thing that can be measured."""

    rows: list[Row]
    series: list[Series]
    traces: list[routing.Trace]

    def names(self) -> dict[str, list[str]]:
        """The names of each group's rows."""
        names = defaultdict(list)
        for row in self.rows:
            names[row.group].append(row.name)
        names["series"] = [series.name for series in self.series]
        names["routing"] = [trace.name for trace in self.traces]
        return names


def _choose(everything: _Work, options: argparse.Namespace) -> _Work:
    """Raises `ValueError` or `re.error` for options that make no sense."""
    if options.turns < 2:
        raise ValueError("a spread needs at least 2 turns")
    if options.load:
        if options.update_docs:
            raise ValueError("--update-docs does not go with --load")
        if not options.load.is_file():
            raise ValueError(f"{options.load} is not a file")
        load = partial(loads.load_file, options.load)
        return _Work([Row("file", f"Load {options.load.name}, cached", 1, load)], [], [])
    pattern = re.compile(options.rows or "", re.IGNORECASE)

    def is_wanted(name: str, group: str) -> bool:
        return bool(pattern.search(name) or pattern.fullmatch(group))

    chosen = _Work(
        [row for row in everything.rows if is_wanted(row.name, row.group)],
        [series for series in everything.series if is_wanted(series.name, "series")],
        [trace for trace in everything.traces if is_wanted(trace.name, "routing")],
    )
    if not chosen.rows and not chosen.series and not chosen.traces:
        raise ValueError(f"no row matches {options.rows!r}")
    return chosen


def _measure_rows(group: Sequence[Row], setup: Setup) -> Iterator[Figure]:
    printed = table.Table(group[0].group, [row.name for row in group])
    notes = []
    for row in group:
        try:
            outcome = row.run(setup.turns)
        except WrongBytesError as error:
            raise SystemExit(f"bench: {row.name}: {error}") from error
        cells = table.outcome_cells(outcome)
        printed.add(row.name, cells | table.target_cells(Result(row, outcome)))
        notes += outcome.notes
        yield Figure(row.group, row.name, setup, cells, outcome.notes)
    for note in notes:
        print(f"\n{note}")


def _measure_series(
    chosen: Sequence[Series], setup: Setup, options: argparse.Namespace
) -> Iterator[Figure]:
    printed = table.Table("series", [series.name for series in chosen])
    for series in chosen:
        if not series.is_available:
            print(f"skipped: {series.name}, which takes micromamba to install")
            continue
        ratios = []
        for name, outcome in series.run(options.seed, setup.turns):
            ratios.append(outcome.ratio)
            if options.cases:
                print(table.case_line(name, outcome), flush=True)
        cells = table.series_cells(SeriesResult(series, ratios), options.seed)
        printed.add(series.name, cells)
        yield Figure("series", series.name, setup, cells)


def _measure_routing(traces: Sequence[routing.Trace], setup: Setup) -> Iterator[Figure]:
    printed = table.Table("routing", [trace.name for trace in traces])
    for trace in traces:
        cells = table.routing_cells(routing.fetched_bytes(trace))
        printed.add(trace.name, cells)
        yield Figure("routing", trace.name, setup, cells)


def _current_setup(turns: int) -> Setup:
    machine = native.side("ferry").describe_machine().decode()
    versions = (f"{name} {metadata.version(package)}" for name, package in _PEER_PACKAGES.items())
    today = datetime.date.today().isoformat()
    return Setup(today, f"{machine}, {platform.system()}", ", ".join(versions), turns)


def _update_docs(stored: Sequence[Figure], measured: Sequence[Figure], everything: _Work) -> None:
    current = figures.merge(stored, measured, everything.names())
    figures.write(page.DOCS / "performance.json", current)
    page.update(page.DOCS / "performance.md", current)
    chart.draw(current, page.DOCS / "performance.svg")
    print(f"\nThe docs have {len(measured)} new figures, and {len(current)} in all.")


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    everything = _Work(rows.all_rows(), all_series(), routing.all_traces())
    try:
        chosen = _choose(everything, options)
    except (ValueError, re.error) as error:
        parser.error(str(error))

    torch.set_num_threads(native.side("ferry").count_threads())
    setup = _current_setup(options.turns)
    print(f"{setup.machine}. {setup.peers}. Medians of {setup.turns} turns.")
    measured: list[Figure] = []
    if chosen.series:
        measured += _measure_series(chosen.series, setup, options)
    for _, group in itertools.groupby(chosen.rows, key=lambda row: row.group):
        measured += _measure_rows(list(group), setup)
    if chosen.traces:
        measured += _measure_routing(chosen.traces, setup)

    if options.update_docs:
        stored = figures.read(page.DOCS / "performance.json") if options.rows else []
        _update_docs(stored, measured, everything)
    elif not options.rows and not options.load:
        path = native.build_folder() / "performance.svg"
        chart.draw(measured, path)
        print(f"\nThe chart is in {path}")


if __name__ == "__main__":
    main()
