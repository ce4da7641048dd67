"""What each rank does under torchrun, for test_ranks.py. Its argument is a folder to work in."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

import tensorferry as ferry
from tensorferry.torch import StorageReader, save_file

dist.init_process_group("gloo")
RANK, RANKS = dist.get_rank(), dist.get_world_size()
folder = Path(sys.argv[1])
torch.manual_seed(0)
# Among them, shards that are uneven and shards that are empty.
SHAPES = {"even": (24, 768), "uneven": (7, 1027), "thin": (1, 2), "cube": (5, 3, 130)}
stored = {name: torch.randn(shape) for name, shape in SHAPES.items()}
plain = {"step": torch.tensor(7), "none": torch.zeros(0, 3)}
if RANK == 0:
    save_file(stored | plain, folder / "model", max_shard_size="40KB")
dist.barrier()


def spread(tensor, mesh, placements):
    return distribute_tensor(tensor, mesh, placements, src_data_rank=None)


def check_placement(mesh, placements, dtype):
    wanted = {name: spread(tensor.to(dtype), mesh, placements) for name, tensor in stored.items()}
    state = {name: torch.zeros_like(tensor) for name, tensor in (wanted | plain).items()}
    reader = StorageReader(folder / "model")
    dcp.load(state, storage_reader=reader)
    direct = {name: torch.zeros_like(tensor) for name, tensor in wanted.items()}
    ferry.open(folder / "model").load_into(direct)
    for name, tensor in wanted.items():
        assert torch.equal(state[name].to_local(), tensor.to_local()), (name, placements)
        assert torch.equal(direct[name].to_local(), tensor.to_local()), (name, placements)
    assert state["step"] == 7

    share = 4 * sum(tensor.to_local().numel() for tensor in wanted.values()) + 8
    read = reader.read_stats().buffered_bytes + reader.read_stats().direct_bytes
    is_by_rows = all(placement in (Shard(0), Replicate()) for placement in placements)
    assert read == share if is_by_rows else share <= read <= 1.1 * share, (placements, read, share)


def check_strided(mesh, placements):
    """As transformers shards a fused gate and up projection."""
    wanted = {name: spread(tensor, mesh, placements) for name, tensor in stored.items()}
    state = {name: torch.zeros_like(tensor) for name, tensor in wanted.items()}
    dcp.load(state, storage_reader=StorageReader(folder / "model"))
    for name, tensor in wanted.items():
        assert torch.equal(state[name].to_local(), tensor.to_local()), (name, placements)
    with pytest.raises(ferry.UnsupportedError, match="strided"):
        ferry.open(folder / "model").load_into({"even": state["even"]})


def check_fsdp_over_tensor_parallelism(mesh):
    model = torch.nn.Sequential(torch.nn.Linear(768, 24, bias=False))
    parallelize_module(model, mesh["tp"], {"0": ColwiseParallel()})
    fully_shard(model, mesh=mesh["dp"])
    dcp.load({"even": model[0].weight}, storage_reader=StorageReader(folder / "model"))
    assert torch.equal(model[0].weight.full_tensor(), stored["even"])
    direct = torch.zeros_like(model[0].weight)
    ferry.open(folder / "model").load_into({"even": direct})
    assert torch.equal(direct.full_tensor(), stored["even"])


def check_a_planner_that_reuses_its_memory():
    class Staging(dcp.DefaultLoadPlanner):
        scratch = torch.empty(24 * 768)

        def resolve_tensor(self, item):
            return self.scratch[: item.lengths.numel()].view(item.lengths)

        def commit_tensor(self, item, tensor):
            super().resolve_tensor(item).copy_(tensor)

    state = {name: torch.zeros_like(tensor) for name, tensor in stored.items()}
    dcp.load(state, storage_reader=StorageReader(folder / "model"), planner=Staging())
    torch.testing.assert_close(state, stored, rtol=0, atol=0)


def check_one_ranks_bad_file_fails_all():
    mine = Path(shutil.copytree(folder / "model", folder / f"copy{RANK}"))
    shard = min(mine.glob("*.safetensors"))

    def damage():
        if RANK == RANKS - 1:
            os.truncate(shard, shard.stat().st_size // 2)

    class DamagedOnceOpen(StorageReader):
        def prepare_local_plan(self, plan):
            damage()
            return plan

    for reader in DamagedOnceOpen(mine), StorageReader(mine):
        state = {name: torch.zeros_like(tensor) for name, tensor in stored.items()}
        with pytest.raises(dcp.CheckpointException, match=f"copy{RANKS - 1}/.*truncated"):
            dcp.load(state, storage_reader=reader)


line = init_device_mesh("cpu", (RANKS,))
for placement in Shard(0), Shard(1), Replicate():
    for dtype in torch.float32, torch.bfloat16:
        check_placement(line, [placement], dtype)
for axis in 0, 1:
    check_strided(line, [_StridedShard(axis, split_factor=2)])
if RANKS == 4:
    grid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    for placements in [Shard(0), Shard(1)], [Shard(0), Shard(0)], [Replicate(), Shard(1)]:
        check_placement(grid, placements, torch.float16)
    check_strided(grid, [Shard(1), _StridedShard(0, split_factor=2)])
    check_fsdp_over_tensor_parallelism(grid)
check_a_planner_that_reuses_its_memory()
check_one_ranks_bad_file_fails_all()
with pytest.raises(ferry.UnsupportedError, match=r'"x".*full_tensor'):
    save_file({"x": spread(stored["even"], line, [Shard(0)])}, folder / "refused")

(folder / f"threads{RANK}").write_text(str(ferry.worker_threads()))
dist.destroy_process_group()
