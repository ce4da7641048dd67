"""Copies, fills, gathers and scatters between other libraries' objects."""

import array
import gc
import threading
import weakref

import numpy as np
import pytest
import torch

import tensorferry as ferry


def numbers(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


@pytest.mark.parametrize("size", [0, 1, 16, 16 << 10, (16 << 10) + 1, 1 << 20])
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy, memoryview])
def test_a_copy_with_no_stream_has_finished_when_it_returns(size, wrap):
    src, dst = numbers(size), np.zeros(size, np.float32)
    assert ferry.copy(wrap(dst), wrap(src)).is_complete()
    assert np.array_equal(dst, src)


@pytest.mark.parametrize("seed", range(40))
def test_any_two_layouts_and_dtypes_agree_with_numpy(seed):
    draw = np.random.default_rng(seed)
    shape = draw.integers(1, 6, draw.integers(0, 5))

    def strided():
        dtype = draw.choice(["u1", "i2", "i8", "f2", "f4", "f8"])
        axes, steps = draw.permutation(len(shape)), draw.choice([-2, -1, 1, 2], len(shape))
        base = draw.integers(0, 100, (shape * abs(steps))[axes]).astype(dtype)
        view = base.transpose(np.argsort(axes))
        return base, view[(*(slice(None, None, step) for step in steps), ...)]

    (_, src), (base, dst) = strided(), strided()
    before = base.copy()
    dst[...] = src
    expected = base.copy()
    base[...] = before
    ferry.copy(dst, src)
    assert np.array_equal(base, expected)


def test_a_small_copy_checks_what_a_large_one_does():
    square = torch.arange(4.0).reshape(2, 2)
    dst = torch.zeros(2, 2)
    ferry.copy(dst, square.T)
    assert torch.equal(dst, square.T)
    ferry.copy(dst, square.int())
    assert torch.equal(dst, square)
    with pytest.raises(ValueError, match=r"source is f32\[4\] .* destination is f32\[2, 2\]"):
        ferry.copy(dst, torch.zeros(4))


def test_overlapping_sides_act_as_if_the_source_were_read_first():
    values = numbers(8)
    ferry.copy(values[1:], values[:-1])
    assert values.tolist() == [0, 0, 1, 2, 3, 4, 5, 6]


def test_a_destination_that_overlaps_itself_is_refused():
    dst = torch.zeros(3)
    with pytest.raises(ValueError, match="overlap"):
        ferry.copy(dst.expand(2, 3), torch.ones(2, 3))
    assert dst.tolist() == [0, 0, 0]


@pytest.mark.parametrize("rows", [1 << 10, (1 << 10) + 1, 1 << 14, (1 << 14) + 1])
@pytest.mark.parametrize("threads", [0, 1])
def test_a_copy_gives_the_same_on_each_side_of_the_short_paths_limits(rows, threads):
    done = threading.Event()
    for _ in range(threads):
        threading.Thread(target=done.wait).start()
    src, dst = numbers(256, rows).T, np.zeros((rows, 256), np.float32)
    try:
        event = ferry.copy(dst, src)
    finally:
        done.set()
    assert np.array_equal(dst, src)
    assert (event.device, event.is_complete()) == (ferry.Device("cpu"), True)


def test_plain_bytes_take_the_other_sides_dtype():
    dst = np.zeros((2, 2), np.float32)
    ferry.copy(dst, numbers(4).tobytes())
    assert np.array_equal(dst, numbers(2, 2))
    raw = bytearray(16)
    ferry.copy(raw, dst.T)
    assert raw == dst.T.tobytes()
    ferry.copy(dst.ravel(), array.array("h", [4, 3, 2, 1]))
    assert dst.tolist() == [[4, 3], [2, 1]]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("f4", 1.5),
        ("f2", np.float32(-2)),
        ("i1", torch.tensor(-3)),
        ("u8", 2**64 - 1),
        ("i8", -(2**63)),
        ("?", True),
        ("c8", 1 + 2j),
    ],
)
def test_fill_takes_any_number(dtype, value):
    dst = np.zeros((3, 4), dtype)
    ferry.fill(dst[:, ::2], value)
    assert dst[0].tolist() == [value, 0, value, 0]


def test_fill_refuses_what_is_no_element():
    raw = bytearray(3)
    ferry.fill(raw, 7)
    assert raw == b"\7\7\7"
    with pytest.raises(ValueError, match="is not a byte"):
        ferry.fill(raw, 1.5)
    with pytest.raises(TypeError, match="must be a number, not str"):
        ferry.fill(np.zeros(1), "1")
    with pytest.raises(IndexError, match="does not fit in 64 bits"):
        ferry.fill(np.zeros(1), 2**64)


@pytest.mark.parametrize("wrap", [list, tuple, np.array, torch.tensor])
def test_gather_and_scatter_move_rows(wrap):
    table, rows = numbers(5, 3), np.zeros((2, 3), np.float64)
    ferry.gather(rows, table, wrap([4, 1]))
    assert np.array_equal(rows, table[[4, 1]])
    ferry.scatter(table, -rows, wrap([0, 2]))
    assert np.array_equal(table[[0, 2]], -rows)
    with pytest.raises(IndexError, match="gather"):
        ferry.gather(rows, table, wrap([0, 5]))


