"""Tasks, waits, signals, asyncio, threads, fork and exit."""

import asyncio
import subprocess
import sys
import textwrap
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorferry as ferry


def run(*parts):
    """Runs a program that must end by itself, cleanly, and gives what it printed."""
    program = "import tensorferry as ferry\n" + "\n".join(map(textwrap.dedent, parts))
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_importing_needs_no_other_package():
    assert run("import sys; print({'numpy', 'torch'} & set(sys.modules))") == "set()\n"


def test_a_tasks_exception_stays_on_its_event_and_skips_later_work(stream):
    def fail():
        raise KeyError("no such layer")

    ran = []
    failed, skipped = stream.submit(fail), stream.submit(lambda: ran.append("skipped"))
    for wait in (failed.synchronize, failed.is_complete, skipped.synchronize, stream.synchronize):
        with pytest.raises(ferry.TaskFailedError, match="KeyError: 'no such layer'"):
            wait()
    assert failed.status().state is ferry.EventState.Failed
    stream.recover()
    stream.launch(ran.append).synchronize()
    assert ran == [0]


def test_a_task_uses_what_it_declares_without_waiting(stream):
    src, dst = ferry.BufferView(np.arange(3.0)), ferry.BufferView(np.zeros(3))

    def negate():
        np.negative(np.asarray(src), out=np.asarray(dst))

    stream.submit(negate, reads=[src], writes=[dst])
    assert np.asarray(dst).tolist() == [0, -1, -2]


def test_a_task_that_waits_for_itself_is_told_so(stream):
    with pytest.raises(ferry.TaskFailedError, match="InvalidStateError: this wait would never end"):
        stream.submit(stream.synchronize).synchronize()


def test_timed_passes_on_its_functions_own_exception(stream, gate):
    with pytest.raises(ZeroDivisionError):
        stream.timed(lambda: 1 / 0)
    held = gate(stream)
    timing = stream.timed(lambda: ferry.fill(np.zeros(4), 1, stream))
    assert timing.try_elapsed() is None
    held.open()
    assert timing.elapsed() >= 0


# The task interrupts until it is heard, so only a wait that lets it run and heeds signals ends.
INTERRUPTED = """
    import numpy, os, signal, tempfile, threading
    stream, data, waiting = ferry.Stream("cpu"), bytearray(8), threading.Lock()
    view = ferry.BufferView(data).typed("u8")

    def interrupt(*_):
        if waiting.acquire(blocking=False):
            raise KeyboardInterrupt

    def press_ctrl_c():
        while not threading.Event().wait(0.02):
            os.kill(os.getpid(), signal.SIGINT)

    ferry.save(folder, {"x": view})
    pager = ferry.Pager("cpu", device_budget=8)
    for key in "ab":
        pager.add(key, [8], "u8")

    waiting.acquire()
    signal.signal(signal.SIGINT, interrupt)
    event = stream.submit(press_ctrl_c, writes=[view])
    pager.acquire("a", stream).release()
    for wait in [
        event.synchronize,
        lambda: event.wait_for(1e9),
        stream.synchronize,
        stream.timed(lambda: None).elapsed,
        ferry.Array.zeros([1], "u8", stream=stream).eval,
        lambda: ferry.copy(bytearray(8), data),
        lambda: ferry.fill(data, 1),
        view.as_bytes,
        view.__dlpack__,
        lambda: memoryview(view),
        lambda: numpy.asarray(view),
        lambda: ferry.save(os.path.join(folder, "never.safetensors"), {"x": view}),
        lambda: ferry.serialize({"x": view}),
        lambda: ferry.open(folder).load_into({"x": view}),
        lambda: pager.acquire("b"),
    ]:
        try:
            waiting.release()
            wait()
        except KeyboardInterrupt:
            print(end="!")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
"""


def test_every_wait_yields_to_ctrl_c(tmp_path):
    assert run(f"folder = {str(tmp_path)!r}", INTERRUPTED) == "!" * 15


