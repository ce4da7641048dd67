"""Loading, saving and paging, and the drop-in for safetensors.torch."""

import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

import tensorferry as ferry
import tensorferry.torch

DTYPES = [torch.bool, torch.uint8, torch.int16, torch.uint32, torch.int64, torch.float16]
DTYPES += [torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.float8_e4m3fn]
DTYPES += [torch.float8_e5m2, torch.float8_e8m0fnu, torch.float4_e2m1fn_x2]


def assorted():
    tensors = {"scalar": torch.tensor(1.5), "empty": torch.zeros(0, 4), "名前": torch.ones(1)}
    for dtype in DTYPES:
        most = 2 if dtype == torch.bool else 256
        bits = torch.randint(most, (3, 5 * dtype.itemsize), dtype=torch.uint8)
        tensors[str(dtype)] = bits.view(dtype)
    return tensors


def contents(tensors):
    return {
        name: (tensor.dtype, tensor.shape, tensor.reshape(-1).view(torch.uint8).tolist())
        for name, tensor in tensors.items()
    }


@pytest.fixture
def layers(tmp_path):
    """A checkpoint of four matrices of 4 KiB, each full of its own number."""
    tensors = {f"w{i}": np.full((32, 32), i, np.float32) for i in range(4)}
    ferry.save(tmp_path, tensors, metadata={"format": "pt"})
    return ferry.open(tmp_path)


def test_load_file_gives_what_safetensors_gives(tmp_path):
    path = tmp_path / "a.safetensors"
    safetensors.torch.save_file(assorted(), path)
    ours, theirs = tensorferry.torch.load_file(path), safetensors.torch.load_file(path)
    assert list(contents(ours).items()) == list(contents(theirs).items())
    ours["scalar"] += 1
    assert tensorferry.torch.load_file(str(path), "cpu", backend="pread")["scalar"] == 1.5
    assert tensorferry.torch.load_file(path, device="meta")["scalar"].is_meta


def test_tensors_that_pytorch_allocates_are_the_same(tmp_path):
    """`load_file` takes this path on CUDA."""
    path = tmp_path / "a.safetensors"
    safetensors.torch.save_file(assorted(), path)
    load = tensorferry.torch._files._load_into_new_tensors
    ours = load(ferry.open(path), torch.device("cpu"), None)
    assert list(contents(ours).items()) == list(contents(safetensors.torch.load_file(path)).items())
    assert all(tensor.untyped_storage().resizable() for tensor in ours.values())
    assert list(load(ferry.open(path), torch.device("cpu"), ["scalar"])) == ["scalar"]


def test_safetensors_reads_what_save_file_writes(tmp_path):
    path, tensors = tmp_path / "a.safetensors", assorted()
    tensorferry.torch.save_file(tensors, path, metadata={"format": "pt"})
    assert contents(safetensors.torch.load_file(path)) == contents(tensors)
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata() == {"format": "pt"}


def test_tensors_are_saved_by_value_in_shards(tmp_path):
    weight = torch.nn.Parameter(torch.randn(16, 16, dtype=torch.complex64))
    tensors = {"w": weight, "tied": weight, "t": weight.T, "h": weight.mH, "n": weight.conj().imag}
    tensorferry.torch.save_file(tensors, tmp_path, max_shard_size="4KiB")
    assert len(ferry.open(tmp_path).files) == 3
    loaded = tensorferry.torch.load_file(tmp_path)
    assert all(torch.equal(loaded[name], tensor) for name, tensor in tensors.items())


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ([torch.ones(1)], "expected a dict"),
        ({"x": 1}, '"x" is a int'),
        ({"x": torch.ones(1).to_sparse()}, '"x" is sparse'),
        ({"x": torch.ones(1, device="meta")}, '"x" is on the meta device'),
    ],
)
def test_save_file_names_what_it_cannot_write(tmp_path, tensors, words):
    with pytest.raises(ValueError, match=words):
        tensorferry.torch.save_file(tensors, tmp_path / "a.safetensors")
    assert not list(tmp_path.iterdir())


def test_keeping_one_tensor_does_not_keep_the_model(tmp_path):
    def held():
        ferry.trim("cpu")
        stats = ferry.memory_stats("cpu")
        return stats.active_bytes + stats.cached_bytes

    tensorferry.torch.save_file({f"w{i}": torch.ones(1 << 20) for i in range(32)}, tmp_path)
    before = held()
    kept = tensorferry.torch.load_file(tmp_path)["w7"]
    assert kept.nbytes <= held() - before <= 2 * kept.nbytes
    assert kept.sum() == 1 << 20


