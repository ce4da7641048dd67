"""Each rank reads its own part of an ordinary checkpoint."""

import os
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, TensorProperties
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.placement_types import _StridedShard

import tensorferry as ferry
from tensorferry.torch import _devices
from tensorferry.torch._files import torch_layout


class StorageReader(dcp.StorageReader):  # type: ignore[misc]
    """For `torch.distributed.checkpoint.load`. It takes any location that `tensorferry.open` does.

    The files are opened during the load, so that one rank's error reaches all the others.
    """

    def __init__(
        self, location: str | os.PathLike[str], *, dequantize: bool = False, **open_options: Any
    ) -> None:
        self._dequantize = dequantize
        self._location = location
        self._open_options = open_options
        self._checkpoint: ferry.Checkpoint | None = None

    def read_stats(self) -> ferry.ReadStats:
        """What this rank has read in its latest load."""
        return self._opened().read_stats()

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        self._location = checkpoint_id or self._location
        self._checkpoint = None

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return True  # Only opening it tells, and that has the better error.

    def read_metadata(self) -> dcp.Metadata:
        self._checkpoint = None
        described = {}
        for info in self._opened().tensors(dequantize=self._dequantize):
            try:
                dtype, shape = torch_layout(info)
            except (BufferError, ferry.UnsupportedError):
                continue  # PyTorch has no dtype for it, and the load may not ask for it.
            size = torch.Size(shape)
            whole = ChunkStorageMetadata(torch.Size([0] * len(size)), size)
            described[info.name] = dcp.TensorStorageMetadata(TensorProperties(dtype), size, [whole])
        return dcp.Metadata(described)

    def set_up_storage_reader(self, metadata: dcp.Metadata, is_coordinator: bool) -> None:
        pass

    def prepare_local_plan(self, plan: dcp.LoadPlan) -> dcp.LoadPlan:
        return plan

    def prepare_global_plan(self, plans: list[dcp.LoadPlan]) -> list[dcp.LoadPlan]:
        return plans

    def read_data(self, plan: dcp.LoadPlan, planner: dcp.LoadPlanner) -> torch.futures.Future:
        # A planner of the user's may hand out one scratch tensor for item after item.
        is_in_place = all(
            getattr(type(planner), method, None) is getattr(dcp.DefaultLoadPlanner, method)
            for method in ("resolve_tensor", "lookup_tensor", "transform_tensor", "commit_tensor")
        )
        for items in [plan.items] if is_in_place else ([item] for item in plan.items):
            self._read(items, planner)
        done = torch.futures.Future()
        done.set_result(None)
        return done

    def _read(self, items: Sequence[dcp.ReadItem], planner: dcp.LoadPlanner) -> None:
        checkpoint, decodes = self._opened(), self._dequantize
        targets = [planner.resolve_tensor(item).detach() for item in items]
        parts = []
        for item, target in zip(items, targets, strict=True):
            if target.numel() == 0:
                continue
            (info,) = checkpoint.tensors(names=[item.storage_index.fqn], dequantize=decodes)
            stored_dtype = torch_layout(info)[0]
            if info.encoding and stored_dtype.itemsize == 1 and stored_dtype != target.dtype:
                raise ferry.InvalidArgumentError(
                    f"tensor {info.name!r} is a part of {info.encoding} weights, which a cast "
                    "does not decode; pass dequantize=True"
                )
            is_shared = _devices.shared_with(target.device)
            filled = target if is_shared else torch.empty_like(target, device="cpu")
            whole = getattr(planner, "state_dict", {}).get(item.dest_index.fqn)
            blocks = _blocks(whole, item.storage_offsets, filled)
            own = [(info.name, _region(info, at, block.shape), block) for at, block in blocks]
            if is_shared:
                parts += own
            else:
                checkpoint.load_into(own, dequantize=decodes)
                target.copy_(filled)
        checkpoint.load_into(parts, dequantize=decodes)
        for item, target in zip(items, targets, strict=True):
            planner.commit_tensor(item, target)

    def _opened(self) -> ferry.Checkpoint:
        if self._checkpoint is None:
            self._checkpoint = ferry.open(self._location, **self._open_options)
        return self._checkpoint


def local_shard(tensor: DTensor, stored: ferry.TensorInfo) -> tuple[ferry.Region, torch.Tensor]:
    """This rank's region of the stored tensor, and the memory that is to hold it."""
    shape = torch_layout(stored)[1]
    if list(tensor.shape) != shape:
        raise ferry.InvalidArgumentError(
            f"load_into: tensor {stored.name!r} has the shape {shape}, but the DTensor has "
            f"{list(tensor.shape)}"
        )
    (chunk,) = tensor.__create_chunk_list__()
    (offsets, local), *others = _blocks(tensor, chunk.offsets, tensor.detach().to_local())
    if others:
        raise ferry.UnsupportedError(
            f"load_into: this rank's shard of {stored.name!r} is strided, and not one block of the "
            "tensor; load it with StorageReader"
        )
    torch.autograd.graph.increment_version(tensor)
    return _region(stored, offsets, chunk.sizes), local


def _blocks(
    whole: object, offsets: Sequence[int], local: torch.Tensor
) -> list[tuple[Sequence[int], torch.Tensor]]:
    """Cuts a rank's shard into views that are each one block of `whole`, with their offsets there.

    PyTorch describes any shard as one block at `offsets`. That is wrong for a strided shard, such
    as a rank's part of each of two fused matrices.
    """
    if not isinstance(whole, DTensor) or local.numel() == 0:
        return [(offsets, local)]
    if not any(isinstance(placement, _StridedShard) for placement in whole.placements):
        return [(offsets, local)]
    blocks: list[tuple[Sequence[int], torch.Tensor]] = [((), local)]
    for axis in range(whole.ndim):
        runs = _runs(whole, axis)
        blocks = [
            ((*at, run.start), piece)
            for at, block in blocks
            for run, piece in zip(runs, block.split([len(run) for run in runs], axis), strict=True)
        ]
    return blocks


def _runs(tensor: DTensor, axis: int) -> list[range]:
    """The indices along an axis that this rank holds, found by sharding the indices themselves."""
    mesh = tensor.device_mesh
    indices = torch.arange(tensor.shape[axis], device="cpu").view(*[1] * axis, -1)
    for placement, ranks, rank in zip(
        tensor.placements, mesh.shape, mesh.get_coordinate(), strict=True
    ):
        if getattr(placement, "dim", None) == axis:
            indices = placement._split_tensor(indices, ranks, with_padding=False)[0][rank]
    indices = indices.flatten()
    gaps = (indices.diff() != 1).nonzero().flatten() + 1
    return [range(int(run[0]), int(run[-1]) + 1) for run in indices.tensor_split(gaps)]


def _region(
    stored: ferry.TensorInfo, offsets: Sequence[int], lengths: Sequence[int]
) -> tuple[slice, ...]:
    bounds = [(start, start + length) for start, length in zip(offsets, lengths, strict=True)]
    if stored.dtype is ferry.DType.F4:  # PyTorch counts pairs.
        bounds[-1] = 2 * bounds[-1][0], 2 * bounds[-1][1]
    return tuple(slice(*pair) for pair in bounds)