def test_a_stop_token_ends_a_wait_for_room(stream, gate):
    pager, stop = ferry.Pager("cpu", device_budget=8), ferry.StopToken()
    for key in "ab":
        pager.add(key, [8], "u8")
    held = gate(stream)
    pager.acquire("a", stream).release()
    stop.request_stop()
    with pytest.raises(ferry.CancelledError):
        pager.acquire("b", stop=stop)
    held.open()


def test_awaiting_an_event_leaves_the_loop_running(stream, gate):
    async def main():
        held = gate(stream)
        waiter = asyncio.ensure_future(held.event)
        abandoned = asyncio.ensure_future(held.event)
        failing = asyncio.ensure_future(stream.submit(lambda: 1 / 0))
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        assert not waiter.done()
        abandoned.cancel()
        held.open()
        await waiter
        with pytest.raises(ferry.TaskFailedError, match="ZeroDivisionError"):
            await failing
        await ferry.Event()

    asyncio.run(main())


def test_an_event_may_complete_after_its_loop_has_closed(stream, gate):
    held = gate(stream)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(held.event, 0.01))
    held.open()
    assert held.event.wait_for(60)


def test_the_library_lets_go_of_objects_with_no_further_call(stream, gate):
    held, freed = gate(stream), threading.Event()
    src = np.ones(1 << 16)
    weakref.finalize(src, freed.set)
    ferry.copy(np.zeros(1 << 16), src, stream)
    del src
    held.open()
    assert any(freed.wait(0.01) for _ in range(6000))


def test_threads_share_streams_and_drop_objects_at_any_moment(stream):
    def work(seed):
        results = np.zeros((100, 5000))
        for row in results:
            ferry.copy(row, np.full(5000, seed), stream if seed % 2 else ferry.Stream("cpu"))
        return np.asarray(ferry.BufferView(results))

    with ThreadPoolExecutor(4) as pool:
        assert all((rows == seed).all() for seed, rows in enumerate(pool.map(work, range(8))))


@pytest.mark.parametrize(
    "in_flight",
    [
        "for _ in range(200): ferry.copy(bytearray(1 << 20), bytes(1 << 20), stream)",
        "for _ in range(2000): ferry.Stream('cpu').submit(lambda: time.sleep(0))",
        "stream.submit(threading.Event().wait); ferry.fill(bytearray(8), 0, stream)",
        "stream.submit(lambda: forever(lambda: time.sleep(0))); started.wait()",
        """
        work = lambda: ferry.fill(bytearray(1 << 16), 0)
        threading.Thread(target=forever, args=[work], daemon=True).start()
        started.wait()
        """,
    ],
    ids=["copies", "tasks", "a blocked task", "a running task", "a daemon thread"],
)
def test_a_program_may_exit_with_work_in_flight(in_flight):
    preamble = """
        import threading, time
        stream, started = ferry.Stream("cpu"), threading.Event()

        def forever(work):
            while True:
                work()
                started.set()
    """
    assert run(preamble, in_flight, "print('bye')") == "bye\n"


def test_copies_fit_a_thread_with_a_stack_as_small_as_musls():
    program = """
        import threading
        import numpy as np

        def copy_all():
            for shape in [(16, 16), (3000, 3), (4, 9000), (1024, 1024), (4096, 4096)]:
                for narrow, wide in [(np.uint8, np.uint8), (np.uint8, np.float32)]:
                    src = np.random.default_rng(0).integers(256, size=shape, dtype=narrow).T
                    dst = np.empty(src.shape, wide)
                    ferry.copy(dst, src)
                    assert np.array_equal(dst, src)
            print("done")

        threading.stack_size(128 << 10)
        threading.Thread(target=copy_all).start()
    """
    assert run(program) == "done\n"


def test_a_forked_child_makes_its_own_streams():
    program = """
        import os, threading, warnings
        warnings.simplefilter("ignore")
        inherited, data = ferry.Stream("cpu"), bytearray(1 << 20)
        inherited.submit(threading.Event().wait)
        if os.fork() == 0:
            ferry.Stream("cpu").submit(lambda: ferry.fill(data, 3)).synchronize()
            try:
                inherited.synchronize()
            except ferry.InvalidStateError as error:
                print(data[-1], "fork" in str(error))
        else:
            print(os.wait()[1])
    """
    assert run(program) == "3 True\n0\n"
