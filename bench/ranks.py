"""Ranks that each load their rows of one checkpoint, under PyTorch's distributed checkpoints."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import torch

import tensorferry.torch
from bench import loads
from bench.measure import OURS, Outcome, Timing, WrongBytesError

PEER = "HuggingFaceStorageReader"
TENSORS, SHAPE = 64, (2048, 4096)


def _tensor(number: int) -> torch.Tensor:
    values = torch.arange(SHAPE[0] * SHAPE[1], dtype=torch.int32) * (2 * number + 1) % 30011
    return values.to(torch.int16).view(torch.bfloat16).view(SHAPE)


def _run_rank(
    rank: int, ranks: int, folder: Path, prepare: Callable[[Path], None], turns: int
) -> None:
    os.environ["LOCAL_WORLD_SIZE"] = str(ranks)  # As torchrun sets it.
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp
    from torch.distributed.tensor import Shard, empty, init_device_mesh

    cores = os.cpu_count() or 1
    torch.set_num_threads(max(cores // ranks, 1))
    dist.init_process_group("gloo", (folder / "ranks").as_uri(), rank=rank, world_size=ranks)
    mesh = init_device_mesh("cpu", (ranks,))
    layout = {"dtype": torch.bfloat16, "device_mesh": mesh, "placements": [Shard(0)]}
    state = {f"layers.{i}": empty(SHAPE, **layout) for i in range(TENSORS)}
    readers = {
        OURS: tensorferry.torch.StorageReader(folder),
        PEER: dcp.HuggingFaceStorageReader(str(folder), thread_count=max(cores // ranks, 1)),
    }
    seconds: dict[str, list[float]] = {name: [] for name in readers}
    for turn in range(1 + turns):
        for name, reader in readers.items():
            for tensor in state.values():
                tensor.to_local().zero_()
            if rank == 0:
                prepare(folder / "model.safetensors")
            dist.barrier()
            started = time.perf_counter()
            dcp.load(state, storage_reader=reader)
            seconds[name].append(time.perf_counter() - started)
            for i, tensor in enumerate(state.values() if turn == 0 else ()):
                if not torch.equal(tensor.to_local(), _tensor(i).chunk(ranks)[rank]):
                    raise WrongBytesError(name)
            dist.barrier()
    if rank == 0:
        stats = readers[OURS].read_stats()
        share = sum(tensor.to_local().nbytes for tensor in state.values())
        read = (stats.buffered_bytes + stats.direct_bytes + stats.mapped_bytes) / share
        (folder / "result.json").write_text(json.dumps([seconds, read]))
    dist.destroy_process_group()


def load(ranks: int, prepare: Callable[[Path], None], turns: int) -> Outcome:
    """A load ends when every rank has its part. The first turn is checked and not counted."""
    with loads.scratch() as folder:
        tensorferry.torch.save_file({f"layers.{i}": _tensor(i) for i in range(TENSORS)}, folder)
        torch.multiprocessing.spawn(_run_rank, (ranks, folder, prepare, turns), ranks)
        seconds, read = json.loads((folder / "result.json").read_text())
    if read > 1.1:
        raise SystemExit(f"bench: a rank read {read:.2f} times its share")
    return Outcome.of({name: Timing(name, samples[1:]) for name, samples in seconds.items()})
