"""Each rank reads its own part of an ordinary checkpoint."""

import os
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, TensorProperties
from torch.distributed.tensor import DTensor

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
            dtype, shape = torch_layout(info)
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
            part = info.name, _region(info, item.storage_offsets, item.lengths)
            if _devices.shared_with(target.device):
                parts.append((*part, target))
            else:
                on_host = torch.empty_like(target, device="cpu")
                checkpoint.load_into([(*part, on_host)], dequantize=decodes)
                target.copy_(on_host)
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
    torch.autograd.graph.increment_version(tensor)
    return _region(stored, chunk.offsets, chunk.sizes), tensor.detach().to_local()


def _region(
    stored: ferry.TensorInfo, offsets: Sequence[int], lengths: Sequence[int]
) -> tuple[slice, ...]:
    bounds = [(start, start + length) for start, length in zip(offsets, lengths, strict=True)]
    if stored.dtype is ferry.DType.F4:  # PyTorch counts pairs.
        bounds[-1] = 2 * bounds[-1][0], 2 * bounds[-1][1]
    return tuple(slice(*pair) for pair in bounds)
