"""A device whose memory comes from a Python function."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch

import tensorferry as ferry
from harness import BUILD


class Engine:
    def __init__(self):
        self.given = weakref.WeakValueDictionary()

    def __call__(self, nbytes):
        tensor = torch.empty(nbytes, dtype=torch.uint8)
        self.given[tensor.data_ptr()] = tensor
        return tensor

    def owns(self, view):
        address = np.from_dlpack(view).ctypes.data
        return any(0 <= address - start < len(tensor) for start, tensor in self.given.items())


@pytest.fixture
def engine():
    engine = Engine()
    ferry.set_allocator("cpu", engine)
    yield engine
    ferry.set_allocator("cpu", None)


@pytest.fixture
def checkpoint(tmp_path):
    ferry.save(tmp_path, {f"w{i}": np.full(100_000 * i + 1, i, np.float32) for i in range(6)})
    return ferry.open(tmp_path)


def test_buffers_loads_and_pagers_use_it_and_give_it_back(checkpoint, engine):
    buffer, arrays = ferry.TypedBuffer("cpu", 10, "f32"), checkpoint.load("cpu")
    assert engine.owns(buffer) and all(map(engine.owns, arrays.values()))
    pager = ferry.Pager("cpu", device_budget="4MiB")
    for i in range(6):
        pager.add(f"w{i}", checkpoint, [f"w{i}"])
    for i in [*range(6)] * 3:
        with pager.acquire(f"w{i}") as lease:
            assert engine.owns(lease.view())
            assert (np.from_dlpack(lease.view()) == i).all()
    pager.synchronize()
    del buffer, arrays, pager, lease
    ferry.trim("cpu")
    assert not engine.given


def test_a_collection_inside_it_cannot_come_back_into_the_pager(checkpoint, engine):
    pager = ferry.Pager("cpu", device_budget="4MiB")
    for i in range(6):
        pager.add(f"w{i}", checkpoint, [f"w{i}"])

    garbage = [[pager.acquire("w1")]]
    garbage[0].append(garbage[0])

    def allocate(nbytes):
        assert not gc.isenabled()
        garbage.clear()
        gc.collect()
        return engine(nbytes)

    ferry.set_allocator("cpu", allocate)
    assert (np.from_dlpack(pager.acquire("w5").view()) == 5).all()
    pager.synchronize()
    assert gc.isenabled()
    assert (garbage, pager.stats().leased_bytes) == ([], 0)


def refuse(nbytes):
    raise torch.OutOfMemoryError("the engine is full")


@pytest.mark.parametrize(
    ("allocate", "words"),
    [
        (refuse, "OutOfMemoryError: the engine is full"),
        (lambda n: None, "NoneType"),
        (lambda n: bytes(n), "read-only"),
        (lambda n: torch.empty(2 * n, dtype=torch.uint8)[::2], "not contiguous"),
        (lambda n: torch.empty(n - 1, dtype=torch.uint8), "when asked for"),
        (lambda n: torch.empty(n + 1, dtype=torch.uint8)[1:], "not aligned"),
        (lambda n: ferry.TypedBuffer("cpu", n, "u8"), "may not call an allocator"),
    ],
)
def test_a_bad_allocator_is_named(engine, allocate, words):
    ferry.set_allocator("cpu", allocate)
    with pytest.raises(ferry.Error, match=words):
        ferry.TypedBuffer("cpu", 1 << 20, "u8")


def test_defaults_follow_what_it_has_free_and_exit_is_clean():
    program = """if True:
        import torch, tensorferry as ferry
        ferry.set_allocator("cpu", lambda n: torch.empty(n, dtype=torch.uint8), lambda: 100 << 20)
        print(ferry.Pager("cpu").stats().device_budget >> 20)
        kept = ferry.TypedBuffer("cpu", 10, "f32")
    """
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=BUILD / "python", capture_output=True, text=True
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "50\n", "")
