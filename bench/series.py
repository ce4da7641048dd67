"""Many copies from Python, summed up in one line. Each series runs in a process of its own."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.measure import Outcome, Timing


def _python_of(build: str) -> str | None:
    """The interpreter that has that build of PyTorch, if `bench/run` could install it."""
    if build == "PyPI":
        return sys.executable
    python = Path(os.environ["FERRY_BUILD_DIR"]) / "conda/bin/python"
    return str(python) if python.exists() else None


@dataclass(frozen=True)
class Series:
    title: str
    cases: str  # A key of `cases.BY_NAME`.
    build: str  # Where PyTorch comes from: "PyPI" or "conda-forge".
    pause: float  # The seconds between PyTorch's last operator and the copy.
    peers: tuple[str, ...] = ("PyTorch", "NumPy")
    simd: str | None = None

    @property
    def name(self) -> str:
        when = f"{self.pause * 1000:.0f} ms after" if self.pause else "straight after"
        return f"{self.title}, {when} {self.build}'s PyTorch"

    @property
    def is_available(self) -> bool:
        return _python_of(self.build) is not None

    def run(self, seed: int, turns: int) -> Iterator[tuple[str, Outcome]]:
        """The name and outcome of each case, as it is measured."""
        options = [f"--seed={seed}", f"--turns={turns}", f"--pause={self.pause}"]
        command = [str(_python_of(self.build)), "-P", "-m", "bench.after_pytorch", self.cases]
        command += [*options, "--peers", *self.peers]
        environment = os.environ | ({"FERRY_SIMD": self.simd} if self.simd else {})
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
            for case in map(json.loads, child.stdout or ()):
                ours, peer = (Timing(*timing) for timing in case["timings"])
                yield case["name"], Outcome(ours, peer)
        if child.returncode != 0:
            raise SystemExit(f"bench: {self.name}: its process ended with {child.returncode}")


@dataclass(frozen=True)
class SeriesResult:
    series: Series
    ratios: list[float]

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.ratios)


def all_series() -> list[Series]:
    builds = ("PyPI", "conda-forge")
    return [
        *(
            Series("Random copies", "random", build, pause)
            for build in builds
            for pause in (0, 0.03)
        ),
        *(Series("Plain copies", "plain", build, 0) for build in builds),
        Series("Saturating casts", "saturating", "PyPI", 0, ("PyTorch",)),
        Series("Portable kernels beside NumPy", "random", "PyPI", 0.03, ("NumPy",), "portable"),
    ]
