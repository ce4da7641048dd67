"""Times contenders in turns, and compares their medians with a row's target."""

import math
import operator
import statistics
import time
import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
OURS = "ferry"
SHARE_OF_LIMIT = 0.9  # No target asks for more than this share of the machine's top speed.
MOST_NOISE = 0.25  # However wide the spreads, less than 0.8 of a target misses it.

# Does the work a given number of times, and returns the seconds that took.
Timer = Callable[[int], float]


class WrongBytesError(Exception):
    def __init__(self, contender: str) -> None:
        super().__init__(f"{contender} gave the wrong result")


@dataclass(frozen=True)
class Timing:
    name: str
    samples: list[float]

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """Half the range of the middle half of the samples, as a share of the median."""
        low, _, high = statistics.quantiles(self.samples, n=4, method="inclusive")
        return (high - low) / 2 / self.seconds


@dataclass(frozen=True)
class Outcome:
    ours: Timing
    peer: Timing
    limit: Timing | None = None
    notes: list[str] = field(default_factory=list)

    @staticmethod
    def of(timings: Mapping[str, Timing], limits: frozenset[str] = frozenset()) -> "Outcome":
        """Picks the fastest peer, and the fastest of the contenders that `limits` names."""
        ranked = sorted(timings.values(), key=lambda timing: timing.seconds)
        peers = (timing for timing in ranked if timing.name not in {OURS, *limits})
        fastest_limit = next((timing for timing in ranked if timing.name in limits), None)
        return Outcome(timings[OURS], next(peers), fastest_limit)

    @property
    def ratio(self) -> float:
        return self.peer.seconds / self.ours.seconds


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    target: float  # The ratio to the best peer that the row aims for.
    run: Callable[[int], Outcome]  # Takes the number of turns.


@dataclass(frozen=True)
class Result:
    row: Row
    outcome: Outcome

    @property
    def target(self) -> float:
        """The row's target, lowered to what the machine's limit allows, but never below 1."""
        if self.outcome.limit is None:
            return self.row.target
        reachable = SHARE_OF_LIMIT * self.outcome.peer.seconds / self.outcome.limit.seconds
        return max(1.0, min(self.row.target, reachable))

    @property
    def verdict(self) -> str:
        if self.outcome.ratio >= self.target:
            return "met"
        noise = min(self.outcome.ours.spread + self.outcome.peer.spread, MOST_NOISE)
        return "within noise" if self.outcome.ratio * (1 + noise) >= self.target else "missed"


@cache
def _interpreter_seconds() -> float:
    """What Python itself takes for one call of a built-in function that does nothing."""
    repeats = 100_000
    timer = timeit.Timer(
        "call(a, b)", "call, a, b = arguments", globals={"arguments": (operator.is_, 1, 2)}
    )
    return min(timer.repeat(5, repeats)) / repeats


def python_timer(statement: str, **names: object) -> Timer:
    """Times a call, less the interpreter's share, which a side called from C++ does not pay."""
    bind_locally = "; ".join(f"{name} = names['{name}']" for name in names)
    timer = timeit.Timer(statement, bind_locally, globals={"names": names})
    return lambda repeats: timer.timeit(repeats) - repeats * _interpreter_seconds()


def _repeats_for(timer: Timer) -> int:
    """How many calls make a sample long enough that the clock's own cost does not matter."""
    least_seconds = 0.004
    repeats = 1
    while (seconds := timer(repeats)) < least_seconds / 2:
        repeats *= 4
    return math.ceil(repeats * least_seconds / seconds)


def _settle(timer: Timer, repeats: int) -> None:
    # The previous contender's threads spin for a while, and would take a core from this one.
    time.sleep(0.01)
    timer(max(1, repeats // 2))  # The first touch after a pause is slow.


def take_turns(
    timers: Mapping[str, Timer], turns: int, before_each: Callable[[], None] | None = None
) -> dict[str, Timing]:
    """Each sample follows `before_each` at once, or else a pause and an untimed run."""
    repeats = {name: _repeats_for(timer) for name, timer in timers.items()}
    timings = {name: Timing(name, []) for name in timers}
    for _ in range(turns):
        for name, timer in timers.items():
            if before_each:
                before_each()
            else:
                _settle(timer, repeats[name])
            timings[name].samples.append(timer(repeats[name]) / repeats[name])
    return timings
