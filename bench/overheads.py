"""Tasks against MLX, and allocation against malloc. All sides are C++."""

import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from bench import native
from bench.measure import OURS, Outcome, Timer, WrongBytesError, take_turns


def tasks(turns: int, *, wait_for_each: bool) -> Outcome:
    def timer_for(side: str) -> Timer:
        def timer(repeats: int) -> float:
            ran = ctypes.c_int64()
            seconds: float = native.side(side).time_tasks(repeats, wait_for_each, ran)
            if ran.value != repeats:
                raise WrongBytesError(side)
            return seconds

        return timer

    return Outcome.of(take_turns({OURS: timer_for("ferry"), "MLX": timer_for("mlx")}, turns))


def _allocation(size: int, turns: int) -> Outcome:
    timers: dict[str, Timer] = {
        OURS: lambda repeats: native.side("ferry").time_allocation(repeats, size),
        "malloc": lambda repeats: native.side("machine").time_allocation(repeats, size),
    }
    return Outcome.of(take_turns(timers, turns))


def allocation(size: int, turns: int) -> Outcome:
    """Runs in a new process, or else malloc's time would depend on what earlier rows had freed."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_allocation, size, turns).result()
