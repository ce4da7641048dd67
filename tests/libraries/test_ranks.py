"""Several ranks, under the real torchrun."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp

import tensorferry as ferry
from tensorferry.torch import StorageReader


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_each_rank_reads_its_part_with_its_share_of_the_cores(tmp_path, ranks):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    torchrun += ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    program = Path(__file__).with_name("on_ranks.py")
    subprocess.run([*torchrun, program, tmp_path], check=True, timeout=300)
    threads = [int(file.read_text()) for file in tmp_path.glob("threads*")]
    assert threads == [max(ferry.worker_threads() // ranks, 1)] * ranks


def test_ranks_share_the_default_budget(monkeypatch):
    alone = ferry.Pager("cpu").stats().device_budget
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert ferry.Pager("cpu").stats().device_budget == pytest.approx(alone / 4, rel=0.1)


def test_shards_are_cut_as_pytorch_cuts_chunks():
    for rows, ranks in itertools.product(range(1, 10), range(1, 7)):
        tensor = torch.arange(2 * rows).view(2, rows)
        checkpoint = ferry.open(memoryview(ferry.serialize({"x": tensor})))
        chunks = itertools.chain(tensor.chunk(ranks, -1), itertools.repeat(tensor[:, :0]))
        for rank, chunk in zip(range(ranks), chunks, strict=False):
            part = checkpoint.load("cpu", slices={"x": ferry.Slice.shard(-1, rank, ranks)})["x"]
            assert torch.equal(torch.from_dlpack(part), chunk)
    for rank in -1, 2:
        with pytest.raises(ferry.OutOfRangeError, match=f"no rank {rank} among 2"):
            ferry.Slice.shard(0, rank, 2)


@pytest.mark.filterwarnings("ignore:.*single process")
def test_quantised_weights_are_decoded_and_never_just_cast(tmp_path):
    codes = torch.full((4, 6), 3.0).to(torch.float8_e4m3fn)
    ferry.save(tmp_path, {"up.weight": codes, "up.weight_scale": torch.tensor(0.5)})
    state = {"up.weight": torch.zeros(4, 6)}
    with pytest.raises(dcp.CheckpointException, match="dequantize=True"):
        dcp.load(state, storage_reader=StorageReader(tmp_path))
    dcp.load(state, storage_reader=StorageReader(tmp_path, dequantize=True))
    assert torch.equal(state["up.weight"], torch.full((4, 6), 1.5))


@pytest.mark.filterwarnings("ignore:.*single process")
def test_a_dtype_that_pytorch_lacks_does_not_stop_the_other_tensors(tmp_path):
    narrow = ferry.empty([4], "f6_e2m3", "cpu")
    ferry.save(tmp_path, {"a": torch.ones(3), "narrow": narrow})
    state = {"a": torch.zeros(3)}
    dcp.load(state, storage_reader=StorageReader(tmp_path))
    assert torch.equal(state["a"], torch.ones(3))
