"""DLPack's stream argument, both ways. test_cuda.py runs these on the simulated driver."""

import asyncio
import ctypes as c
import sys
import threading
import time
from types import SimpleNamespace

import dlpack
import numpy as np
import pytest

import tensorferry as ferry

LENGTH = 1024
NOT_READY = 600
INVALIDATED = 2  # Of a capture.
LEGACY, PER_THREAD = 1, 2

driver = c.CDLL("libcuda.so.1")
# ferry::sim::hold and ferry::sim::release.
_hold, _release = (
    driver._ZN5ferry3sim4holdEP11CUstream_st,
    driver._ZN5ferry3sim7releaseEP11CUstream_st,
)


def call(function, *arguments):
    words = (c.c_size_t(value) if isinstance(value, int) else value for value in arguments)
    assert getattr(driver, function)(*words) == 0


def make(function, *arguments):
    made = c.c_void_p()
    call(function, c.byref(made), *arguments)
    return made.value


def hold(native):
    _hold(c.c_void_p(native))


def release(native):
    _release(c.c_void_p(native))


def claim_violations():
    """Takes the logged violations, and says whether there were any. Any left fail the exit."""

    class Vector(c.Structure):
        _fields_ = [(name, c.c_void_p) for name in ("begin", "end", "capacity")]

    take = driver._ZN5ferry3sim15take_violationsEv
    take.restype = Vector
    return take().begin is not None


def is_waiting(native):
    return all(driver.cuStreamQuery(c.c_void_p(native)) == NOT_READY for _ in range(100))


def start_download(capsule, native):
    """Reads the tensor on the consumer's stream, as another library's kernel would."""
    pinned = make("cuMemHostAlloc", 4 * LENGTH, 0)
    call("cuMemcpyAsync", pinned, dlpack.contents(capsule).tensor.data, 4 * LENGTH, native)
    return np.ctypeslib.as_array((c.c_float * LENGTH).from_address(pinned))


@pytest.fixture(autouse=True)
def context():
    ferry.Device("cuda:0").info()
    call("cuCtxPushCurrent_v2", make("cuDevicePrimaryCtxRetain", 0))
    yield
    make("cuCtxPopCurrent_v2")


@pytest.fixture
def theirs(context):
    non_blocking = 1
    return make("cuStreamCreate", non_blocking)


@pytest.fixture
def held():
    """One of the library's streams, whose work the driver holds back."""
    stream = ferry.Stream("cuda:0")
    hold(stream.native_handle())
    yield stream
    release(stream.native_handle())


@pytest.mark.parametrize("argument", ["theirs", None, LEGACY, PER_THREAD])
def test_the_consumers_stream_waits_for_a_pending_write(held, theirs, argument):
    argument = theirs if argument == "theirs" else argument
    consumer = argument or LEGACY
    value = ferry.Array.full([LENGTH], 7, "f32", stream=held)
    assert value.__dlpack_device__() == (dlpack.CUDA, 0)
    capsule = value.__dlpack__(stream=argument, max_version=(1, 0))
    seen = start_download(capsule, consumer)
    assert is_waiting(consumer)
    release(held.native_handle())
    call("cuStreamSynchronize", consumer)
    assert (seen == 7).all()


def test_minus_one_adds_no_wait(held):
    value = ferry.Array.full([LENGTH], 7, "f32", stream=held)
    capsule = value.__dlpack__(stream=-1, max_version=(1, 0))
    assert dlpack.contents(capsule).tensor.data == value.view().device_ptr()
    assert not is_waiting(LEGACY)
    with pytest.raises(BufferError, match="the stream 0 is invalid"):
        value.__dlpack__(stream=0)


def test_a_consumer_that_may_write_waits_for_pending_reads_too(held, theirs):
    vector, back = (
        ferry.TypedBuffer("cuda:0", LENGTH, "f32"),
        ferry.TypedBuffer("cuda:0", LENGTH, "f32"),
    )
    vector.fill(7)
    back.copy_from(vector, held)
    capsule = vector.__dlpack__(stream=theirs, max_version=(1, 0))
    call("cuMemsetD8Async", dlpack.contents(capsule).tensor.data, 0, 4 * LENGTH, theirs)
    assert is_waiting(theirs)
    release(held.native_handle())
    assert (np.from_dlpack(back, device="cpu") == 7).all()


