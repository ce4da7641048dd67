"""The package beside PyTorch on a real GPU. The GPU check carries this file, so it stands alone.

Every test also runs with the CPU in the GPU's place, and the calls that only CUDA has are all in
`Cuda`. A test of order holds up the stream whose work must come first, so that a missing wait
gives wrong values.
"""

import gc
import threading
import weakref
from contextlib import nullcontext

import pytest
import torch
from torch import nn

import tensorferry as ferry
from tensorferry.torch import load_file, offload, pager_of, save_file, undo_offload

MIB = 1 << 20
LENGTH = MIB
# The first use of a kernel or of memory may wait for the whole device, and so hide a missing wait.
ROUNDS = (1, 2, 3)


class Cuda:
    name = "cuda:0"
    module = torch.cuda

    def hold_up(self):
        """Keeps PyTorch's current stream busy for about a tenth of a second."""
        torch.cuda._sleep(200_000_000)

    def hold_up_ours(self, stream):
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.native_handle())):
            self.hold_up()

    def borrowed_stream(self):
        return ferry.Stream.borrow(self.name, torch.cuda.current_stream().cuda_stream)

    def record_stream(self, tensor):
        tensor.record_stream(torch.cuda.current_stream())

    def pinned(self, tensor):
        return tensor.pin_memory()

    def captured(self, work):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        return graph.replay

    def loaded_bytes(self):
        """Returns the bytes in use, by the count of the allocator that `load_file` uses."""
        return torch.cuda.memory_allocated()

    def taken_bytes(self):
        """Returns the bytes that have been taken from the system."""
        free, total = torch.cuda.mem_get_info()
        return total - free


class Cpu:
    """PyTorch's work here is done when its call returns."""

    name = "cpu"
    module = torch.cpu

    def hold_up(self):
        pass

    def hold_up_ours(self, stream):
        stream.submit(lambda: threading.Event().wait(0.02))

    def borrowed_stream(self):
        return None

    def record_stream(self, tensor):
        pass

    def pinned(self, tensor):
        return tensor

    def captured(self, work):
        return work

    def loaded_bytes(self):
        return ferry.memory_stats(self.name).active_bytes

    def taken_bytes(self):
        stats = ferry.memory_stats(self.name)
        return stats.active_bytes + stats.cached_bytes


@pytest.fixture(params=[Cuda, Cpu], ids=["on_cuda", "on_cpu"])
def gpu(request):
    gpu = request.param()
    if not gpu.module.is_available():
        pytest.skip(f"skipped: PyTorch {torch.__version__} sees no GPU")
    torch.manual_seed(0)
    with torch.no_grad():
        yield gpu
    gpu.module.synchronize()  # An error in a kernel belongs to this test.


@pytest.fixture
def side(gpu):
    """Makes a stream current that does not wait for PyTorch's default one."""
    stream = gpu.module.Stream()
    return lambda: gpu.module.stream(stream)


@pytest.fixture(params=["side_stream", "default_stream"])
def theirs(request, side):
    return side if request.param == "side_stream" else nullcontext


@pytest.fixture
def ours(gpu):
    return ferry.Stream(gpu.name)


def holds_only(gpu, tensor, value):
    gpu.module.synchronize()
    return tensor.cpu().unique().tolist() == [value]


def bytes_of(tensor):
    return tensor.cpu().contiguous().reshape(-1).view(torch.uint8)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert torch.equal(bytes_of(actual), bytes_of(expected))


