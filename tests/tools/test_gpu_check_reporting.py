"""What the GPU check reports of crashes, hangs, wrong bytes and speeds, which are staged here."""

import io
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import BUILD, TOP, cannot_run, use_python_package

use_python_package()
sys.path += [str(TOP), str(TOP / "tools")]

from gpu_check import measure, suite  # noqa: E402
from gpu_check.check import Check  # noqa: E402
from gpu_check.report import MOST_LINES, Report  # noqa: E402
from gpu_check.rows import Contender, Row, Target  # noqa: E402
from gpu_check.steps import Step, module  # noqa: E402

ENVIRONMENT = os.environ | {
    "PYTHONPATH": str(TOP / "tools"),
    "PYTHONFAULTHANDLER": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}


def report_of(*steps, file=None):
    """Whether they passed, and the report."""
    file = file or io.StringIO()
    passed = Check(Report(file), ENVIRONMENT, time.monotonic() + 300).run(steps)
    file.seek(0)
    return passed, file.read()


def program(name, source, seconds=60):
    return Step(name, name, seconds, [sys.executable, "-c", source], ENVIRONMENT)


@pytest.fixture
def suite_of(tmp_path):
    def make(source, seconds=120):
        path = tmp_path / "test_staged.py"
        path.write_text(f"import atexit, os, threading, pytest\n{source}")
        command = module("pytest_suite", path)
        return Step("suite", "Suite", seconds, command, ENVIRONMENT, is_suite=True)

    return make


def test_each_step_has_its_own_end():
    passed, report = report_of(
        program("crash", "import os; print('| a | row |'); os.kill(os.getpid(), 11)"),
        program("hang", "import threading; threading.Event().wait()", seconds=0.5),
        program("flood", "while True: print('noise')", seconds=0.1),
        Step("absent", "Absent", 1, ["/no/such/program"], ENVIRONMENT),
        program("last", "print('still here')"),
    )
    assert not passed
    assert "\n\n| a | row |\n\n" in report
    assert "`crash` failed: crashed (Segmentation fault)" in report
    assert "`hang` failed: ran out of time" in report
    assert "`flood` failed: ran out of time" in report
    assert "`absent` skipped: the check was built without it" in report
    assert "    still here\n\n`last` passed" in report


def test_long_output_is_cut_but_tables_are_not():
    _, report = report_of(program("long", "print('noise\\n' * 1000 + '| a | row |')"))
    assert report.count("    noise\n") == MOST_LINES - 1
    assert "    (and more)\n\n| a | row |" in report


def test_a_line_is_in_the_file_while_its_step_still_runs(tmp_path):
    path = tmp_path / "report.md"
    source = f"print('early')\nwhile 'early' not in open({str(path)!r}).read(): pass"
    with path.open("w+") as file:
        passed, _ = report_of(program("reader", source), file=file)
    assert passed


def test_what_a_step_has_started_ends_with_it():
    source = """
import subprocess, sys
sleeper = [sys.executable, "-c", "import signal; signal.pause()"]
print("child", subprocess.Popen(sleeper, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT).pid)
"""
    _, report = report_of(program("parent", source))
    command_line = Path("/proc", report.partition("child ")[2].split()[0], "cmdline")
    deadline = time.monotonic() + 60
    # That of a process which has ended is empty, until it is reaped.
    while subprocess.run(["grep", "-qs", ".", command_line], check=False).returncode == 0:
        assert time.monotonic() < deadline


def test_a_suite_goes_on_after_a_failure_a_crash_and_a_hang(suite_of, monkeypatch):
    monkeypatch.setattr(suite, "SILENCE_SECONDS", 3)
    passed, report = report_of(
        suite_of("""
def test_first(): print("unseen")
def test_wrong(): os.environ["SPOILED"] = "yes"; assert 1 + 1 == 3
def test_unspoiled(): assert "SPOILED" not in os.environ
def test_crash(): os.abort()
@pytest.mark.parametrize("case", ["a-b", "c"])
def test_unable(case): pytest.skip("skipped: it needs a second GPU")
def test_hang(): threading.Event().wait()
def test_exit(): os._exit(0)
""")
    )
    assert not passed
    assert "`suite` failed: 2 passed, 4 failed, 2 skipped\n" in report
    assert "`test_wrong` failed." in report
    assert "assert (1 + 1) == 3" in report
    assert "`test_crash` crashed (Aborted)." in report
    assert "in test_hang" in report.partition("`test_hang` hung for 3 s.")[2]
    assert "`test_exit` ended the process." in report
    assert "    2 skipped: it needs a second GPU\n" in report
    assert "unseen" not in report


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def test_unable(): pytest.skip()", "`suite` skipped: no test could run"),
        ("", "`suite` failed: it has no tests"),
        ("import absent_module", "No module named 'absent_module'"),
        (
            "def test_fine(): atexit.register(os._exit, 70)",
            "`suite` failed: 1 passed, the process exited with status 70",
        ),
    ],
)
def test_a_suite_in_which_no_test_fails_may_not_have_passed(suite_of, source, said):
    _, report = report_of(suite_of(source))
    assert said in report
    assert "`suite` passed" not in report