@pytest.mark.parametrize("wrap", [list, np.array])
def test_blocks_along_an_axis_wait_for_no_other_block(wrap, stream, gate):
    pool, picked = numbers(2, 64, 3), np.zeros((2, 3, 3), np.float32)
    gate(stream, writes=[pool[:, 10]])
    ferry.copy(pool[:, 41], pool[:, 40])
    ferry.gather(picked, pool, wrap([3, 60, 41]), axis=1)
    ferry.scatter(pool, picked, wrap([9, 11, 63]), axis=-2)
    assert np.array_equal(pool[:, [9, 11, 63]], numbers(2, 64, 3)[:, [3, 60, 40]])


def test_a_list_of_indices_is_known_at_the_call_even_on_a_busy_stream(stream, gate):
    table, rows = numbers(8, 3), np.zeros((2, 3), np.float32)
    gate(stream)
    ferry.gather(rows, table, [0, 5], stream=stream)
    ferry.fill(table[3], 0, stream=ferry.Stream("cpu")).synchronize()
    assert not ferry.fill(table[5], 0, stream=ferry.Stream("cpu")).wait_for(0.02)


def test_a_batch_is_its_copies_in_order():
    first, second = np.zeros(3), torch.zeros(3)
    ferry.copy_batch([(first, numbers(3)), (second, first)])
    assert second.tolist() == [0, 1, 2]


def test_a_copy_on_a_stream_keeps_both_sides_alive_and_no_longer(stream, gate):
    held = gate(stream)
    src, dst = numbers(1000), np.zeros(1000, np.float32)
    event = ferry.copy(dst, src, stream=stream)
    source = weakref.ref(src)
    del src
    gc.collect()
    assert source() is not None
    assert not event.is_complete()
    held.open()
    event.synchronize()
    assert np.array_equal(dst, numbers(1000))
    assert source() is None


def test_a_pytorch_tensor_may_be_pointed_elsewhere_while_its_copy_is_pending(stream, gate):
    held = gate(stream)
    memory = numbers(1000)
    src, dst, alive = torch.from_numpy(memory), torch.zeros(1000), weakref.ref(memory)
    event = ferry.copy(dst, src, stream=stream)
    src.data = torch.ones(1)
    del memory
    assert alive() is not None
    held.open()
    event.synchronize()
    assert np.array_equal(dst, numbers(1000))


def test_two_objects_over_one_memory_are_ordered(stream, gate):
    memory = np.zeros(8, np.float32)
    held = gate(stream)
    ferry.fill(memory, 7, stream=stream)
    seen = torch.zeros(4)
    read = ferry.copy(seen, torch.from_numpy(memory)[4:], stream=ferry.Stream("cpu"))
    assert not read.wait_for(0.02)
    held.open()
    read.synchronize()
    assert seen.tolist() == [7] * 4


def test_a_small_copy_does_not_pass_failed_work(stream):
    memory = np.zeros(4)
    view = ferry.BufferView(memory)
    failed = stream.submit(lambda: 1 / 0, writes=[view])
    with pytest.raises(ferry.TaskFailedError, match="ZeroDivisionError"):
        ferry.copy(np.zeros(4), memory)
    assert isinstance(failed.status().error, ferry.TaskFailedError)


@pytest.mark.parametrize(
    ("tensor", "error", "words"),
    [
        ([1.0, 2.0], TypeError, "list has neither"),
        (np.zeros(2, ">f4"), BufferError, "byte order"),
        (memoryview(np.zeros(2, ">f4")), ferry.UnsupportedError, "format '>f'"),
        (memoryview(np.zeros(2, "f4,u1")["f0"]), ferry.UnsupportedError, r"strides \(5,\)"),
        (torch.zeros(2, device="meta"), ValueError, "meta"),
        (torch.zeros(2).to_sparse(), BufferError, "layout"),
        (torch._neg_view(torch.ones(2)), ferry.UnsupportedError, "resolve_neg"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_read_exactly_is_refused(tensor, error, words):
    with pytest.raises(error, match=words):
        ferry.copy(torch.zeros(2), tensor)


class Subclass(torch.Tensor):
    """Reaches the library through `__dlpack__`, as a tensor on a GPU does."""


@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.complex64])
@pytest.mark.parametrize("start", [0, 8])
def test_a_view_of_a_freed_storage_is_refused(kind, dtype, start):
    view = torch.ones(16, dtype=dtype)[start : start + 4].as_subclass(kind)
    other = torch.zeros(4, dtype=dtype)
    ferry.copy(other, view)
    assert other.tolist() == [1] * 4

    view.untyped_storage().resize_(0)
    for pair in (other, view), (view, other):
        with pytest.raises(ValueError, match="no memory of its own"):
            ferry.copy(*pair)


def test_a_lazily_conjugated_tensor_is_refused():
    values = torch.ones(2, dtype=torch.complex64)
    with pytest.raises(ferry.UnsupportedError, match="resolve_conj"):
        ferry.copy(values.clone(), values.conj())


def test_parameters_are_tensors():
    dst = torch.nn.Parameter(torch.zeros(3))
    ferry.copy(dst, torch.ones(3, requires_grad=True))
    assert dst.tolist() == [1, 1, 1]


@pytest.mark.parametrize("dst", [b"1234", np.broadcast_to(np.zeros(4, np.uint8), 4)])
def test_read_only_memory_is_never_written(dst):
    with pytest.raises(ferry.UsageViolationError, match="read-only"):
        ferry.copy(dst, np.ones(4, np.uint8))
