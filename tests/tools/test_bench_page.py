"""The performance page is made from its figures, and a run replaces only the rows it measured."""

import sys
from dataclasses import replace

from harness import TOP

sys.path.append(str(TOP))

from bench import figures, page, table
from bench.figures import Figure, Setup
from bench.measure import Outcome, Timing

OLD = Setup("2026-01-01", "an old machine", "PyTorch 1", 7)
NEW = Setup("2026-02-02", "a new machine", "PyTorch 2", 3)


def figure(group, work, setup=OLD, seconds=1.0):
    outcome = Outcome(Timing("ferry", [seconds] * 2), Timing("PyTorch", [2.0] * 2))
    return Figure(group, work, setup, table.outcome_cells(outcome))


def test_the_page_shows_the_stored_figures():
    expected = page.results(figures.read(page.DOCS / "performance.json"))
    text = (page.DOCS / "performance.md").read_text("utf-8")
    assert f"<!-- results -->\n{expected}<!-- /results -->" in text, "run: python -m bench.page"


def test_figures_are_read_back_as_they_were_written(tmp_path):
    written = [figure("memory", "a", NEW), replace(figure("memory", "b"), notes=["±"])]
    figures.write(tmp_path / "figures.json", written)
    assert figures.read(tmp_path / "figures.json") == written


def test_a_run_replaces_its_own_rows_and_keeps_the_others():
    kept, elsewhere = figure("memory", "kept"), figure("remote", "its server is missing")
    stored = [figure("memory", "again"), figure("memory", "deleted"), kept, elsewhere]
    again, added = figure("memory", "again", NEW, 0.5), figure("memory", "added", NEW)
    names = {"memory": ["again", "never measured", "kept", "added"]}
    assert figures.merge(stored, [added, again], names) == [again, kept, added, elsewhere]


def test_the_page_says_on_what_each_row_was_measured():
    current = [figure("memory", "a", NEW, 0.5), figure("memory", "b"), figure("memory", "c")]
    lines = page.results(current).splitlines()
    assert "1. 2026-01-01, on an old machine, with PyTorch 1. Medians of 7 turns." in lines
    assert "2. 2026-02-02, on a new machine, with PyTorch 2. Medians of 3 turns." in lines
    assert f"| a<sup>2</sup> | 500 ms ±0% | 2.00 s ±0% PyTorch | 4.00{table.TIMES} |  |" in lines
    assert f"| b | 1.00 s ±0% | 2.00 s ±0% PyTorch | 2.00{table.TIMES} |  |" in lines


def test_a_line_for_many_sizes_has_their_mean_their_worst_and_all_their_setups():
    sizes = [figure("sweep", "Copy 64 B", OLD, 4), figure("sweep", "Copy 1 GiB", NEW, 0.25)]
    ratios = f"2.00{table.TIMES}, at worst 0.50{table.TIMES}"
    line = f"| Copy 64 B to 1 GiB<sup>1,2</sup> | Slower in 1 of 2 cases | PyTorch | {ratios} |  |"
    assert line in page.results(sizes).splitlines()
