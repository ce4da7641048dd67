"""Memory passes both ways with no copy, through DLPack and the buffer protocol."""

import ctypes
import gc
import hashlib
import weakref

import dlpack
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
import torch

import tensorferry as ferry

IN_NUMPY = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
IN_NUMPY += ["float16", "float32", "float64", "complex64", "complex128"]
NARROW = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]
NARROW += ["float8_e8m0fnu"]
FOUR_BITS = {"code": dlpack.F4, "bits": 4}


def raw(tensor):
    return tensor.contiguous().view(torch.uint8)


@pytest.mark.parametrize("name", IN_NUMPY + NARROW)
def test_every_dtype_goes_to_pytorch_and_back_in_place(name):
    dtype = getattr(torch, name)
    bits = torch.randint(2 if name == "bool" else 256, (4, 6 * dtype.itemsize), dtype=torch.uint8)
    tensor = bits.view(dtype)[1:, ::2].T
    view = ferry.BufferView(tensor)
    assert (view.dtype, view.shape, view.strides) == (ferry.parse_dtype(dtype), (3, 3), (2, 6))
    back = torch.from_dlpack(view)
    assert (back.dtype, back.data_ptr(), back.stride()) == (dtype, tensor.data_ptr(), (2, 6))
    assert torch.equal(raw(back), raw(tensor))


@pytest.mark.parametrize("name", IN_NUMPY)
@pytest.mark.parametrize("take", [np.from_dlpack, np.asarray], ids=["dlpack", "buffer"])
def test_every_dtype_goes_to_numpy_and_back_in_place(name, take):
    values = np.arange(24).astype(name).reshape(4, 6)[::-1, 4:0:-2]
    back = take(ferry.BufferView(values))
    assert back.__array_interface__ == values.__array_interface__
    assert back.flags.writeable


@pytest.mark.parametrize("shape", [(), (0,), (0, 4), (3, 0, 2)])
def test_scalars_and_empty_tensors_keep_their_shape(shape):
    value = ferry.Array.from_host(torch.ones(shape), device="cpu")
    assert value.shape == torch.from_dlpack(value).shape == np.asarray(value).shape == shape


def test_pairs_of_four_bit_floats_pass_as_pytorch_has_them():
    packed = torch.arange(6, dtype=torch.uint8).reshape(2, 3).view(torch.float4_e2m1fn_x2)
    view = ferry.BufferView(packed)
    assert (view.dtype, view.shape) == (ferry.DType.F4, (2, 6))
    assert torch.equal(raw(torch.from_dlpack(view)), raw(packed))


