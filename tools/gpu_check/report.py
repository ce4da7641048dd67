"""The report, in Markdown. Each line is written as it comes, so a run that is cut off keeps it."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NoReturn, TextIO

SKIPPED_STATUS = 77  # As in Automake and CTest.
MOST_LINES = 400  # The report quotes at most this much of one step's output.


class Verdict(StrEnum):
    PASSED = auto()
    FAILED = auto()
    SKIPPED = auto()


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.verdict}: {self.detail}" if self.detail else self.verdict


def skip(reason: str) -> NoReturn:
    """Ends the process of a step that cannot run on this machine."""
    print(reason)
    sys.exit(SKIPPED_STATUS)


def table_row(*cells: object) -> str:
    return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"


def table_head(*titles: str) -> list[str]:
    return [table_row(*titles), table_row(*["---"] * len(titles))]


class Report:
    def __init__(self, *files: TextIO) -> None:
        self._files = files
        self._block = ""  # The kind of the last line.
        self._lines_left = MOST_LINES

    def heading(self, text: str, level: int = 2) -> None:
        self._lines_left = MOST_LINES
        self.paragraph(f"{'#' * level} {text}")

    def paragraph(self, text: str) -> None:
        self._write("paragraph", text)

    def output(self, lines: Iterable[str]) -> None:
        """Quotes a program's lines, apart from those of a table."""
        for line in lines:
            self._lines_left -= 1
            if line.startswith("| "):
                self._write("table", line)
            elif self._lines_left >= 0:
                self._write("code", f"    {line}" if self._lines_left else "    (and more)")

    def _write(self, block: str, line: str) -> None:
        starts_block = self._block and (block != self._block or block == "paragraph")
        self._block = block
        for file in self._files:
            print(f"\n{line}" if starts_block else line, file=file, flush=True)