def assert_same_values(actual, expected):
    """Asserts that the values are equal, and otherwise reports by how much they differ."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_pytorch_waits_for_our_write(gpu, ours, theirs):
    buffer = ferry.TypedBuffer(gpu.name, LENGTH, "f32")
    for value in ROUNDS:
        gpu.hold_up_ours(ours)
        buffer.fill(value, ours)
        with theirs():
            shared = torch.from_dlpack(buffer)
            seen = shared.clone()
        assert (shared.device, shared.data_ptr()) == (torch.device(gpu.name), buffer.device_ptr())
        assert holds_only(gpu, seen, value)


def test_pytorch_waits_for_our_read_before_it_writes(gpu, ours, side):
    buffer, kept = (ferry.TypedBuffer(gpu.name, LENGTH, "f32") for _ in range(2))
    for value in ROUNDS:
        buffer.fill(value)
        gpu.hold_up_ours(ours)
        ferry.copy(kept, buffer, ours)
        with side():
            torch.from_dlpack(buffer).zero_()
        ours.synchronize()
        assert holds_only(gpu, torch.from_dlpack(kept), value)


@pytest.mark.parametrize("blocking", [False, True], ids=["our_stream", "no_stream"])
def test_we_wait_for_pytorchs_write(gpu, ours, theirs, blocking):
    tensor, seen = torch.empty(LENGTH, device=gpu.name), torch.zeros(LENGTH)
    for value in ROUNDS:
        with theirs():
            gpu.hold_up()
            tensor.fill_(value)
            ferry.copy(seen, tensor, None if blocking else ours).synchronize()
        assert holds_only(gpu, seen, value)


def test_a_borrowed_stream_keeps_our_work_between_pytorchs(gpu, theirs):
    for value in ROUNDS:
        with theirs():
            src, dst = (torch.zeros(1024, 1024, device=gpu.name) for _ in range(2))
            gpu.hold_up()
            src.fill_(value)
            ferry.copy(dst, src.T, gpu.borrowed_stream())
            doubled = dst * 2
        assert holds_only(gpu, doubled, 2 * value)


def test_our_memory_is_not_reused_under_pytorchs_kernels(gpu, side):
    for value in ROUNDS:
        with side():
            shared = torch.from_dlpack(ferry.Array.full([LENGTH], value, "f32", device=gpu.name))
            gpu.hold_up()
            seen = shared.clone()
        del shared
        others = [ferry.Array.zeros([LENGTH], "f32", device=gpu.name) for _ in range(4)]
        assert holds_only(gpu, seen, value)
        del others


def test_pytorchs_memory_is_not_reused_under_our_copy(gpu, ours):
    kept = ferry.TypedBuffer(gpu.name, LENGTH, "i64")
    for value in ROUNDS:
        gpu.hold_up_ours(ours)
        ferry.copy(kept, torch.full([LENGTH], value, device=gpu.name), ours)
        others = [torch.zeros(LENGTH, dtype=torch.int64, device=gpu.name) for _ in range(4)]
        assert holds_only(gpu, torch.from_dlpack(kept), value)
        del others


DTYPES = [torch.bool, torch.uint8, torch.int16, torch.int64, torch.complex64]
DTYPES += [torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2]


def random_tensor(dtype, rows, columns):
    shape = rows, columns * dtype.itemsize
    return torch.randint(2 if dtype is torch.bool else 256, shape, dtype=torch.uint8).view(dtype)


def test_every_dtype_passes_both_ways_in_place(gpu):
    for dtype in DTYPES:
        tensor = random_tensor(dtype, 4, 6).to(gpu.name)[1:, ::2].T
        back = torch.from_dlpack(ferry.BufferView(tensor))
        assert (back.data_ptr(), back.stride()) == (tensor.data_ptr(), tensor.stride())
        assert_same(back, tensor)
    for shape in [(), (0, 4)]:
        tensor = torch.ones(shape, device=gpu.name)
        assert_same(torch.from_dlpack(ferry.BufferView(tensor)), tensor)


def test_casts_and_transposes_give_pytorchs_bits_on_each_route(gpu):
    values = torch.randn(1031, 2063)
    on_gpu = values.to(gpu.name)
    for dtype in (torch.bfloat16, torch.float16, torch.float64, torch.float8_e4m3fn):
        for src, device in [(on_gpu, gpu.name), (values, gpu.name), (on_gpu, "cpu")]:
            dst = torch.empty(values.T.shape, dtype=dtype, device=device)
            ferry.copy(dst, src.T)
            assert_same(dst, values.T.to(dtype))


def test_rows_are_gathered_and_scattered_across_the_link(gpu):
    for rows, width in [(5000, 16), (5000, 1024), (200, 16384)]:
        values, order = gpu.pinned(torch.randn(rows, width)), torch.randperm(rows)
        picked = torch.zeros(rows, width, device=gpu.name)
        back = gpu.pinned(torch.zeros(rows, width))
        ferry.gather(picked, values, order)
        assert_same(picked, values[order])
        ferry.scatter(back, picked, order.to(gpu.name))
        assert_same(back, values)


def test_memory_that_pytorch_pinned_is_not_staged(gpu):
    values, back = gpu.pinned(torch.randn(8 * MIB)), gpu.pinned(torch.zeros(8 * MIB))
    on_gpu = torch.zeros(8 * MIB, device=gpu.name)
    gc.collect()
    ferry.trim(gpu.name)
    ferry.copy(on_gpu, values)
    ferry.copy(back[1:], on_gpu[1:])
    assert_same(back[1:], values[1:])
    assert ferry.memory_stats(gpu.name).staging_bytes == 0


def test_a_graph_capture_is_not_disturbed(gpu, ours, side):
    src, dst = torch.ones(LENGTH, device=gpu.name), torch.zeros(LENGTH, device=gpu.name)
    seen = torch.zeros(LENGTH)
    with side():
        dropped = [torch.from_dlpack(ferry.TypedBuffer(gpu.name, LENGTH, "f32"))]

    def work():
        dst.copy_(src)
        dropped.clear()
        buffer = ferry.TypedBuffer(gpu.name, LENGTH, "f32")
        buffer.fill(5, ours)
        ferry.copy(seen, buffer, ours).synchronize()

    replay = gpu.captured(work)
    src.fill_(3)
    replay()
    assert holds_only(gpu, dst, 3)
    assert holds_only(gpu, seen, 5)


def test_buffers_take_little_more_than_their_size(gpu):
    size, count = int(1.1 * MIB), 500
    ferry.prepare(gpu.name)
    gc.collect()
    ferry.trim(gpu.name)
    before = gpu.taken_bytes()
    buffers = [ferry.TypedBuffer(gpu.name, size, "u8") for _ in range(count)]
    assert 0.9 <= (gpu.taken_bytes() - before) / (len(buffers) * size) <= 1.05


@pytest.fixture
def stored(tmp_path):
    """A file, and its tensors. Some take several staging slots."""
    tensors = {str(dtype): random_tensor(dtype, 1031, 1031) for dtype in DTYPES}
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.ones(0, 3)}
    save_file(tensors, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors", tensors


@pytest.fixture
def sevens(tmp_path):
    save_file({"sevens": torch.full([LENGTH], 7.0)}, tmp_path / "sevens.safetensors")
    return tmp_path / "sevens.safetensors"


def test_load_file_gives_the_stored_tensors(gpu, theirs, stored):
    path, expected = stored
    with theirs():
        loaded = load_file(path, device=torch.device(gpu.name).type)
    assert loaded.keys() == expected.keys()
    for name, tensor in loaded.items():
        assert tensor.device == torch.device(gpu.name)
        assert_same(tensor, expected[name])


def test_safe_open_gives_tensors_and_slices(gpu, theirs, tmp_path):
    tensor = torch.arange(MIB, dtype=torch.float32).view(1024, -1)
    save_file({"x": tensor}, tmp_path / "x.safetensors")
    with ferry.safetensors.safe_open(tmp_path / "x.safetensors", "pt", gpu.name) as file:
        assert torch.equal(file.get_tensors()["x"], tensor.to(gpu.name))
        for index in ..., 3, (slice(2, 9), slice(None, None, 3)), slice(0, 0), [1, 5]:
            assert torch.equal(file.get_slice("x")[index], tensor[index].to(gpu.name))


def test_the_allocator_counts_what_load_file_gives(gpu, stored):
    path, expected = stored
    gc.collect()
    before = gpu.loaded_bytes()
    loaded = load_file(path, device=gpu.name)
    assert gpu.loaded_bytes() - before >= sum(tensor.nbytes for tensor in expected.values())
    del loaded
    assert gpu.loaded_bytes() == before


def test_load_file_waits_for_the_last_use_of_its_memory(gpu, theirs, sevens):
    for _ in ROUNDS:
        with theirs():
            gpu.hold_up()
            torch.zeros(LENGTH, device=gpu.name)  # Its memory is free before its kernel has run.
            loaded = load_file(sevens, device=gpu.name)
        assert holds_only(gpu, loaded.pop("sevens"), 7)


def test_record_stream_protects_what_load_file_gives(gpu, side, sevens):
    for _ in ROUNDS:
        loaded = load_file(sevens, device=gpu.name)["sevens"]
        with side():
            gpu.hold_up()
            seen = loaded.clone()
            gpu.record_stream(loaded)
        del loaded
        others = [torch.zeros(LENGTH, device=gpu.name) for _ in range(4)]
        assert holds_only(gpu, seen, 7)
        del others


def test_save_file_waits_for_pytorchs_write(gpu, side, tmp_path):
    tensor = torch.empty(2048, 2048, device=gpu.name)
    for value in ROUNDS:
        with side():
            gpu.hold_up()
            tensor.fill_(value)
            save_file({"plain": tensor, "strided": tensor.T[::2]}, tmp_path)
        saved = load_file(tmp_path)
        assert holds_only(gpu, saved["plain"], value)
        assert holds_only(gpu, saved["strided"], value)


@pytest.fixture
def given(gpu):
    """Makes PyTorch the device's allocator, and tracks its tensors for as long as they live."""
    tensors = weakref.WeakValueDictionary()

    def allocate(nbytes):
        tensor = torch.empty(nbytes, dtype=torch.uint8, device=gpu.name)
        tensors[tensor.data_ptr()] = tensor.untyped_storage()
        return tensor

    gc.collect()
    ferry.trim(gpu.name)
    ferry.set_allocator(gpu.name, allocate)
    yield tensors
    ferry.set_allocator(gpu.name, None)