def test_memory_is_not_reused_while_the_consumers_kernels_run(theirs):
    value = ferry.Array.full([LENGTH], 7, "f32", device="cuda:0")
    capsule = value.__dlpack__(stream=theirs, max_version=(1, 0))
    call("cuStreamSynchronize", theirs)
    hold(theirs)
    seen = start_download(capsule, theirs)
    del value, capsule
    others = [ferry.Array.zeros([LENGTH], "f32", device="cuda:0") for _ in range(8)]
    release(theirs)
    call("cuStreamSynchronize", theirs)
    assert (seen == 7).all()
    assert not np.from_dlpack(others[0], device="cpu").any()


def test_the_consumer_may_destroy_its_stream_before_it_drops_the_tensor(theirs):
    in_use = ferry.memory_stats("cuda:0").active_bytes
    value = ferry.Array.full([LENGTH], 7, "f32", device="cuda:0")
    capsule = value.__dlpack__(stream=theirs, max_version=(1, 0))
    seen = start_download(capsule, theirs)
    call("cuStreamDestroy_v2", theirs)
    del value, capsule
    while ferry.memory_stats("cuda:0").active_bytes > in_use:
        time.sleep(0.001)
    assert (seen == 7).all()


def drop_during_a_capture(theirs, once_dropped):
    """Returns what the consumer reads after the drop, and the result of the capture."""
    value = ferry.Array.full([LENGTH], 7, "f32", device="cuda:0")
    lent = [value.__dlpack__(stream=theirs, max_version=(1, 0))]
    call("cuStreamSynchronize", theirs)
    hold(theirs)
    seen = start_download(lent[0], theirs)
    capturing = c.c_void_p(make("cuStreamCreate", 1))
    call("cuStreamBeginCapture_v2", capturing, 1)
    del value, lent
    once_dropped(capturing)
    result = driver.cuStreamEndCapture(capturing, c.byref(c.c_void_p()))
    others = [ferry.Array.zeros([LENGTH], "f32", device="cuda:0") for _ in range(8)]
    assert not np.from_dlpack(others[-1], device="cpu").any()
    release(theirs)
    call("cuStreamSynchronize", theirs)
    return set(seen.tolist()), result


def test_dropping_a_tensor_of_pytorchs_stream_leaves_a_capture_alone(theirs, monkeypatch):
    current = SimpleNamespace(cuda_stream=theirs, stream_id=3)
    cuda = SimpleNamespace(is_initialized=lambda: True, current_stream=lambda gpu: current)
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    assert drop_during_a_capture(theirs, lambda _: time.sleep(0.05)) == ({7}, 0)


def test_a_wait_that_a_capture_refuses_frees_nothing(theirs):
    def wait_until_invalidated(capturing):
        status = c.c_int()
        while status.value != INVALIDATED:
            call("cuStreamIsCapturing", capturing, c.byref(status))

    seen, _ = drop_during_a_capture(theirs, wait_until_invalidated)
    assert seen == {7}
    assert claim_violations()


def test_a_pager_waits_for_a_dropped_tensor_of_a_lease(theirs):
    pager = ferry.Pager("cuda:0", device_budget=4 * LENGTH, host_budget="1MiB")
    for key in "ab":
        pager.add(key, [LENGTH], "f32")
    with pager.acquire("a") as lease:
        ferry.fill(lease.view(), 7)
        capsule = lease.view().__dlpack__(stream=theirs, max_version=(1, 0))
    call("cuStreamSynchronize", theirs)
    hold(theirs)
    seen = start_download(capsule, theirs)
    del capsule, lease
    threading.Timer(0.05, release, [theirs]).start()
    ferry.fill(pager.acquire("b").view(), 1)
    call("cuStreamSynchronize", theirs)
    assert (seen == 7).all()