@pytest.mark.parametrize(
    ("name", "code", "bits"),
    [("f4", dlpack.F4, 4), ("f6e2m3", dlpack.F6E2M3, 6), ("f6e3m2", dlpack.F6E3M2, 6)],
)
def test_packed_floats_of_one_lane_pass_in_place_both_ways(name, code, bits):
    memory = np.arange(1, 13, dtype=np.uint8)
    pair = ctypes.c_int64 * 2
    layout = {"ndim": 2, "shape": pair(4, 3), "strides": pair(3, 1)}
    producer = dlpack.Producer(memory.ctypes.data, 0, code=code, bits=bits, **layout)
    view = ferry.BufferView(producer)
    assert (view.dtype, view.shape) == (ferry.parse_dtype(name), (4, 3))
    assert view.as_bytes() == memory[: 12 * bits // 8].tobytes()

    capsule = view.__dlpack__(max_version=(1, 1))
    lent = dlpack.contents(capsule)
    assert (lent.flags, lent.tensor.data) == (0, memory.ctypes.data)
    assert (lent.tensor.code, lent.tensor.bits, lent.tensor.lanes) == (code, bits, 1)
    assert (lent.tensor.shape[:2], lent.tensor.strides[:2]) == ([4, 3], [3, 1])
    del lent, capsule, view  # Before the producer, whose deleter they call.


def test_jax_has_four_bit_floats_in_single_lanes():
    theirs = jnp.array([[0.5, 1, 1.5], [2, 3, -1]], jnp.float4_e2m1fn)
    view = ferry.BufferView(theirs)
    assert (view.dtype, view.shape) == (ferry.DType.F4, (2, 3))
    assert bytes(view.as_bytes()).hex() == "2143a5"


def test_metal_memory_is_refused_because_its_data_is_no_address():
    objective_c_object = np.zeros(4, np.float32)
    producer = dlpack.Producer(objective_c_object.ctypes.data, 4, device=dlpack.METAL)
    for tensor in (producer, producer.__dlpack__()):
        with pytest.raises(ferry.UnsupportedError, match="device type 8"):
            ferry.fill(tensor, 1)
    assert not objective_c_object.any()


def test_all_bf16_bit_patterns_pass_unchanged():
    bits = torch.arange(-(2**15), 2**15, dtype=torch.int16)
    value = ferry.Array.from_host(bits.view(torch.bfloat16), device="cpu")
    for theirs in (torch.from_dlpack(value), jnp.from_dlpack(value), mx.from_dlpack(value)):
        back = torch.empty(2**16, dtype=torch.bfloat16)
        ferry.copy(back, theirs)
        assert torch.equal(back.view(torch.int16), bits)


@pytest.mark.parametrize("name", ["bool", "int32", "float32", "bfloat16", "float8_e4m3fn"])
def test_jax_shares_memory_both_ways_and_is_never_written(name):
    value = ferry.Array.full((64, 2), 1, name, device="cpu")
    theirs = jnp.from_dlpack(value)
    assert (theirs.dtype.name, theirs.tolist()) == (name, [[1, 1]] * 64)
    assert ferry.BufferView(theirs).device_ptr() == value.view().device_ptr()
    with pytest.raises(ferry.UsageViolationError, match="read-only"):
        ferry.fill(theirs, 0)


@pytest.mark.parametrize("dtype", [mx.bool_, mx.int32, mx.float32, mx.bfloat16], ids=str)
def test_mlx_arrays_are_read_and_written_in_place(dtype):
    theirs = (mx.arange(6) % 2).astype(dtype).reshape(2, 3)
    value = ferry.Array.from_host(theirs.T, device="cpu")
    assert value.dtype == ferry.parse_dtype(dtype)
    assert mx.array_equal(mx.from_dlpack(value), theirs.T)
    ferry.fill(theirs, 1)
    assert theirs.tolist() == [[1] * 3] * 2


def test_an_array_is_lent_read_only():
    value = ferry.Array.zeros([4], "f32", device="cpu")
    assert not np.from_dlpack(value).flags.writeable
    assert memoryview(value).readonly
    with pytest.raises(TypeError, match="not writable"):
        (ctypes.c_float * 4).from_buffer(value)


def test_a_legacy_consumer_gets_a_copy_of_memory_that_it_must_not_write():
    text = b"const"
    view = ferry.BufferView(text)
    torch.from_dlpack(view.__dlpack__()).zero_()
    assert list(text) == [99, 111, 110, 115, 116]
    with pytest.raises(BufferError, match="read-only"):
        view.__dlpack__(copy=False)


def test_a_requested_copy_is_writable_and_says_what_it_is():
    value = ferry.Array.full([4], 2, "f32", device="cpu")
    capsule = value.__dlpack__(max_version=(1, 0), copy=True)
    assert dlpack.contents(capsule).flags == dlpack.IS_COPIED
    torch.from_dlpack(capsule).zero_()
    assert np.asarray(value).tolist() == [2] * 4


@pytest.mark.parametrize(
    ("dtype", "arguments", "words"),
    [
        ("qint8", {}, "DLPack has no qint8"),
        ("f32", {"stream": 1}, "must be None on the CPU"),
        ("f32", {"dl_device": (dlpack.CUDA, 0)}, "device type 2"),
    ],
)
def test_an_impossible_export_is_a_buffer_error(dtype, arguments, words):
    with pytest.raises(BufferError, match=words):
        ferry.Array.zeros([4], dtype, device="cpu").__dlpack__(**arguments)


def test_the_buffer_protocol_gives_only_what_was_asked_for():
    values = np.arange(6, dtype=np.int16).reshape(2, 3)
    view = ferry.BufferView(values)
    assert hashlib.sha1(view).digest() == hashlib.sha1(values).digest()
    with pytest.raises(BufferError, match="not contiguous"):
        hashlib.sha1(view.permuted([1, 0]))
    with pytest.raises(BufferError, match="no bf16"):
        memoryview(view.typed("bf16"))
    assert view.typed("bf16").as_bytes() == values.tobytes()
    assert view.as_bytes().readonly
    view.as_writable_bytes()[0] = 9
    assert values[0, 0] == 9


@pytest.mark.parametrize("take", [np.from_dlpack, np.asarray, memoryview, torch.from_dlpack])
def test_failed_work_is_never_lent(stream, take):
    value = ferry.Array.defer([4], "f32", [], lambda output, inputs: 1 / 0, stream)
    with pytest.raises(ferry.TaskFailedError, match="ZeroDivisionError"):
        take(value)


def test_lending_waits_for_pending_writes_and_if_writable_for_reads(stream, gate):
    staging = ferry.HostTransferBuffer([1 << 18], "f32", device="cpu")
    sent = np.zeros(1 << 18, np.float32)
    held = gate(stream)
    ferry.fill(staging, 1, stream=stream)
    ferry.copy(sent, staging, stream=stream)
    ferry.Stream("cpu").submit(held.open)
    torch.from_dlpack(staging).add_(1)
    assert (sent == 1).all()
    assert (np.asarray(staging) == 2).all()


@pytest.mark.parametrize(
    "lend", [torch.from_dlpack, np.from_dlpack, memoryview, ferry.BufferView.__dlpack__]
)
def test_a_loan_keeps_the_memory_until_it_ends(lend):
    values = np.ones(4)
    alive, loan = weakref.ref(values), lend(ferry.BufferView(values))
    del values
    gc.collect()
    assert alive() is not None
    del loan
    ferry.Event().synchronize()  # PyTorch lets go without the GIL, which leaves the rest for later.
    assert alive() is None


@pytest.mark.parametrize("version", [None, (1, 0), (1, 99)])
def test_a_producers_deleter_runs_once_after_the_last_use(version, stream, gate):
    memory, dst = np.arange(5, dtype=np.float32), np.zeros(4, np.float32)
    producer = dlpack.Producer(memory.ctypes.data, 4, version=version, byte_offset=4)
    held = gate(stream)
    event = ferry.copy(dst, producer, stream=stream)
    assert producer.deletions == 0
    held.open()
    event.synchronize()
    assert (producer.deletions, dst.tolist()) == (1, [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"code": 3}, ferry.UnsupportedError, "type code 3"),
        ({"lanes": 4}, ferry.UnsupportedError, "4 lanes"),
        ({**FOUR_BITS, "flags": dlpack.IS_PADDED}, ferry.UnsupportedError, "padded"),
        ({**FOUR_BITS, "flags": dlpack.IS_PADDED, "lanes": 2}, ferry.UnsupportedError, "padded"),
        ({**FOUR_BITS, "strides": (ctypes.c_int64 * 1)(2)}, ferry.UnsupportedError, "contiguous"),
        ({**FOUR_BITS, "shape": (ctypes.c_int64 * 1)(3)}, ValueError, "does not end on a byte"),
        ({"code": dlpack.F4, "bits": 8}, ferry.UnsupportedError, "8 bits"),
        ({"version": (2, 0)}, ferry.UnsupportedError, "DLPack 2"),
        ({"ndim": -1}, ValueError, "no valid shape"),
        ({"data": None}, ValueError, "no memory"),
        ({"strides": (ctypes.c_int64 * 1)(2**62)}, IndexError, "beyond any memory"),
        ({"flags": dlpack.READ_ONLY}, ferry.UsageViolationError, "read-only"),
        ({"flags": dlpack.IS_COPIED}, ferry.UsageViolationError, "read-only"),
    ],
)
def test_a_tensor_that_is_refused_is_still_deleted_once(fields, error, words):
    memory = np.zeros(4, np.float32)
    producer = dlpack.Producer(memory.ctypes.data, 4, **fields)
    with pytest.raises(error, match=words):
        ferry.fill(producer, 1)
    assert (producer.deletions, memory.any()) == (1, False)


def test_a_capsule_is_taken_once():
    capsule = np.ones(2).__dlpack__()
    assert ferry.BufferView(capsule).shape == (2,)
    with pytest.raises(ValueError, match="unused DLPack capsule"):
        ferry.BufferView(capsule)
