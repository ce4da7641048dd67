"""The library's classes under their own names. Their rules are tested in C++."""

import json

import numpy as np
import pytest
import torch

import tensorferry as ferry
from tensorferry import BufferUsage, DType


def test_enumerations_have_the_librarys_values():
    for dtype in DType:
        assert ferry.parse_dtype(dtype.name) is dtype
    for mode in ferry.ReadMode:
        assert ferry.parse_read_mode(mode.name) is mode
    for usage in (BufferUsage(1 << bit) for bit in range(10)):
        assert f" {usage.name}," in repr(ferry.BufferDescriptor(0, usage))
    for location in ferry.MemoryLocation:
        assert location.name in repr(ferry.BufferDescriptor(0, location=location))
    assert BufferUsage.ReadWrite == BufferUsage.Read | BufferUsage.Write


@pytest.mark.parametrize("spelling", ["F32", "float32", np.float32, np.dtype("f4"), torch.float32])
def test_a_dtype_is_taken_as_any_library_spells_it(spelling):
    assert ferry.parse_dtype(spelling) is DType.F32


def test_devices_are_values():
    cpu = ferry.Device.cpu()
    assert {ferry.Device("CPU"), ferry.Device(torch.device("cpu")), ferry.devices()[0]} == {cpu}
    assert (cpu.type, cpu.index, str(cpu), cpu != "cpu") == (ferry.DeviceType.Cpu, 0, "cpu", True)
    assert cpu.info().backend is ferry.EventBackend.Cpu
    assert ferry.backends()[0].devices == [cpu]
    assert cpu.default_stream() == cpu.default_stream() != ferry.Stream(cpu)


@pytest.mark.parametrize(
    ("action", "builtin", "code", "words"),
    [
        (lambda: ferry.Stream("tpu"), ValueError, "InvalidArgument", "tpu"),
        (lambda: ferry.Stream("cuda:99"), RuntimeError, "NoDevice", "cannot open cuda:99"),
        (lambda: ferry.BufferView(b"12", 1, 2), IndexError, "OutOfRange", "BufferView"),
        (lambda: ferry.TypedBuffer("cpu", 2**60, "u8"), MemoryError, "OutOfMemory", "limit"),
        (lambda: ferry.Stream.borrow("cpu", 1), NotImplementedError, "Unsupported", "native"),
        (lambda: ferry.open("no-such-\udcff"), FileNotFoundError, "Io", "no-such-"),
        (lambda: ferry.open(__file__), ValueError, "BadFormat", "test_classes.py"),
        (lambda: ferry.byte_size([-1], "u8"), ValueError, "InvalidArgument", "negative"),
    ],
)
def test_an_error_is_a_fitting_exception_with_its_code(action, builtin, code, words):
    with pytest.raises(builtin, match=words) as raised:
        action()
    assert isinstance(raised.value, getattr(ferry, f"{code}Error"))
    assert isinstance(raised.value, ferry.Error)
    assert raised.value.code is ferry.ErrorCode[code]


def test_a_buffer_honours_its_descriptor():
    descriptor = ferry.BufferDescriptor(
        16, dtype="f32", shape=(2, 2), initial_data=np.float32([1, 0, 2])[::2], zero_init=True
    )
    buffer = ferry.Buffer("cpu", descriptor)
    assert np.asarray(buffer).tolist() == [[1, 2], [0, 0]]
    assert (buffer.size, buffer.descriptor.shape.elements) == (16, 4)
    assert buffer.supports_usage(BufferUsage.CopySrc | BufferUsage.MapWrite)

    hidden = ferry.Buffer("cpu", ferry.BufferDescriptor("1KiB", BufferUsage.ReadWrite))
    with pytest.raises(ferry.UsageViolationError, match="MapRead"):
        np.from_dlpack(hidden)


def test_a_buffer_adopts_memory_by_address():
    memory = np.zeros(4, np.uint8)
    handle = ferry.BufferHandle.cpu(memory.ctypes.data, 4)
    buffer = ferry.Buffer.adopt("cpu", ferry.BufferDescriptor(4), handle, owner=memory, id=42)
    ferry.fill(ferry.BufferView(buffer, 1, 2), 5)
    assert (memory.tolist(), buffer.id, buffer.handle) == ([0, 5, 5, 0], 42, handle)


def test_views_agree_with_numpy():
    values = np.arange(24, dtype=np.int32)
    view = ferry.BufferView(values.tobytes()).typed("i32").shaped([4, 6])
    expected = values.reshape(4, 6)
    assert np.array_equal(view.permuted([1, 0]).sliced(0, step=-2), expected.T[::-2])
    assert np.array_equal(view.strided([2, 3], [0, 1]), [[0, 1, 2]] * 2)
    assert (view.sliced(0, 1).offset, view.sliced(1, 1).is_contiguous) == (24, False)


def test_empty_makes_a_writable_row_major_tensor():
    values = np.arange(6, dtype="f4").reshape(2, 3)
    view = ferry.empty([2, 3], "f32", "cpu")
    assert view.dtype is DType.F32
    assert np.asarray(view).flags.c_contiguous
    np.asarray(view)[:] = values
    assert np.array_equal(np.asarray(view), values)
    assert ferry.empty([0], np.uint8).buffer.device == ferry.Device.best()


