"""Paging the experts of a mixture."""

import io
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorferry as ferry

EXPERTS = np.arange(8 * 16 * 16, dtype=np.float32).reshape(8, 16, 16)


@pytest.fixture
def pager_of_experts(tmp_path):
    ferry.save(tmp_path / "stacked.safetensors", {"up": EXPERTS, "down": -EXPERTS})
    checkpoint = ferry.open(tmp_path / "stacked.safetensors")

    def make(room, **options):
        pager = ferry.Pager("cpu", device_budget=room * 2 * EXPERTS[0].nbytes, **options)
        for i in range(len(EXPERTS)):
            pager.add(str(i), checkpoint, ["up", "down"], slices={"up": i, "down": i})
        return pager

    return make


@pytest.mark.parametrize("policy", [*ferry.PagerPolicy, "frequency"])
def test_only_the_chosen_experts_of_a_stacked_tensor_move(pager_of_experts, policy):
    pager = pager_of_experts(2, policy=policy)
    for chosen in [(5, 2), (2, 7)]:
        for i, lease in zip(chosen, pager.acquire_all([str(i) for i in chosen]), strict=True):
            with lease:
                assert np.array_equal(lease["up"], EXPERTS[i])
                assert np.array_equal(lease["down"], -EXPERTS[i])
    stats = pager.stats()
    assert stats.bytes_from_disk == 3 * 2 * EXPERTS[0].nbytes
    assert (stats.hits, stats.misses, stats.leased_bytes) == (1, 3, 0)
    assert stats.stream_stalls <= 2
    assert stats.stall_time == stats.room_wait_time + stats.stream_stall_time


def test_a_guess_can_be_tried_and_taken_back(pager_of_experts):
    pager = pager_of_experts(1)
    assert pager.try_acquire("0") is None
    pager.prefetch("0")
    pager.synchronize()
    with pager.try_acquire("0") as lease:
        assert np.array_equal(lease["up"], EXPERTS[0])
        pager.prefetch("1")
        assert pager.cancel_prefetch("1")
    pager.synchronize()
    assert pager.stats().prefetches == 1


def test_threads_wait_for_each_others_leases(pager_of_experts):
    pager = pager_of_experts(2, lease_timeout=float("inf"))

    def total(i):
        leases = pager.acquire_all([str(i % 8), str((i + 3) % 8)])
        return sum(np.asarray(lease["up"]).sum() for lease in leases)

    with ThreadPoolExecutor(8) as threads:
        totals = list(threads.map(total, range(80)))
    assert totals == [EXPERTS[i % 8].sum() + EXPERTS[(i + 3) % 8].sum() for i in range(80)]


def test_mistakes_are_named(pager_of_experts):
    with pytest.raises(ValueError, match="auto, sequence, frequency and recency"):
        pager_of_experts(1, policy="lfu")
    with pytest.raises(ValueError, match="lease timeout"):
        pager_of_experts(1, lease_timeout=float("nan"))
    with pytest.raises(MemoryError, match="4096 bytes"):
        pager_of_experts(1).acquire_all(["0", "1"])


def test_a_callback_gets_the_status_of_its_event(pager_of_experts):
    stream, told = ferry.Stream("cpu"), queue.SimpleQueue()
    pager_of_experts(1).acquire("0", stream).ready.on_complete(told.put)
    assert told.get(timeout=60).state == ferry.EventState.Done

    stream.submit(lambda: 1 / 0).on_complete(told.put).synchronize()
    assert isinstance(told.get_nowait().error, ferry.TaskFailedError)
    with pytest.raises(ferry.TaskFailedError, match="KeyError"):
        ferry.Event().on_complete(lambda status: {}[status.state]).synchronize()


def test_a_needed_read_does_not_wait_for_a_prefetch_that_was_cancelled():
    class Stalling(io.BytesIO):
        def read(self, size):
            if size > 50_000:
                begun.set()
                assert resume.wait(60)
            return super().read(size)

    begun, resume = threading.Event(), threading.Event()
    small = ferry.open(memoryview(ferry.serialize({name: np.ones(8, "u1") for name in "ab"})))
    large = ferry.open(Stalling(ferry.serialize({"x": np.ones(100_000, "u1")})))
    pager = ferry.Pager("cpu", device_budget=100_008, policy="recency")
    pager.add("large", large, ["x"])
    for name in "ab":
        pager.add(name, small, [name])
    pager.prefetch("large")
    assert begun.wait(60)
    pager.acquire("a").release()
    pager.cancel_prefetch("large")
    with pager.acquire("b"):
        assert pager.stats().in_flight_bytes >= 100_000
    resume.set()


@pytest.mark.parametrize("host_budget", [0, 1024])
def test_parts_are_joined_end_to_end(tmp_path, host_budget):
    grid = np.arange(12, dtype=np.float32).reshape(4, 3)
    ferry.save(tmp_path, {"a": grid, "b": -grid.astype(np.float16), "count": np.arange(3)})
    checkpoint, pager = ferry.open(tmp_path), ferry.Pager("cpu", host_budget=host_budget)
    for last in (0, 3):
        pager.add_joined(
            f"{last}", checkpoint, [("a", slice(1, 3)), ("b", ferry.Slice(0, last))], dtype="f32"
        )
        joined = np.from_dlpack(pager.acquire(f"{last}").view())
        assert joined.tolist() == [*grid[1:3].flat, *(-grid[last:]).flat]
    with pytest.raises(ValueError, match='"count" cannot follow "a": it is i64, not f32'):
        pager.add_joined("mixed", checkpoint, [("a", ()), ("count", ())])
    with pytest.raises(ValueError, match="no parts"):
        pager.add_joined("none", checkpoint, [])
