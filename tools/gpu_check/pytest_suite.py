"""Runs pytest with GoogleTest's marks and filter, for `Suite`. The filter is the last argument."""

import sys
from collections.abc import Collection
from typing import Any

import pytest


class GoogleTestMarks:
    def __init__(self, left_out: Collection[str]) -> None:
        self._left_out = left_out
        self._reports: list[Any] = []  # Of the running test: its set-up, call and tear-down.

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if item.name not in self._left_out]

    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        return "", "", ""  # Keeps pytest's own marks out of the output.

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._reports = []
        self._mark("RUN", nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if failed := [report for report in self._reports if report.failed]:
            print(failed[0].longreprtext)
            self._mark("FAILED", nodeid)
        elif skipped := [report for report in self._reports if report.skipped]:
            _file, _line, reason = skipped[0].longrepr
            print(reason.removeprefix("Skipped: "))
            self._mark("SKIPPED", nodeid)
        else:
            self._mark("OK", nodeid)

    @staticmethod
    def _mark(word: str, nodeid: str) -> None:
        print(f"[ {word} ] {nodeid.rpartition('::')[2]}", flush=True)


if __name__ == "__main__":
    *arguments, gtest_filter = sys.argv[1:]
    options = ["-qq", "--capture=no", "--tb=short", "-p", "no:cacheprovider"]
    marks = GoogleTestMarks(gtest_filter.removeprefix("--gtest_filter=-").split(":"))
    status = pytest.main([*options, *arguments], plugins=[marks])
    # When the last test fails, the run that follows has no tests left, which is no error.
    sys.exit(0 if status == pytest.ExitCode.NO_TESTS_COLLECTED else status)
