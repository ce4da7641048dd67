"""Tests and measures the library on the first GPU, and writes one report."""

import argparse
import os
import platform
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from .bundle import Bundle
from .process import Process
from .report import SKIPPED_STATUS, Outcome, Report, Verdict, table_head, table_row
from .steps import Step, all_steps, module
from .suite import Suite

NO_GPU_STATUS = 3
_PROBE_SECONDS = 30
_USUAL_SECONDS = 540  # Of a whole run. The steps' own limits are chosen for this.


class Check:
    """Runs steps until `deadline`, on the monotonic clock. Each step has its own limit too, which
    grows in proportion if the run has more time than usual.
    """

    def __init__(
        self, report: Report, probe_environment: Mapping[str, str], deadline: float
    ) -> None:
        self._report = report
        self._probe_environment = probe_environment
        self._deadline = deadline
        self._stretch = max((deadline - time.monotonic()) / _USUAL_SECONDS, 1)
        self._probed: dict[str, Outcome] = {}

    def run(self, steps: Sequence[Step]) -> bool:
        """Returns whether no step failed."""
        summary = table_head("Step", "Seconds", "Outcome")
        passed = True
        for step in steps:
            started = time.monotonic()
            self._report.heading(step.title)
            outcome = self._outcome_of(step)
            self._report.paragraph(f"`{step.name}` {outcome}")
            summary.append(table_row(step.name, f"{time.monotonic() - started:.0f}", outcome))
            passed &= outcome.verdict is not Verdict.FAILED
        self._report.heading("Summary")
        self._report.output(summary)
        return passed

    def probe(self, name: str) -> Outcome:
        """Runs a probe at most once. A probe that fails does not stop the steps that need it."""
        if name not in self._probed:
            command = module("probes", name)
            self._probed[name] = self._run_and_report(
                command, self._probe_environment, self._after(_PROBE_SECONDS)
            )
        return self._probed[name]

    def _outcome_of(self, step: Step) -> Outcome:
        if time.monotonic() >= self._deadline:
            return Outcome(Verdict.FAILED, "no time was left")
        if not Path(step.command[0]).exists():
            return Outcome(Verdict.SKIPPED, "the check was built without it")
        for outcome in map(self.probe, step.needs):
            if outcome.verdict is Verdict.SKIPPED:
                return outcome

        deadline = self._after(step.seconds)
        if not step.is_suite:
            return self._run_and_report(step.command, step.environment, deadline)

        def start(tests: str) -> Process:
            return Process([*step.command, tests], step.environment, deadline)

        return Suite(start, deadline, self._report).run()

    def _run_and_report(
        self, command: Sequence[str | Path], environment: Mapping[str, str], deadline: float
    ) -> Outcome:
        line = ""
        with Process(command, environment, deadline) as process:
            for line in process:
                self._report.output([line])
            if process.status == SKIPPED_STATUS:
                return Outcome(Verdict.SKIPPED, line)
            return Outcome(Verdict.FAILED if process.problem else Verdict.PASSED, process.problem)

    def _after(self, seconds: float) -> float:
        return min(self._deadline, time.monotonic() + self._stretch * seconds)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help="as the summary names them")
    option = parser.add_argument
    option("--report", type=Path, default=Path("gpu-check.md"), help="default: %(default)s")
    option(
        "--seconds",
        type=float,
        default=_USUAL_SECONDS,
        help="for the whole run; above the default of %(default)s, each step gets longer too",
    )
    option("--size", type=int, metavar="MIB", help="of a measured copy; default: 512")
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump of pinned memory would take minutes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So the running step is ended too.

    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as folder:
        bundle = Bundle(Path(sys.argv[0]), Path(folder))
        known = {step.name: step for step in all_steps(bundle, options.size)}
        if not known.keys() >= set(options.steps):
            parser.error(f"the steps are {', '.join(known)}")
        steps = [known[name] for name in options.steps or known]

        with options.report.open("w", encoding="utf-8") as file:
            report = Report(sys.stdout, file)
            report.heading("GPU check", level=1)
            python = platform.python_version()
            report.paragraph(f"{platform.platform()}, {os.cpu_count()} cores, Python {python}.")
            check = Check(report, bundle.webgpu_environment(), deadline)
            needs_cuda = any("driver" in step.needs for step in steps)
            if needs_cuda and check.probe("driver").verdict is Verdict.SKIPPED:
                sys.exit(NO_GPU_STATUS)
            sys.exit(0 if check.run(steps) else 1)