def test_a_checkpoint_describes_and_loads_parts_of_itself(layers):
    assert (layers.metadata, "w1" in layers, "w9" in layers) == ({"format": "pt"}, True, False)
    assert (layers.tensor("w1").dtype_name, layers.tensor("w1").nbytes) == ("F32", 4096)
    part = {"dtype": "bfloat16", "names": ["w3"], "slices": {"w3": ferry.Slice(1, 0, 4)}}
    [described], [loaded] = layers.tensors(**part), layers.load("cpu", **part).values()
    assert described.shape == loaded.shape == (32, 4)
    assert torch.equal(torch.from_dlpack(loaded), torch.full((32, 4), 3, dtype=torch.bfloat16))

    row = torch.zeros(32, 2)
    layers.load_into({"w2": row[:, 1]}, slices={"w2": ferry.Slice(index=0)}, read="mapped")
    assert row[0].tolist() == [0, 2]
    assert layers.read_stats().mapped_bytes > 0


def test_a_load_on_a_stream_returns_at_once_and_can_be_stopped(layers, stream, gate):
    held, stop = gate(stream), ferry.StopToken()
    arrays = layers.load(stream=stream, stop=stop)
    stop.request_stop()
    held.open()
    with pytest.raises(ferry.CancelledError):
        arrays["w0"].eval()


def test_progress_is_reported_and_its_exception_ends_the_load(layers):
    calls = []
    layers.load("cpu", progress=lambda done, total: calls.append((done, total)))
    assert calls[-1] == (4 * 4096, 4 * 4096)
    with pytest.raises(ferry.TaskFailedError, match="ZeroDivisionError"):
        layers.load("cpu", progress=lambda done, total: 1 / 0)


def paging(checkpoint, budget):
    pager = ferry.Pager("cpu", device_budget=budget)
    for tensor in checkpoint.tensors():
        pager.add(tensor.name, checkpoint, [tensor.name])
    return pager


def test_a_released_lease_refuses_its_views(layers):
    pager = paging(layers, "4KiB")
    for i in range(4):
        with pager.acquire(f"w{i}") as lease:
            view = lease[f"w{i}"].permuted([1, 0])
            assert (np.asarray(view) == i).all()
        for use in (lease.views, view.__dlpack__, view.buffer.as_bytes):
            with pytest.raises(ferry.InvalidStateError, match="released"):
                use()
    assert pager.stats().peak_device_bytes == 4096


@pytest.mark.parametrize(
    "keep", [lambda view: torch.from_dlpack(view).T[1:], np.asarray, ferry.BufferView.as_bytes]
)
def test_what_another_library_has_taken_keeps_the_lease(layers, keep):
    pager = paging(layers, "8KiB")
    with pager.acquire("w1") as lease:
        kept = keep(lease.view())
    before = kept.tolist()
    for name in ["w2", "w3", "w0"]:
        pager.acquire(name).release()
    assert (kept.tolist(), pager.stats().leased_bytes) == (before, 4096)
    del kept
    assert pager.stats().leased_bytes == 0


def test_a_pager_holds_buffers_and_writable_blocks(tmp_path):
    pager = ferry.Pager("cpu", device_budget=4096, spill_directory=tmp_path)
    constant = ferry.HostTransferBuffer([1024], "f32", device="cpu")
    ferry.fill(constant, 5)
    pager.add("constant", constant.freeze())
    pager.add("block", [1024], "f32")
    torch.from_dlpack(pager.acquire("block").view()).add_(2)
    pager.prefetch("constant")
    assert (np.asarray(pager.acquire("constant").view()) == 5).all()
    assert (np.asarray(pager.acquire("block", mode=ferry.LeaseMode.ReadOnly).view()) == 2).all()
    pager.remove("block")
    pager.synchronize()
    assert ("block" in pager, pager.stats().bytes_to_disk) == (False, 4096)


def test_a_process_that_locks_its_memory_reads_only_what_it_asks_for(tmp_path):
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("skipped: only root on Linux may lock this much memory")
    path = tmp_path / "model.safetensors"
    ferry.save(path, {"small": np.ones(1 << 20, np.uint8), "large": np.ones(1 << 28, np.uint8)})
    program = """
import ctypes, re, sys, tensorferry as ferry
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
load = lambda: ferry.open(sys.argv[1]).load("cpu", names=["small"])
load()
before = peak()
if ctypes.CDLL(None).mlockall(2) != 0:  # MCL_FUTURE
    sys.exit(77)
load()
print(peak() - before)
"""
    result = subprocess.run([sys.executable, "-c", program, path], capture_output=True, check=False)
    if result.returncode == 77:
        pytest.skip("skipped: this process may not lock memory")
    assert int(result.stdout) < 1 << 27
