"""Runs a program that reports as GoogleTest does, and goes on past a test that crashes or hangs."""

import re
import time
from collections import Counter, deque
from collections.abc import Callable

from .process import Process
from .report import Outcome, Report, Verdict

SILENCE_SECONDS = 45  # A test that prints nothing for this long has hung.

_MARK = re.compile(r"\[ *(RUN|OK|SKIPPED|FAILED) *\] ([^\s,]+)")
_LINES_KEPT = 50  # The report quotes this many of a failing test's last lines.


class Suite:
    """A failure ends the process, since an error in a kernel would fail every later test in it.

    A new process then runs the remaining tests. `start` makes a process from a filter.
    """

    def __init__(self, start: Callable[[str], Process], deadline: float, report: Report) -> None:
        self._start = start
        self._deadline = deadline
        self._report = report
        self._verdicts: dict[str, Verdict] = {}
        self._reasons_to_skip: Counter[str] = Counter()
        self._problem = ""  # A failure that belongs to no single test.

    def run(self) -> Outcome:
        while self._run_until_a_test_fails():
            if time.monotonic() >= self._deadline:
                self._problem = "no time was left for the rest"
                break
        self._report.output(f"{count} {why}" for why, count in self._reasons_to_skip.items())

        counts = Counter(self._verdicts.values())
        details = [f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict]]
        if self._problem:
            return Outcome(Verdict.FAILED, ", ".join([*details, self._problem]))
        if counts[Verdict.FAILED] or counts[Verdict.PASSED]:
            verdict = Verdict.FAILED if counts[Verdict.FAILED] else Verdict.PASSED
            return Outcome(verdict, ", ".join(details))
        if counts[Verdict.SKIPPED]:
            return Outcome(Verdict.SKIPPED, "no test could run")
        return Outcome(Verdict.FAILED, "it has no tests")

    def _run_until_a_test_fails(self) -> bool:
        """Returns whether a test failed."""
        test = ""
        output: deque[str] = deque(maxlen=_LINES_KEPT)
        with self._start("--gtest_filter=-" + ":".join(self._verdicts)) as process:
            for line in process:
                match _MARK.findall(line):
                    case [("RUN", test)]:
                        process.silence_limit = SILENCE_SECONDS
                    case [("FAILED", _)] if test:
                        self._fail(test, "failed", output)
                        return True
                    case [("SKIPPED", _)] if test:
                        self._reasons_to_skip[next(filter(None, reversed(output)), "skipped")] += 1
                        self._verdicts[test], test = Verdict.SKIPPED, ""
                    case [("OK", _)] if test:
                        self._verdicts[test], test = Verdict.PASSED, ""
                    case _:
                        output.append(line)
                        continue
                output.clear()

            if test:
                self._fail(test, process.problem or "ended the process", output)
            elif process.problem:
                self._problem = f"the process {process.problem}"
                self._report.output(output)
        return bool(test)

    def _fail(self, test: str, how: str, output: deque[str]) -> None:
        self._verdicts[test] = Verdict.FAILED
        self._report.paragraph(f"`{test}` {how}.")
        self._report.output(output)
