"""Times the library beside PyTorch, NumPy, safetensors and MLX, and prints a table."""

import argparse
import itertools
import platform
import random
import re
from functools import partial
from importlib import metadata
from pathlib import Path

import torch

from bench import chart, loads, native, routing, rows
from bench.measure import Result, Row, WrongBytesError
from bench.series import Series, SeriesResult, all_series
from bench.table import RoutingTable, SeriesTable, Table, case_line

DOCS = Path(__file__).parent.parent / "docs"
RESULTS_IN_DOCS = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- /results -->)", re.DOTALL)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--rows",
        metavar="REGEX",
        help="only rows whose name or group (such as targets, series or routing) matches",
    )
    choice.add_argument(
        "--load", metavar="FILE", type=Path, help="only the load of this safetensors file"
    )
    choice.add_argument(
        "--update-docs", action="store_true", help="put the table and the chart in docs/"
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


def _choose(options: argparse.Namespace) -> tuple[list[Row], list[Series], list[routing.Trace]]:
    """Raises `ValueError` or `re.error` for options that make no sense."""
    if options.turns < 2:
        raise ValueError("a spread needs at least 2 turns")
    if options.load:
        if not options.load.is_file():
            raise ValueError(f"{options.load} is not a file")
        load = partial(loads.load_file, options.load)
        return [Row("file", f"Load {options.load.name}, cached", 1, load)], [], []
    pattern = re.compile(options.rows or "", re.IGNORECASE)

    def is_wanted(name: str, group: str) -> bool:
        return bool(pattern.search(name) or pattern.fullmatch(group))

    chosen_rows = [row for row in rows.all_rows() if is_wanted(row.name, row.group)]
    chosen_series = [series for series in all_series() if is_wanted(series.name, "series")]
    traces = [trace for trace in routing.all_traces() if is_wanted(trace.name, "routing")]
    if not chosen_rows and not chosen_series and not traces:
        raise ValueError(f"no row matches {options.rows!r}")
    return chosen_rows, chosen_series, traces


class _Report:
    """Prints each line as it comes, and keeps it."""

    def __init__(self) -> None:
        self.text = ""
        self.results: list[Result] = []
        self.series: list[SeriesResult] = []

    def say(self, line: str) -> None:
        print(line, flush=True)
        self.text += line + "\n"

    def measure_group(self, group: list[Row], options: argparse.Namespace) -> None:
        table = Table(group, shows_targets=not options.update_docs)
        self.say(f"\n{table.head()}")
        for row in group:
            try:
                self.results.append(Result(row, row.run(options.turns)))
            except WrongBytesError as error:
                raise SystemExit(f"bench: {row.name}: {error}") from error
            self.say(table.line(self.results[-1]))
        for result in self.results[-len(group) :]:
            for note in result.outcome.notes:
                self.say(f"\n{note}")

    def measure_series(self, chosen: list[Series], options: argparse.Namespace) -> None:
        table = SeriesTable(chosen)
        self.say(f"\n{table.head()}")
        for series in chosen:
            if not series.is_available:
                print(f"skipped: {series.name}, which takes micromamba to install")
                continue
            ratios = []
            for name, outcome in series.run(options.seed, options.turns):
                ratios.append(outcome.ratio)
                if options.cases:
                    print(case_line(name, outcome), flush=True)
            self.series.append(SeriesResult(series, ratios))
            self.say(table.line(self.series[-1]))
        self.say(f"\nThe cases were drawn with `--seed {options.seed}`.")

    def measure_routing(self, traces: list[routing.Trace]) -> None:
        table = RoutingTable(traces)
        self.say(f"\n{table.head()}")
        for trace in traces:
            self.say(table.line(trace, routing.fetched_bytes(trace)))


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    try:
        chosen_rows, chosen_series, traces = _choose(options)
    except (ValueError, re.error) as error:
        parser.error(str(error))

    torch.set_num_threads(native.side("ferry").count_threads())
    machine = native.side("ferry").describe_machine().decode()
    peers = {"PyTorch": "torch", "NumPy": "numpy", "safetensors": "safetensors", "MLX": "mlx"}
    versions = ", ".join(f"{name} {metadata.version(package)}" for name, package in peers.items())
    report = _Report()
    report.say(f"{machine}, {platform.system()}. {versions}. Medians of {options.turns} turns.")
    if chosen_series:
        report.measure_series(chosen_series, options)
    for _, group in itertools.groupby(chosen_rows, key=lambda row: row.group):
        report.measure_group(list(group), options)
    if traces:
        report.measure_routing(traces)

    if options.update_docs:
        page = DOCS / "performance.md"
        page.write_text(
            RESULTS_IN_DOCS.sub(lambda _: report.text, page.read_text("utf-8")), "utf-8"
        )
    if not options.rows and not options.load:
        path = (DOCS if options.update_docs else native.build_folder()) / "performance.svg"
        chart.draw(report.results, report.series[0], machine, path)
        print(f"\nThe chart is in {path}")


if __name__ == "__main__":
    main()