def lies_in(view, given):
    return any(0 <= view.device_ptr() - start < len(memory) for start, memory in given.items())


def test_buffers_loads_and_leases_come_from_pytorchs_allocator(gpu, given, sevens):
    pager = ferry.Pager(gpu.name, device_budget="64MiB")
    pager.add("group", ferry.open(sevens), ["sevens"])
    views = [ferry.TypedBuffer(gpu.name, LENGTH, "f32").view()]
    ferry.fill(views[0], 7)
    views.append(ferry.open(sevens).load(gpu.name)["sevens"].view())
    with pager.acquire("group") as lease:
        for view in [*views, lease.view()]:
            assert lies_in(view, given)
            assert holds_only(gpu, torch.from_dlpack(view), 7)


def test_pytorchs_allocator_gets_its_memory_back(gpu, given):
    buffer = ferry.TypedBuffer(gpu.name, LENGTH, "f32")
    assert len(given) > 0
    del buffer
    ferry.trim(gpu.name)
    assert len(given) == 0
    ferry.set_allocator(gpu.name, None)
    assert not lies_in(ferry.TypedBuffer(gpu.name, LENGTH, "f32"), given)


def loaded_and_paged(gpu, make, folder, **budgets):
    loaded = make().eval()
    save_file(loaded.state_dict(), folder)
    with torch.device("meta"):
        empty = make()
    return loaded.to(gpu.name), offload(empty, folder, device=gpu.name, **budgets)