def test_an_engines_allocator_serves_the_gpu():
    given = []

    def allocate(nbytes):
        call("cuCtxPushCurrent_v2", make("cuDevicePrimaryCtxRetain", 0))
        address = make("cuMemAlloc_v2", nbytes)
        make("cuCtxPopCurrent_v2")
        given.append(dlpack.Producer(address, nbytes // 4, device=dlpack.CUDA))
        return given[-1]

    ferry.set_allocator("cuda:0", allocate)
    try:
        value = ferry.Array.full([LENGTH], 7, "f32", device="cuda:0")
        assert (np.from_dlpack(value, device="cpu") == 7).all()
        del value
        assert [tensor.deletions for tensor in given] == [0]
    finally:
        ferry.set_allocator("cuda:0", None)
    assert [tensor.deletions for tensor in given] == [1]


class DeviceTensor(dlpack.Producer):
    """Another library's tensor, which a command on that library's stream is about to fill."""

    def __init__(self, native, byte):
        super().__init__(make("cuMemAlloc_v2", 4 * LENGTH), LENGTH, device=dlpack.CUDA)
        self.written = make("cuEventCreate", 0)
        call("cuMemsetD8Async", self._tensor.data, byte, 4 * LENGTH, native)
        call("cuEventRecord", self.written, native)

    def __dlpack__(self, stream=None, **newer):
        call("cuStreamWaitEvent", stream, self.written, 0)
        return super().__dlpack__(stream, **newer)


def test_our_stream_waits_for_the_producers_pending_write(theirs):
    hold(theirs)
    ours, tensor, back = ferry.Stream("cuda:0"), DeviceTensor(theirs, 5), bytearray(4 * LENGTH)
    native = ours.native_handle()
    event = ferry.copy(back, tensor, ours)
    assert tensor.streams == [native]
    assert not event.wait_for(0.02)
    release(theirs)
    event.synchronize()
    assert (set(back), tensor.deletions) == ({5}, 1)


def test_with_no_stream_the_producers_write_is_waited_for(theirs):
    back = bytearray(4 * LENGTH)
    ferry.copy(back, DeviceTensor(theirs, 6))
    assert set(back) == {6}


def test_device_memory_reaches_the_host_only_as_a_copy():
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    value = ferry.Array.from_host(values.T, device="cuda:0")
    assert np.array_equal(np.from_dlpack(value, device="cpu"), values.T)
    with pytest.raises(BufferError, match="needs a copy"):
        np.from_dlpack(value, device="cpu", copy=False)
    with pytest.raises(ferry.UsageViolationError, match="the host cannot see"):
        memoryview(value)


def test_pinned_memory_is_the_hosts():
    staging = ferry.HostTransferBuffer([4], "f32", device="cuda:0")
    assert staging.storage_kind is ferry.HostTransferStorageKind.CudaPinned
    np.from_dlpack(staging)[:] = 3
    value = staging.freeze().copy_to_array(ferry.Stream("cuda:0")).value
    assert np.from_dlpack(value, device="cpu").tolist() == [3] * 4


def test_a_lease_on_a_borrowed_stream_outlasts_its_kernels(theirs, tmp_path):
    """What `offload` does on a GPU, with downloads in the place of PyTorch's kernels."""
    ferry.save(tmp_path, {f"w{i}": np.full(LENGTH, i, np.float32) for i in range(8)})
    pager, seen = ferry.Pager("cuda:0", device_budget=2 * 4 * LENGTH), []
    for i in range(8):
        pager.add(f"w{i}", ferry.open(tmp_path), [f"w{i}"])
    for i in [*range(8)] * 2:
        with pager.acquire(f"w{i}", ferry.Stream.borrow("cuda:0", theirs)) as lease:
            lease.ready.synchronize()
            seen.append(
                start_download(lease.view().__dlpack__(stream=-1, max_version=(1, 0)), theirs)
            )
    call("cuStreamSynchronize", theirs)
    assert [set(values) for values in seen] == [{i} for i in range(8)] * 2


def test_a_gpus_event_is_awaited(held):
    async def main():
        event = ferry.TypedBuffer("cuda:0", LENGTH, "f32").fill(1, held)
        asyncio.get_running_loop().call_soon(release, held.native_handle())
        await event
        return event.is_complete()

    assert asyncio.run(main())
