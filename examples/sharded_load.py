"""Tensor parallelism: each rank loads only its slice of GPT-2's first MLP.

    torchrun --standalone --nproc-per-node 2 examples/sharded_load.py path/to/gpt2

The first matrix is cut by columns and the second by rows, so the ranks' outputs add up to that of
the whole. Rank 0 then checks the sum against one process that has every weight.
"""

import sys
from collections.abc import Mapping

import torch
import torch.distributed as dist

import tensorferry as ferry

UP, UP_BIAS, DOWN = "h.0.mlp.c_fc.weight", "h.0.mlp.c_fc.bias", "h.0.mlp.c_proj.weight"


def load(checkpoint: ferry.Checkpoint, rank: int, ranks: int) -> dict[str, torch.Tensor]:
    axes = {UP: 1, UP_BIAS: 0, DOWN: 0}
    slices = {name: ferry.Slice.shard(axis, rank, ranks) for name, axis in axes.items()}
    arrays = checkpoint.load("cpu", names=list(slices), slices=slices)
    return {name: torch.from_dlpack(array) for name, array in arrays.items()}


def mlp(x: torch.Tensor, weights: Mapping[str, torch.Tensor]) -> torch.Tensor:
    return torch.nn.functional.gelu(x @ weights[UP] + weights[UP_BIAS]) @ weights[DOWN]


def main(path: str) -> None:
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    checkpoint = ferry.open(path)
    x = torch.randn(4, checkpoint.tensor(UP).shape[0], generator=torch.Generator().manual_seed(0))

    y = mlp(x, load(checkpoint, rank, ranks))
    dist.all_reduce(y)
    # One write, so that the ranks' lines do not mix.
    sys.stdout.write(f"rank {rank} loaded {ferry.memory_stats('cpu').peak_bytes} bytes\n")

    if rank == 0:
        torch.testing.assert_close(y, mlp(x, load(checkpoint, 0, 1)), rtol=1e-4, atol=1e-3)
        sys.stdout.write(f"{ranks} ranks agree with one process\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