def test_a_failure_is_printed_ahead_of_its_mark(suite_of):
    command = [*suite_of("def test_wrong(): assert 1 == 2").command, "--gtest_filter=-"]
    printed = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True).stdout
    assert "assert 1 == 2" in printed.partition("[ FAILED ] test_wrong")[0]
    assert "[ FAILED ] test_wrong" in printed


def test_a_suite_stops_at_its_limit():
    source = "import signal; print('[ RUN      ] Slow.Test'); signal.pause()"
    step = Step("suite", "Suite", 2, [sys.executable, "-c", source], ENVIRONMENT, is_suite=True)
    _, report = report_of(step)
    assert "`Slow.Test` ran out of time." in report
    assert "`suite` failed: 1 failed, no time was left for the rest" in report


class Clock:
    """Stands in for the module `time`. Only its contenders move it."""

    def __init__(self):
        self.now = 0.0

    def perf_counter(self):
        return self.now

    def contender(self, name, *seconds, is_right=True):
        turns = iter(seconds)

        def run():
            self.now += next(turns)

        return Contender(name, run, lambda: is_right)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(measure, "time", clock := Clock())
    return clock


def last_row(capsys):
    return capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")


def test_each_ratio_is_given_against_its_target(clock, capsys):
    contenders = [
        clock.contender("ferry", 5, *[0.25] * 7),
        clock.contender("driver", 1, 0.25, 0.25, 0.5, 0.5, 0.5, 0.75, 0.75),
        clock.contender("link", *[0.0625] * 8),
        clock.contender("disk", *[0.125] * 8),
    ]
    targets = [Target(2, ["driver"]), Target(0.8, ["link", "disk"]), Target(2, ["PyTorch"])]
    assert measure.print_table([Row("Work", 2**30, targets, contenders)], withholds_times=False)
    assert last_row(capsys) == [
        "Work",
        "1024",
        "7",
        "ferry 4.29 ±0%, driver 2.15 ±25%, link 17.18 ±0%, disk 8.59 ±0%",
        "driver: 2.00 for 2, met; disk: 0.50 for 0.8, missed; PyTorch: absent",
        "exact",
    ]


def test_slow_work_takes_one_turn(clock, capsys):
    row = Row("Work", 2**34, [], [clock.contender("ferry", 16)])
    measure.print_table([row], withholds_times=False)
    assert last_row(capsys)[2:4] == ["1", "ferry 1.07"]


def test_wrong_bytes_fail_the_table_but_do_not_end_it(clock, capsys):
    rows = [
        Row(name, 1, [], [clock.contender("ferry", *[1] * 8, is_right=name == "Sound")])
        for name in ("Faulty", "Sound")
    ]
    assert not measure.print_table(rows, withholds_times=True)
    faulty, sound = capsys.readouterr().out.splitlines()[-2:]
    assert faulty.endswith("| withheld | wrong from ferry |")
    assert sound.endswith("| withheld | exact |")


def test_pytorch_takes_no_part_where_it_is_absent(monkeypatch):
    monkeypatch.setattr(measure, "find_spec", lambda name: None)
    assert measure._pytorch(driver=None) == []


def on_simulator(source):
    if not (BUILD / "cuda_sim/libcuda.so.1").exists():
        cannot_run("the simulated driver needs cuda.h 13.0 and Linux")
    variables = {
        "LD_LIBRARY_PATH": str(BUILD / "cuda_sim"),
        "PYTHONPATH": f"{TOP}:{TOP / 'tools'}:{BUILD / 'python'}",
    }
    imports = """
from gpu_check.driver import Driver
from gpu_check.driver_side import DriverSide
driver = DriverSide(Driver())
"""
    command = [sys.executable, "-c", imports + source]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def test_every_row_notices_a_library_that_moves_nothing(tmp_path):
    printed = on_simulator(f"""
from pathlib import Path
import tensorferry as ferry
from gpu_check.ferry_side import FerrySide
from gpu_check.measure import print_table
from gpu_check.rows import Rows

load = ferry.Checkpoint.load
def load_all_but_one(self, stream):
    zeros = ferry.Array.from_host(bytes(1 << 16), stream=stream)
    return load(self, stream=stream) | {{"7": zeros}}

ferry.Checkpoint.load = load_all_but_one
ferry.copy = ferry.gather = lambda *arguments: None
rows = Rows([FerrySide(), driver], driver, 1 << 20, Path({str(tmp_path)!r}))
print_table([*rows.copies(), *rows.blocks(), *rows.cached()], withholds_times=True)
""")
    assert printed.count("| wrong from ferry |") == 9


def test_sizes_and_addresses_beyond_a_c_int_reach_the_driver_whole():
    printed = on_simulator("""
from gpu_check.side import Block, Kind
size = 2**31 + 4096
block = driver.allocate(Kind.DEVICE, size)
driver.write(Block(block.address + size - 4, 4), bytearray(b"last"))
data = driver.read(block)
print(len(data) - 2**31, data[-4:].decode())
""")
    assert printed == "4096 last\n"
