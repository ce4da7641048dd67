"""Saves tensors that are too large to be in memory together, a few rows at a time.

They are presented as a safetensors file that is computed as it is read. `convert` then streams
that to the disk, in shards and atomically.
"""

import bisect
import io
import itertools
import json
from collections.abc import Mapping
from pathlib import Path

import torch

import tensorferry as ferry
from tensorferry.safetensors._dtypes import FORMAT_NAMES
from tensorferry.torch._expressions import Expression
from tensorferry.torch._virtual import VirtualTensor


def save_streamed(
    tensors: Mapping[str, torch.Tensor],
    path: Path,
    metadata: Mapping[str, str] | None,
    max_shard_size: int | str | None,
) -> None:
    """`path` ends in ".safetensors"."""
    ferry.convert(_ComputedFile(tensors, metadata), path, max_shard_size=max_shard_size)


class _ComputedFile:
    name = "the tensors to save"

    def __init__(
        self, tensors: Mapping[str, torch.Tensor], metadata: Mapping[str, str] | None
    ) -> None:
        offsets = [0, *itertools.accumulate(tensor.nbytes for tensor in tensors.values())]
        entries: dict[str, object] = {"__metadata__": dict(metadata)} if metadata else {}
        for (name, tensor), span in zip(tensors.items(), itertools.pairwise(offsets), strict=True):
            if (dtype := FORMAT_NAMES.get(str(tensor.dtype).removeprefix("torch."))) is None:
                raise ferry.UnsupportedError(
                    f'save_file: "{name}" is {tensor.dtype}, which safetensors cannot hold'
                )
            entries[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": span}
        text = json.dumps(entries).encode()
        header = bytearray(len(text).to_bytes(8, "little") + text)

        self._tensors = [torch.frombuffer(header, dtype=torch.uint8), *tensors.values()]
        self._starts = [0, *(len(header) + offset for offset in offsets)]
        self._position = 0
        # One expert's matrices are fused in one value, which takes many reads.
        self._last: tuple[Expression, torch.Tensor] | None = None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._starts[-1])[whence]
        return self._position

    def read(self, size: int, /) -> bytes:
        """Stops at the end of a tensor."""
        index = bisect.bisect_right(self._starts, self._position) - 1
        if index == len(self._tensors):
            return b""
        tensor, start = self._tensors[index], self._position - self._starts[index]
        stop = min(start + size, tensor.nbytes)
        row = tensor.nbytes // len(tensor) if tensor.ndim else tensor.nbytes
        rows = self._rows(
            tensor.detach()[None] if not tensor.ndim else tensor, start // row, -(-stop // row)
        )
        self._position += stop - start
        wanted = (
            rows.contiguous()
            .as_strided([rows.numel()], [1])
            .view(torch.uint8)[start % row :][: stop - start]
        )
        return bytes(ferry.BufferView(wanted.cpu()))

    def _rows(self, tensor: torch.Tensor, start: int, stop: int) -> torch.Tensor:
        if not isinstance(tensor, VirtualTensor):
            return tensor[start:stop]
        view = tensor.stored.rows(start, stop)
        if self._last is None or self._last[0] is not view.expression:
            self._last = None
            self._last = view.expression, tensor.reader.value_of(view.expression)
        return view.of(self._last[1])