def test_a_typed_buffer_is_a_vector(stream):
    vector = ferry.TypedBuffer("cpu", 3, "i16")
    assert (vector.size, vector.size_bytes, vector.dtype) == (3, 6, DType.I16)
    vector.copy_from_host(np.int16([1, 2, 3]))
    ferry.CudaBuffer.from_allocation(vector.view().buffer, 2, "i16").fill(9, stream)
    back = np.zeros(3, np.int16)
    vector.copy_to_host(back)
    assert back.tolist() == [9, 9, 3]


def test_a_typed_buffer_has_taken_the_hosts_values_when_the_call_returns(stream, gate):
    vector, values = ferry.TypedBuffer("cpu", 3, "i16"), np.int16([1, 2, 3])
    held = gate(stream)
    vector.copy_from_host(values, stream)
    values[:] = 0
    held.open()
    assert np.asarray(vector).tolist() == [1, 2, 3]


def test_pythons_own_number_types_are_dtypes():
    found = [ferry.parse_dtype(kind) for kind in (bool, int, float, complex)]
    assert found == [DType.Bool, DType.I64, DType.F64, DType.C128]


def test_an_array_is_lazy_on_a_stream_and_computed_without_one(stream):
    values = torch.arange(6.0).reshape(2, 3)
    base = ferry.Array.from_host(values, device="cpu")
    lazy = base.transpose([1, 0], stream).slice(0, 1, 3, stream).astype("bf16", stream)
    assert "lazy" in repr(lazy)
    assert "done" in repr(base.astype("f16"))
    timing = ferry.async_eval_timed([lazy], stream)
    assert timing.elapsed() == timing.try_elapsed() >= 0
    assert ferry.async_eval_with_event([lazy]).device is None
    assert torch.equal(
        torch.from_dlpack(lazy.reshape([4]).to("cpu")), values.T[1:].bfloat16().ravel()
    )
    with pytest.raises(ferry.DeviceMismatchError, match="cuda:0 but the stream is on cpu"):
        base.to("cuda:0", stream)


def test_a_deferred_array_is_made_by_a_python_function(stream):
    def double(output, inputs):
        np.multiply(np.asarray(inputs[0]), 2, out=np.asarray(output))

    def launch(output, inputs, native):
        output.as_writable_bytes()[:] = inputs[0].as_bytes()

    doubled = ferry.Array.defer([2], "i32", [ferry.Array.full([2], 4, "i32")], double, stream)
    again = ferry.Array.defer_launch([2], "i32", [doubled], launch, stream)
    assert np.asarray(again).tolist() == [8, 8]


def test_into_buffer_uses_the_array_up_with_no_copy():
    value = ferry.Array.zeros([4], "f32", device="cpu")
    address = value.view().device_ptr()
    assert torch.from_dlpack(value.into_buffer()).data_ptr() == address
    with pytest.raises(ferry.InvalidStateError):
        value.eval()


def test_transfer_buffers_go_to_a_device_and_back(stream):
    kind, policy = ferry.HostTransferStorageKind.Cpu, ferry.HostTransferPolicy.Transfer
    before = ferry.host_transfer_memory_stats(kind).active_bytes
    staging = ferry.HostTransferBuffer([3], "f32", device="cpu")
    assert ferry.host_transfer_memory_stats(kind).active_bytes == before + staging.capacity
    assert staging.capacity <= ferry.host_transfer_capacity_upper_bound(12, device="cpu")

    np.asarray(staging)[:] = [1, 2, 3]
    first, again = staging.copy_to_array(stream).synchronize()
    with pytest.raises(ferry.InvalidStateError):
        staging.as_bytes()
    frozen = again.freeze()
    second, sent = frozen.copy_to_array(stream).into_parts()
    sent.synchronize()
    assert not np.asarray(frozen).flags.writeable
    for value in (first, second):
        back = ferry.HostTransferBuffer.copy_from_array(value, policy, stream).synchronize()
        assert (back.storage_kind, np.asarray(back).tolist()) == (kind, [1, 2, 3])


def test_a_pool_has_a_limit():
    stats = ferry.memory_stats("cpu")
    ferry.set_memory_limit("cpu", stats.active_bytes)
    try:
        with pytest.raises(MemoryError):
            ferry.TypedBuffer("cpu", 64 << 20, "u8")
    finally:
        ferry.set_memory_limit("cpu", stats.limit_bytes)
    assert not ferry.pin(np.zeros(4), "cpu").is_pinned


def test_a_trace_holds_a_small_copy_with_no_stream(tmp_path):
    with ferry.trace(tmp_path / "trace.json"):
        ferry.copy(np.empty((3, 2)), np.ones((2, 3)).T)
    assert "copy" in json.dumps(json.loads((tmp_path / "trace.json").read_text()))


def test_a_trace_holds_the_work_of_its_block(tmp_path):
    with ferry.trace(tmp_path / "trace.json"):
        ferry.fill(np.zeros(1 << 20), 1)
    assert "fill" in json.dumps(json.loads((tmp_path / "trace.json").read_text()))
