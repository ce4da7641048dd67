"""A program that may crash or hang, and whose output is read as it comes."""

import contextlib
import math
import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

# How long a stopped process gets to print where it hung, and then to exit. The wait is bounded
# because a process that is stuck in a driver may never exit.
_GRACE_SECONDS = 2


class Process:
    """Runs a command. Iterating gives the lines that it prints, until it ends or is stopped.

    The process is stopped at `deadline`, on the monotonic clock, or once it has printed nothing for
    `silence_limit` seconds. Nothing that it started outlives the `with` block.
    """

    def __init__(
        self, command: Sequence[str | Path], environment: Mapping[str, str], deadline: float
    ) -> None:
        self.silence_limit = math.inf
        self._deadline = deadline
        self._stopped_because = ""
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._child = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            process_group=0,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._signal(signal.SIGKILL)
        self._reader.join(_GRACE_SECONDS)

    def __iter__(self) -> Iterator[str]:
        try:
            yield from self._lines_until(self._deadline)
        except queue.Empty:
            silent = time.monotonic() < self._deadline
            self._stopped_because = (
                f"hung for {self.silence_limit:g} s" if silent else "ran out of time"
            )
            self._signal(signal.SIGABRT)  # Python answers with the stack of each thread.
            with contextlib.suppress(queue.Empty):
                yield from self._lines_until(time.monotonic() + _GRACE_SECONDS)

    @property
    def status(self) -> int | None:
        return self._child.returncode

    @property
    def problem(self) -> str:
        """What went wrong, if anything, once its lines have ended."""
        if self._stopped_because or not self.status:
            return self._stopped_because
        if self.status < 0:
            return f"crashed ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"

    def _lines_until(self, deadline: float) -> Iterator[str]:
        while (left := deadline - time.monotonic()) > 0:
            line = self._lines.get(timeout=min(left, self.silence_limit))
            if line is None:
                return
            yield line
        raise queue.Empty

    def _read(self) -> None:
        with self._child:
            for line in self._child.stdout or ():
                self._lines.put(line.rstrip())
        self._lines.put(None)

    def _signal(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, number)
