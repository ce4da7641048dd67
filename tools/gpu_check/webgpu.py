"""Prints the benchmark's WebGPU rows, which check their own bytes."""

from bench.measure import Result
from bench.webgpu import SIZE, rows

from .measure import speed
from .report import table_head, table_row

_TURNS = 3

if __name__ == "__main__":
    print(*table_head("Work", "GB/s", "Ratio for target"), sep="\n")
    for row in rows():
        result = Result(row, outcome := row.run(_TURNS))
        speeds = f"{speed(SIZE, outcome.ours)}, {speed(SIZE, outcome.peer)}"
        ratio = f"{outcome.ratio:.2f} for {result.target:g}, {result.verdict}"
        print(table_row(row.name, speeds, ratio))