@pytest.mark.parametrize("host_budget", [0, "64MiB"], ids=["from_disk", "from_host"])
def test_offload_evicts_no_weight_before_its_kernel_has_run(gpu, theirs, tmp_path, host_budget):
    widths = [512, 768, 256, 1024, 512, 640, 384, 512]

    def make():
        return nn.Sequential(*map(nn.Linear, widths, widths[1:]))

    budgets = {"device_budget": "3MiB", "host_budget": host_budget}
    loaded, paged = loaded_and_paged(gpu, make, tmp_path, **budgets)
    for layer in paged[::3]:
        layer.register_forward_pre_hook(lambda *_: gpu.hold_up())
    gpu.module.synchronize()
    for _ in ROUNDS:
        with theirs():
            x = torch.randn(8, widths[0], device=gpu.name)
            assert_same_values(paged(x), loaded(x))
    stats = pager_of(paged).stats()
    assert stats.evictions > 0
    assert stats.peak_device_bytes <= stats.device_budget


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.TransformerEncoderLayer(64, 2, 128, batch_first=True), (2, 5, 64)),
        (lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)), (2, 3, 8, 8)),
        (lambda: nn.LSTM(8, 8, 2), (5, 2, 8)),
    ],
    ids=["attention", "convolution", "recurrence"],
)
def test_offload_runs_pytorchs_own_modules(gpu, tmp_path, make, shape):
    loaded, paged = loaded_and_paged(gpu, make, tmp_path)
    x = torch.randn(shape, device=gpu.name)
    assert_same_values(paged(x), loaded(x))


def test_a_recurrent_module_does_not_flatten_paged_weights_for_cudnn(tmp_path, monkeypatch):
    """The test imitates just enough of CUDA for PyTorch to take the path that it takes there."""
    loaded, paged = loaded_and_paged(Cpu(), lambda: nn.GRU(8, 8), tmp_path)
    monkeypatch.setattr(type(paged.weight_ih_l0), "is_cuda", True)
    monkeypatch.setattr(torch.backends.cudnn.m, "is_acceptable", lambda tensor: True)
    x = torch.randn(5, 2, 8)
    assert_same_values(paged(x), loaded(x))
    assert undo_offload(paged).flatten_parameters.__func__ is nn.GRU.flatten_parameters


def test_offload_generates_what_the_loaded_model_does(gpu, tmp_path):
    transformers = pytest.importorskip("transformers", reason="skipped: it needs transformers")
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=1024, num_hidden_layers=4, **sizes)

    def make():
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)

    def logits_of(model):
        tokens = torch.arange(3, 9, device=gpu.name)[None]
        options = {"output_logits": True, "return_dict_in_generate": True, "pad_token_id": 0}
        return model.generate(tokens, max_new_tokens=4, do_sample=False, **options).logits

    loaded, paged = loaded_and_paged(gpu, make, tmp_path, device_budget="1MiB")
    assert_same_values(logits_of(paged), logits_of(loaded))
    assert pager_of(paged).stats().evictions > 0
