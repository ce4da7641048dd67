"""Costs that must not grow with the number of tensors or streams."""

import time
import timeit
from collections.abc import Callable
from pathlib import Path

import pytest

import tensorferry as ferry

Lookup = Callable[[str], object]


def load_by_name(checkpoint: ferry.Checkpoint) -> Lookup:
    return lambda name: checkpoint.load("cpu", names=[name])


def view_by_name(checkpoint: ferry.Checkpoint) -> Lookup:
    pager = ferry.Pager("cpu")
    pager.add("all", checkpoint, checkpoint.names())
    return pager.acquire("all").__getitem__


@pytest.mark.parametrize("lookup_in", [load_by_name, view_by_name])
def test_one_tensor_is_found_with_no_search_of_the_others(
    tmp_path: Path, lookup_in: Callable[[ferry.Checkpoint], Lookup]
) -> None:
    def cost_among(count: int) -> float:
        byte = ferry.BufferView(b"x").typed("u8").shaped([1])
        ferry.save(tmp_path, {f"{i:05}": byte for i in range(count)}, flush=False)
        look_up, last = lookup_in(ferry.open(tmp_path)), f"{count - 1:05}"
        return min(timeit.repeat(lambda: look_up(last), timer=time.process_time, number=200))

    # This compares CPU time with CPU time, so it holds on a slow or busy machine too.
    assert cost_among(40_000) < 15 * cost_among(10)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="skipped: there is no /proc")
def test_tasks_that_do_not_block_share_a_few_threads() -> None:
    def count_threads() -> int:
        return len(list(Path("/proc/self/task").iterdir()))

    before = most = count_threads()
    events = []
    for i in range(10_000):
        events.append(ferry.Stream("cpu").submit(lambda: None))
        if i % 100 == 0:
            most = max(most, count_threads())
    for event in events:
        event.synchronize()
    # Tasks that wait for the GIL count as blocked, so some threads are added, but not the 1,024
    # that blocked tasks may have.
    assert max(most, count_threads()) - before < 400 + 3 * ferry.worker_threads()
